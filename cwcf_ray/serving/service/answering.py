"""From a request to its case and its answer, and from a finished case to the log and metrics."""

from functools import partial
from typing import NamedTuple

from cwcf_ray.serving.cases.decision import Decision
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.live import LiveCase
from cwcf_ray.serving.log.decision_log import DecisionLog, id_text
from cwcf_ray.serving.log.exploration import is_drawn
from cwcf_ray.serving.service import messages
from cwcf_ray.serving.service.messages import Question
from cwcf_ray.serving.service.metrics import Metrics
from cwcf_ray.serving.service.replay import order_matters, replay


class Played(NamedTuple):
    id: str | None
    case: LiveCase
    decision: Decision
    answer: messages.Answer


class Answerer:
    def __init__(self, limits: Limits, log: DecisionLog | None, metrics: Metrics) -> None:
        self._limits, self._log, self._metrics = limits, log, metrics
        agent = limits.policy.agent
        self._in_order = order_matters(agent)
        # Every case begins with this request, so its answer is worked out once.
        self._opening: Played | None = None
        if agent.deterministic:
            self._opening = self.play(messages.parse(Question, b"{}"))

    def play(self, asked: Question, *, in_order: bool = False) -> Played:
        case_id, log, opening = id_text(asked.id), self._log, self._opening
        is_explored = log is not None and is_drawn(case_id, log.explore)
        # An explored case begins as any other if there are free features to ask for.
        if opening and asked.is_opening and (not is_explored or _asks_for_free(opening.case)):
            return Played(case_id, *opening[1:])
        begin = partial(log.begin, case_id) if log and is_explored else LiveCase
        in_order = in_order or is_explored or self._in_order
        case = replay(self._limits, asked, begin, in_order=in_order)
        decision = case.decision()
        return Played(case_id, case, decision, messages.answer(case, decision))

    def give(self, played: Played) -> messages.Answer:
        """The answer. If it is final, the case is first written down."""
        case_id, case, decision, answer = played
        if not answer["next"]:
            self._metrics.add_case(case_id, case, decision)
            if self._log:
                self._log.add(case_id, case, decision)
        return answer


def _asks_for_free(case: LiveCase) -> bool:
    return any(reader.free for reader in case.wanted())
