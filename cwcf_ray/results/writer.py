"""Score a trial's policies, and write them and their results to the run's folder."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.facts import measure_facts
from cwcf_ray.agents.policy_file import SUFFIX, dump_policy
from cwcf_ray.agents.rollout import Outcomes, play
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.problem import Problem
from cwcf_ray.results import records
from cwcf_ray.results.habits import observe_habits
from cwcf_ray.results.records import PointResult, ProblemFacts, TrialResult
from cwcf_ray.results.scores import rarer_class, score_rows
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.training.parts import Metrics, TrainedPoint

_TRAINING_SAMPLE = 4000


@dataclass(frozen=True)
class Candidate:
    """An operating point that is ready to be scored."""

    # From raw values to what it would buy and answer.
    play: Callable[[Floats], Outcomes]
    # None if it can't be saved as a policy.
    agent: Agent | None = None
    lam: float | None = None
    mean_budget: float | None = None
    detail: str = ""

    @classmethod
    def trained(cls, point: TrainedPoint) -> "Candidate":
        return cls(partial(play, point.agent), point.agent, point.lam, point.mean_budget)


def save_trial(
    folder: RunFolder,
    key: str,
    problem: Problem,
    points: Iterable[TrainedPoint],
    *,
    method: str,
    seed: int,
    mean_budgets: Sequence[float] = (),
    variant: Mapping[str, Any] | None = None,
    history: Sequence[Metrics] = (),
    resolved: Mapping[str, Any] | None = None,
    seconds: float = 0.0,
) -> TrialResult:
    """Score and save a recipe's trial. `variant` holds its swept settings, but not λ or seed."""
    writer = TrialWriter(folder, key, problem, method, seed)
    for point in points:
        writer.add(Candidate.trained(point))
    return writer.finish(
        mean_budgets=mean_budgets,
        variant=dict(variant or {}),
        history=[{k: v for k, v in entry.items() if _is_finite(v)} for entry in history],
        resolved=json.loads(json.dumps(dict(resolved or {}), default=str)),
        seconds=seconds,
    )


class TrialWriter:
    """Takes points one by one, so that only one model need be in memory."""

    def __init__(
        self, folder: RunFolder, key: str, problem: Problem, method: str, seed: int
    ) -> None:
        self._folder, self._key, self._problem = folder, key, problem
        self._method, self._seed = method, seed
        self._points: list[PointResult] = []
        data = problem.data
        self._splits = {"validation": data.validation, "test": data.test}
        self._arrays: dict[str, NDArray[Any]] = {
            f"{split}.groups": rows.groups
            for split, rows in self._splits.items()
            if rows.groups is not None
        }
        size = min(len(data.train), _TRAINING_SAMPLE)
        self._sample = data.train.take(
            np.random.default_rng(0).choice(len(data.train), size, False)
        )
        self._positive = rarer_class(data.train) if len(problem.spec.loss) == 2 else None

    def add(self, candidate: Candidate) -> None:
        self._points.append(self._score(candidate, str(len(self._points))))

    def finish(self, **details: Any) -> TrialResult:
        """Write the results. The JSON file goes last: it marks the trial as finished."""
        result = TrialResult(
            key=self._key,
            method=self._method,
            seed=self._seed,
            problem=self._describe_problem(),
            points=tuple(self._points),
            **details,
        )
        records.write_rows(self._folder, self._key, self._arrays)
        records.write_record(self._folder, self._key, result)
        return result

    def _score(self, candidate: Candidate, name: str) -> PointResult:
        spec = self._problem.spec
        outcomes, scores = {}, {}
        for split, rows in self._splits.items():
            outcomes[split] = played = candidate.play(rows.values)
            scores[split] = score_rows(spec, rows, played, self._positive)
            losses = spec.losses(rows, played.predictions)
            self._arrays[f"{split}.{name}.losses"] = losses.astype(np.float32)
            self._arrays[f"{split}.{name}.costs"] = played.costs.astype(np.float32)
        on_sample = candidate.play(self._sample.values).predictions
        return PointResult(
            lam=candidate.lam,
            mean_budget=candidate.mean_budget,
            detail=candidate.detail,
            policy=self._save_policy(candidate, outcomes["validation"]),
            train_accuracy=float(np.mean(on_sample == self._sample.labels)),
            habits=observe_habits(spec, self._splits["test"].values, outcomes["test"]),
            **scores,
        )

    def _save_policy(self, candidate: Candidate, validation: Outcomes) -> str | None:
        if candidate.agent is None:
            return None
        facts = measure_facts(
            candidate.agent,
            self._problem.data,
            self._method,
            lam=candidate.lam,
            mean_budget=candidate.mean_budget,
            seed=self._seed,
            outcomes=validation,
        )
        path = f"policies/{self._key}/{_file_name(candidate)}{SUFFIX}"
        if any(point.policy == path for point in self._points):
            path = path.removesuffix(SUFFIX) + f"-{len(self._points)}{SUFFIX}"
        self._folder.write(path, dump_policy(candidate.agent, facts))
        return path

    def _describe_problem(self) -> ProblemFacts:
        data, spec = self._problem.data, self._problem.spec
        prices = spec.prices
        nothing, answer = buy_nothing(self._problem)
        unweighted = all(rows.weights is None for rows in (data.train, *self._splits.values()))
        return ProblemFacts(
            name=data.name,
            label=data.schema.label,
            classes=tuple(str(label) for label in data.schema.classes),
            features=prices.features,
            rows=(len(data.train), len(data.validation), len(data.test)),
            largest_price=prices.largest,
            full_cost=prices.total(range(len(prices))),
            plain_loss=unweighted and bool((spec.loss == 1 - np.eye(len(spec.loss))).all()),
            loss_unit=spec.loss_unit,
            hard_budget=spec.hard_budget,
            positive=self._positive,
            warnings=data.warnings,
            constant_answer=answer,
            nothing=self._score(nothing, "nothing"),
        )


def buy_nothing(problem: Problem) -> tuple[Candidate, int]:
    """The constant answer of least training error, and its class."""
    shares = problem.class_shares()
    answer = int((shares @ problem.spec.loss).argmin())

    def answer_all(values: Floats) -> Outcomes:
        count = len(values)
        no_purchases = np.zeros((count, 0), np.int16)
        probabilities = np.broadcast_to(shares, (count, len(shares)))
        return Outcomes(np.full(count, answer), probabilities, np.zeros(count), no_purchases)

    return Candidate(answer_all), answer


def _file_name(candidate: Candidate) -> str:
    if candidate.mean_budget is not None:
        return f"budget-{candidate.mean_budget:g}"
    if candidate.lam is not None:
        return f"lambda-{candidate.lam:g}"
    return candidate.detail.replace(" ", "-") or "policy"


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and math.isfinite(value)
