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
        case_id, log = id_text(asked.id), self._log
        if log and is_drawn(case_id, log.explore):
            case = replay(self._limits, asked, partial(log.begin, case_id), in_order=True)
        elif self._opening and asked.is_opening:
            return Played(case_id, *self._opening[1:])
        else:
            case = replay(self._limits, asked, LiveCase, in_order=in_order or self._in_order)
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
