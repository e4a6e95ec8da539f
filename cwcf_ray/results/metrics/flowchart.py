"""A protocol in words, with how the test rows went through it. A report draws it from this."""

from datetime import date

import numpy as np

from cwcf_ray.agents.kinds.protocol import ProtocolAgent
from cwcf_ray.agents.kinds.protocol_words import question
from cwcf_ray.core.arrays import Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.settings.base import Frozen


class Step(Frozen):
    """A question, or else an end."""

    # The test rows that come here.
    rows: int
    # The features to get before asking, and what they cost by then.
    buys: tuple[int, ...] = ()
    price: float = 0.0
    question: str = ""
    # None if its blank is no value, but an order that came back empty.
    missing_is_yes: bool | None = False
    no: "Step | None" = None
    yes: "Step | None" = None
    # The end for a case that gets no reply. If None, that case goes where a missing value does.
    unanswered: "Step | None" = None
    # At an end: a class's position or a number, and that number's interval.
    answer: int | float = 0
    interval: tuple[float, float] | None = None
    referred: bool = False
    # The rows whose class is that one or, for a number, within the interval.
    right: int = 0

    @property
    def questions(self) -> int:
        return 1 + self.no.questions + self.yes.questions if self.no and self.yes else 0

    @property
    def conclusions(self) -> set[int | float | None]:
        """The answers at its ends, with None for a referral."""
        if self.no and self.yes:
            return self.no.conclusions | self.yes.conclusions
        return {None if self.referred else self.answer}


class Protocol(Frozen):
    # A run that grows may recommend another policy, and then gets another protocol.
    number: int
    # The policy file that it was distilled from, and a hash of all that it was made for.
    source: str
    request: str
    # None if no question was worth asking.
    first: Step | None = None
    # Results before format 6 lack it.
    made: date | None = None


def chart(agent: ProtocolAgent, rows: Rows) -> Step:
    """The first step. `agent` has any floor's threshold."""
    spec, prices = agent.spec, agent.spec.prices
    count = len(agent.answers)
    nothing = (
        np.zeros((count, agent.encoding.width), np.float32),
        np.zeros((count, len(prices)), bool),
    )
    answers, beliefs, referred = agent.conclude(agent.answers, agent.beliefs, *nothing)
    absent = spec.empty(rows.values) | spec.unavailable(rows.values)
    stranded = ~absent & ~prices.prerequisites.reachable(np.zeros_like(absent), ~absent)
    values = np.where(stranded[:, prices.feature_of_column], np.nan, rows.values)
    absent |= stranded
    may_be_empty = spec.empty(np.full((1, len(spec.schema.columns)), np.nan))[0]

    def end(node: int, at: Ints) -> Step:
        answer, ends = answers.item(node), spec.task.intervals(beliefs[node])
        interval = None if ends is None else ends.tolist()
        right = spec.task.is_right(rows.labels[at], answers[[node]], beliefs[[node]])
        refers = referred is not None and referred.item(node)
        return Step(
            rows=len(at), answer=answer, interval=interval, referred=refers, right=int(right.sum())
        )

    def step(node: int, at: Ints, bought: list[int]) -> Step:
        if (asked := agent.question(node)) is None:
            return end(node, at)
        wanted = np.flatnonzero(agent.rounds[node] & ~prices.free).tolist()
        buys = sorted(set(wanted) - set(bought), key=lambda at: (prices.first_rounds[at], at))
        feature, needs_reply = agent.features[node], agent.needs_reply[node]
        stops = absent[at, feature] & needs_reply
        replies = asked.replies(values[at, asked.column])
        # Part of a bundle can be missing when the rest came.
        is_value = not may_be_empty[feature] or len(prices.features[feature].columns) > 1
        no, yes = (
            step(child, at[(replies == reply) & ~stops], bought + buys)
            for reply, child in enumerate(agent.branches(node))
        )
        return Step(
            rows=len(at),
            buys=tuple(buys),
            price=prices.total(bought + buys) - prices.total(bought),
            question=question(agent, node),
            missing_is_yes=asked.missing_is_yes if is_value or not needs_reply else None,
            no=no,
            yes=yes,
            unanswered=end(node, at[stops]) if needs_reply else None,
        )

    return step(0, np.arange(len(rows)), [])
