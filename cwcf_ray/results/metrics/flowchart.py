"""A protocol in words, with how the test rows went through it. A report draws it from this."""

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
    missing_is_yes: bool = False
    no: "Step | None" = None
    yes: "Step | None" = None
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


def chart(agent: ProtocolAgent, rows: Rows) -> Step:
    """The first step. `agent` has any floor's threshold."""
    spec, prices = agent.spec, agent.spec.prices
    count = len(agent.answers)
    nothing = (
        np.zeros((count, agent.encoding.width), np.float32),
        np.zeros((count, len(prices)), bool),
    )
    answers, beliefs, referred = agent.conclude(agent.answers, agent.beliefs, *nothing)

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
        buys = [feature for feature in wanted if feature not in bought]
        replies = asked.replies(rows.values[at, asked.column])
        no, yes = (
            step(child, at[replies == reply], bought + buys)
            for reply, child in enumerate(agent.branches(node))
        )
        return Step(
            rows=len(at),
            buys=tuple(buys),
            price=prices.total(bought + buys) - prices.total(bought),
            question=question(agent, node),
            missing_is_yes=asked.missing_is_yes,
            no=no,
            yes=yes,
        )

    return step(0, np.arange(len(rows)), [])
