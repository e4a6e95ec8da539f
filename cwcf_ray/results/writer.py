"""Score a trial's policies, and write them and their results to the run's folder."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.agents.facts import measure_facts
from cwcf_ray.agents.policy_file import SUFFIX, dump_policy
from cwcf_ray.agents.rollout import OperatingPoint, Outcomes
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.problem import Problem
from cwcf_ray.problem.target import Target
from cwcf_ray.results import records
from cwcf_ray.results.habits import observe_habits
from cwcf_ray.results.probabilities import OwnProbabilities
from cwcf_ray.results.records import PointResult, ProblemFacts, TrialResult
from cwcf_ray.results.scores import rarer_class, score_rows
from cwcf_ray.storage.folder import RunFolder

_TRAINING_SAMPLE = 4000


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
        self._own_probabilities = OwnProbabilities(problem)
        size = min(len(data.train), _TRAINING_SAMPLE)
        self._sample = data.train.take(
            np.random.default_rng(0).choice(len(data.train), size, False)
        )
        self._positive = rarer_class(data.train) if problem.spec.target.outputs == 2 else None

    def add(self, points: Iterable[OperatingPoint]) -> Self:
        for point in map(self._own_probabilities, points):
            self._points.append(self._score(point, str(len(self._points))))
        return self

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

    def _score(self, point: OperatingPoint, name: str) -> PointResult:
        spec = self._problem.spec
        outcomes, scores = {}, {}
        for split, rows in self._splits.items():
            play = point.validate if split == "validation" else point.play
            outcomes[split] = played = play(rows.values)
            scores[split] = score_rows(spec, rows, played, self._positive)
            losses = spec.target.losses(rows, played.predictions)
            self._arrays[f"{split}.{name}.losses"] = losses.astype(np.float32)
            self._arrays[f"{split}.{name}.costs"] = played.costs.astype(np.float32)
        on_sample = point.play(self._sample.values).predictions
        return PointResult(
            lam=point.lam,
            mean_budget=point.mean_budget,
            detail=point.detail,
            policy=self._save_policy(point, outcomes["validation"]),
            train_accuracy=spec.target.accuracy(self._sample, on_sample),
            habits=observe_habits(spec, self._splits["test"].values, outcomes["test"]),
            **scores,
        )

    def _save_policy(self, point: OperatingPoint, validation: Outcomes) -> str | None:
        if point.agent is None:
            return None
        facts = measure_facts(point, self._problem, self._method, self._seed, validation)
        path = f"policies/{self._key}/{_file_name(point)}{SUFFIX}"
        if any(saved.policy == path for saved in self._points):
            path = path.removesuffix(SUFFIX) + f"-{len(self._points)}{SUFFIX}"
        self._folder.write(path, dump_policy(point.agent, facts))
        return path

    def _describe_problem(self) -> ProblemFacts:
        data, spec = self._problem.data, self._problem.spec
        prices = spec.prices
        prior, loss = self._problem.prior(), spec.classification.loss
        nothing = OperatingPoint(None, player=partial(_buy_nothing, spec.target, prior))
        unweighted = all(rows.weights is None for rows in (data.train, *self._splits.values()))
        return ProblemFacts(
            name=data.name,
            label=data.schema.label,
            classes=tuple(str(label) for label in data.schema.classes),
            features=prices.features,
            rows=(len(data.train), len(data.validation), len(data.test)),
            largest_price=prices.largest,
            full_cost=prices.total(range(len(prices))),
            plain_loss=unweighted and np.array_equal(loss, 1 - np.eye(len(loss))),
            loss_unit=spec.target.unit,
            hard_budget=spec.hard_budget,
            positive=self._positive,
            warnings=data.warnings,
            constant_answer=int(spec.target.decide(prior)),
            nothing=self._score(nothing, "nothing"),
        )


def _buy_nothing(target: Target, prior: Floats, values: Floats) -> Outcomes:
    count = len(values)
    answers, beliefs = np.full(count, target.decide(prior)), np.tile(prior, (count, 1))
    return Outcomes(answers, beliefs, np.zeros(count), np.zeros((count, 0), np.int16))


def _file_name(point: OperatingPoint) -> str:
    if point.mean_budget is not None:
        return f"budget-{point.mean_budget:g}"
    if point.lam is not None:
        return f"lambda-{point.lam:g}"
    return point.detail.replace(" ", "-") or "policy"
