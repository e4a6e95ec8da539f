"""The protocol as a policy: a small tree of questions about raw values, to follow by hand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, singledispatch
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints, Labels, look_up, pick
from cwcf_ray.problem.episodes import round_from, within_budget
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States
from cwcf_ray.trees.conversion import Converted, from_nodes
from cwcf_ray.trees.trees import CATEGORICAL, LARGEST, LEAF, MISSING_GOES_LEFT, Trees

_BY_NODE = ("rounds", "answers", "beliefs", "needs_reply")


class Question(NamedTuple):
    """The reply is yes for a value above the threshold, or equal to one of the category codes."""

    # The encoding is raw, so it is the channel too.
    column: int
    threshold: float = math.nan
    categories: tuple[int, ...] = ()
    # The reply for a value that is missing.
    missing_is_yes: bool = False

    def replies(self, values: Floats) -> Bools:
        """For the values of its column."""
        yes = (values > np.float32(self.threshold)) | np.isin(values, self.categories)
        return np.where(np.isnan(values), self.missing_is_yes, yes)


def tree_of_questions(questions: Sequence[Question | None], branches: Ints) -> Converted:
    """From each node's question, with None for an end, and where its no and its yes lead."""
    asked = [question or Question(LEAF) for question in questions]
    columns, thresholds, categories, missing_is_yes = zip(*asked, strict=True)
    # Values above a threshold go right, but those in a set go left.
    has_set = np.array([bool(codes) for codes in categories])
    return from_nodes(
        np.zeros(1, np.int64),
        np.where(has_set[:, None], branches[:, ::-1], branches),
        np.array(columns),
        np.nan_to_num(np.array(thresholds, np.float32), nan=LARGEST),
        has_set == missing_is_yes,
        {node: codes for node, codes in enumerate(categories) if codes},
    )


@dataclass(frozen=True)
class ProtocolAgent(Agent):
    kind: ClassVar[str] = "protocol"
    states_true_odds: ClassVar[bool] = True

    spec: ProblemSpec
    encoding: Encoding
    # One tree, whose root is node 0.
    trees: Trees
    # Nodes x features: what to buy until the node's own feature is known. It is among them, and so
    # are its prerequisites, which take earlier rounds.
    rounds: Bools
    # The answer and the belief of a case that stands there. Row weights count in the answer alone.
    answers: Labels
    beliefs: Floats
    # Whether a case that can't have the node's feature ends there. If not, it counts as missing.
    needs_reply: Bools

    def choose(self, encoded: Floats, states: States) -> Choices:
        at, legal = last_node(encoded, self, states), states.legal()
        may_come = pick(states.in_time(states.goals()), look_up(at, self.features))
        wanted = look_up(at, self.rounds) & legal & may_come[:, None]
        purchases = within_budget(round_from(np.arange(len(states.prices)), wanted), states)
        return Choices(purchases, look_up(at, self.answers), look_up(at, self.beliefs))

    def walk(self, encoded: Floats, states: States) -> list[Ints]:
        """Each row's node after each question. A row stays at an end, or where it has no reply."""
        rows, passes = np.arange(len(states)), self.passes(states)
        known = states.known.take(states.prices.feature_of_column, axis=1)
        levels = self.trees.descend(np.where(known, encoded, np.nan))
        path: list[Ints] = [np.zeros(len(rows), np.int64)]
        while (going := passes[rows, path[-1]]).any():
            path.append(np.where(going, next(levels)[:, 0], path[-1]))
        return path

    def passes(self, states: States) -> Bools:
        """Rows x nodes: the questions that have a reply without another purchase."""
        masks = states.known, states.in_time(states.goals())
        known, may_come = (each.take(self.features, axis=1) for each in masks)
        passes: Bools = (known | ~(may_come | self.needs_reply)) & self.trees.is_split
        return passes

    @cached_property
    def features(self) -> Ints:
        """The one that each node asks about."""
        return self.spec.prices.feature_of_column[self.trees.columns]

    def question(self, node: int) -> Question | None:
        """None at an end."""
        trees, number = self.trees, self.trees.numbers.item(node)
        column, flags = trees.columns.item(node), trees.flags.item(node)
        if column == LEAF:
            return None
        gap_left = bool(flags & MISSING_GOES_LEFT)
        if flags & CATEGORICAL:
            return Question(column, math.nan, tuple(trees.categories(node).tolist()), gap_left)
        return Question(column, number if number < LARGEST else math.nan, (), not gap_left)

    def branches(self, node: int) -> tuple[int, int]:
        """Where no leads, and where yes does. `node` is no end."""
        left = self.trees.lefts.item(node)
        return (left + 1, left) if self.trees.flags[node] & CATEGORICAL else (left, left + 1)

    def arrays(self) -> Arrays:
        return {**self.trees.arrays(), **{name: getattr(self, name) for name in _BY_NODE}}

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        return cls(spec, encoding, Trees.from_arrays(arrays), *(arrays[n] for n in _BY_NODE))


@singledispatch
def last_node(encoded: Floats, agent: ProtocolAgent, states: States) -> Ints:
    """Where each row stands. An export finds it in a way of its own."""
    return agent.walk(encoded, states)[-1]
