"""What every trained point gets before it is scored and saved, whichever method made it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cwcf_ray.agents.rollout import OperatingPoint, Outcomes
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.results.probabilities import OwnProbabilities


class Finishing:
    """The classes' own probabilities, a floor's threshold, and referral. No purchase changes."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._own_probabilities = problem, OwnProbabilities(problem)

    def __call__(self, point: OperatingPoint) -> OperatingPoint:
        spec, floor = self._problem.spec, self._problem.spec.floor
        if floor is None and spec.target.referral is None:
            return self._own_probabilities(point)
        if point.agent is None:
            return self._without_agent(self._own_probabilities(point))
        point = self._own_probabilities(replace(point, player=None))
        if floor is None:
            return point
        assert point.agent is not None
        # Validation rows choose among policies. They get a threshold of their own, so that the
        # choice can't favour a policy that was lucky on the rows that were set aside.
        rows = self._problem.data.validation
        own = point.validate(rows.values[rows.labels == floor.label]).probabilities
        threshold = floor.threshold(own[:, floor.label])
        return replace(
            point,
            agent=point.agent.with_threshold(self._threshold(point)),
            held_out=(point.held_out or point.agent).with_threshold(threshold),
        )

    def _without_agent(self, point: OperatingPoint) -> OperatingPoint:
        """A point that can't be saved is never recommended, so it needs only one threshold."""
        assert point.player is not None
        spec, threshold = self._problem.spec, self._threshold(point)
        return replace(point, player=partial(_concluded, point.player, spec, threshold))

    def _threshold(self, point: OperatingPoint) -> float | None:
        floor, rows = self._problem.spec.floor, self._problem.floor_rows
        if floor is None or rows is None:
            return None
        return floor.threshold(point.play(rows.values).probabilities[:, floor.label])


def _concluded(
    player: Callable[[Floats], Outcomes], spec: ProblemSpec, threshold: float | None, values: Floats
) -> Outcomes:
    ends = player(values)
    answers = spec.answers(ends.predictions, ends.probabilities, threshold)
    referred = spec.target.referral and spec.classification.refers(answers, ends.probabilities)
    return replace(ends, predictions=answers, referred=referred)
