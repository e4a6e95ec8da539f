"""Score a trial's policies, and write them and their results to the run's folder."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.facts import Facts, Profiler, measure_facts
from cwcf_ray.agents.kinds.subset import SubsetAgent
from cwcf_ray.agents.kinds.waterfall import WaterfallAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.policy_file import SUFFIX, dump_policy
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.problem.problem import Problem
from cwcf_ray.results.trials import records
from cwcf_ray.results.trials.implied import implied_lambda
from cwcf_ray.results.trials.records import PointResult, TrialResult
from cwcf_ray.results.trials.scorer import Scorer
from cwcf_ray.storage.folder import RunFolder

_GOAL = ("lam", "mean_budget", "why_unspent", "detail")


class TrialWriter:
    """Takes points one by one, so that only one model need be in memory."""

    def __init__(
        self, folder: RunFolder, key: str, problem: Problem, method: str, seed: int
    ) -> None:
        self._folder, self._key, self._problem = folder, key, problem
        self._method, self._seed = method, seed
        self._points: list[PointResult] = []
        # By path: the rivals whose λ follows from all the points. Their trial holds their models.
        self._unsaved: dict[str, tuple[Agent, Facts]] = {}
        self._scorer, self._wrote_held_out = Scorer(problem), False

    def add(self, points: Iterable[OperatingPoint], *, as_they_are: bool = False) -> Self:
        """Points that are taken `as_they_are` have a decision rule of their own already."""
        previous = None
        for trained in points:
            if trained.held_out and not self._wrote_held_out:
                # Repricing calibrates with it. All of a trial's points share its networks.
                held_out = dump_policy(trained.held_out, Facts(method=self._method))
                self._folder.write(held_out_name(self._key), held_out)
                self._wrote_held_out = True
            at = len(self._points)
            # Neighbouring λ often have the same agent, which is scored only once.
            if previous is None or not _plays_alike(previous, trained):
                point = trained if as_they_are else trained.with_fitted_rule(self._problem)
                result, validation = self._scorer.score(point, str(at))
            else:
                goal: dict[str, Any] = {name: getattr(trained, name) for name in _GOAL}
                point, result = replace(point, **goal), result.model_copy(update=goal)
                self._scorer.repeat(str(at - 1), str(at))
            previous = trained
            path = self._save_policy(point, validation)
            self._points.append(result.model_copy(update={"policy": path}))
        return self

    def finish(self, **details: Any) -> TrialResult:
        """Write the results. The JSON file goes last: it marks the trial as finished."""
        self._save_rivals()
        result = TrialResult(
            key=self._key,
            method=self._method,
            seed=self._seed,
            problem=self._scorer.describe_problem(),
            points=tuple(self._points),
            **details,
        )
        records.write_arrays(self._folder, self._key, self._scorer.arrays)
        records.write_record(self._folder, self._key, result)
        return result

    @cached_property
    def _profiler(self) -> Profiler:
        return Profiler(self._problem)

    def _save_rivals(self) -> None:
        figures = [(p.validation.error.value, p.validation.cost.value) for p in self._points]
        for point, own in zip(self._points, figures, strict=True):
            if point.policy in self._unsaved:
                agent, facts = self._unsaved.pop(point.policy)
                implied = {"implied_lam": implied_lambda(self._problem, own, figures)}
                self._folder.write(
                    point.policy, dump_policy(agent, facts.model_copy(update=implied))
                )

    def _save_policy(self, point: OperatingPoint, validation: Outcomes) -> str | None:
        if point.agent is None:
            return None
        made_by = self._method, self._seed
        facts = measure_facts(point, self._problem, *made_by, validation, self._profiler)
        path = f"policies/{self._key}/{_file_name(point)}{SUFFIX}"
        if any(saved.policy == path for saved in self._points):
            path = path.removesuffix(SUFFIX) + f"-{len(self._points)}{SUFFIX}"
        if point.lam is None and isinstance(point.agent, SubsetAgent | WaterfallAgent):
            self._unsaved[path] = point.agent, facts
        else:
            self._folder.write(path, dump_policy(point.agent, facts))
        return path


def held_out_name(key: str) -> str:
    return f"{records.RESULTS}/{key}.held-out{SUFFIX}"


def _plays_alike(one: OperatingPoint, other: OperatingPoint) -> bool:
    parts = ("agent", "player", "held_out")
    return all(getattr(one, part) is getattr(other, part) for part in parts)


def _file_name(point: OperatingPoint) -> str:
    if point.mean_budget is not None:
        return f"budget-{point.mean_budget:g}"
    if point.lam is not None:
        return f"lambda-{point.lam:g}"
    return point.detail.replace(" ", "-") or "policy"
