"""The protocol as a policy: a small tree of questions about raw values, to follow by hand."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints, Labels
from cwcf_ray.problem.episodes import round_in_order, within_budget
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States


class Nodes(NamedTuple):
    """A case starts at node 0. An end asks nothing, and is both of its own children."""

    # The column that each asks about. The encoding is raw, so it is the channel too.
    columns: Ints
    # The reply is yes for a value above the threshold, or equal to one of the node's row of
    # category codes. Both are float32, and NaN where they don't apply.
    thresholds: Floats
    categories: Floats
    # The reply for a value that is missing or can't be had.
    missing_is_yes: Bools
    # Nodes x 2: where no leads, and where yes does. Children come after their parents.
    children: Ints
    # Nodes x features: the round to buy if the node's own feature, which is in it, isn't known.
    rounds: Bools
    # The answer and the belief of a case that stands here. Row weights count in the answer alone.
    answers: Labels
    beliefs: Floats

    @property
    def is_end(self) -> Bools:
        is_end: Bools = self.children[:, 0] == np.arange(len(self.children))
        return is_end

    def replies(self, nodes: Ints, values: Floats) -> Bools:
        """Each node's reply, for one value of its column."""
        among = (values[:, None] == self.categories[nodes]).any(axis=1)
        yes = (values > self.thresholds[nodes]) | among
        return np.where(np.isnan(values), self.missing_is_yes[nodes], yes)


@dataclass(frozen=True)
class ProtocolAgent(Agent):
    kind: ClassVar[str] = "protocol"
    states_true_odds: ClassVar[bool] = True

    spec: ProblemSpec
    encoding: Encoding
    nodes: Nodes

    def __post_init__(self) -> None:
        steps = self.nodes.children - np.arange(len(self.nodes.children))[:, None]
        # So every walk ends.
        if not np.where(self.nodes.is_end[:, None], steps == 0, steps > 0).all():
            raise ValueError("The protocol's nodes are out of order.")

    def choose(self, encoded: Floats, states: States) -> Choices:
        nodes, at = self.nodes, self.walk(encoded, states)[-1]
        wanted = round_in_order(np.arange(len(states.prices)), nodes.rounds[at] & states.legal())
        return Choices(within_budget(wanted, states), nodes.answers[at], nodes.beliefs[at])

    def walk(self, encoded: Floats, states: States) -> list[Ints]:
        """Each row's node after each question. A row stays at an end, or where it has to buy."""
        nodes, rows, legal = self.nodes, np.arange(len(states)), states.legal()
        path: list[Ints] = [np.zeros(len(rows), np.int64)]
        while True:
            at = path[-1]
            columns = nodes.columns[at]
            features = states.prices.feature_of_column[columns]
            values = np.where(states.known[rows, features], encoded[rows, columns], np.nan)
            following = nodes.children[at, nodes.replies(at, values).astype(np.intp)]
            following = np.where(legal[rows, features], at, following)
            if (following == at).all():
                return path
            path.append(following)

    def arrays(self) -> Arrays:
        return self.nodes._asdict()

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        return cls(spec, encoding, Nodes(*(arrays[name] for name in Nodes._fields)))
