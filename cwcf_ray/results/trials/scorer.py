"""Play operating points on a problem's rows, and say how each did."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.episodes import Episodes
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.results.metrics.live_estimate import Played
from cwcf_ray.results.metrics.missing_values import (
    can_read_gaps,
    chosen_gaps,
    is_clearly_worse,
    play_on_ordering,
)
from cwcf_ray.results.metrics.past_orders import past_orders
from cwcf_ray.results.metrics.scores import Scores, positive_class
from cwcf_ray.results.metrics.usage import measure_usage
from cwcf_ray.results.trials.records import OnOrdering, PointResult, ProblemFacts, Split

_TRAINING_SAMPLE = 4000


class Scorer:
    def __init__(self, problem: Problem) -> None:
        self._problem, data = problem, problem.data
        self._splits = {"validation": data.validation, "test": data.test, "on_ordering": data.test}
        # Each row's loss and cost under every point so far, as `read_rows` finds them.
        self.arrays: dict[str, NDArray[Any]] = {
            f"{split}.{name}": array
            for split in ("validation", "test")
            for name in ("groups", "weights")
            if (array := getattr(self._splits[split], name)) is not None
        }
        size = min(len(data.train), _TRAINING_SAMPLE)
        self._sample = data.train.take(
            np.random.default_rng(0).choice(len(data.train), size, False)
        )
        self._positive = positive_class(problem.spec, data.train)
        self._gaps_show = can_read_gaps(problem.spec, data.test.values)

    def score(self, point: OperatingPoint, name: str) -> tuple[PointResult, Outcomes]:
        """Its result, and its outcomes on the validation rows."""
        spec, data = self._problem.spec, self._problem.data
        validation = point.validate(data.validation.values).charged(spec, data.validation)
        # A short cut keeps what it has played, and each point redraws other rows.
        own = point.without_short_cuts()
        test = Played.on(spec, data.test, point.play(data.test.values), own.play)
        on_sample = point.play(self._sample.values).predictions
        result = PointResult(
            lam=point.lam,
            mean_budget=point.mean_budget,
            why_unspent=point.why_unspent,
            detail=point.detail,
            train_accuracy=spec.task.accuracy(self._sample, on_sample),
            validation=self._scores(
                "validation", name, Played(spec, data.validation, [validation])
            ),
            test=self._scores("test", name, test),
            on_ordering=self._on_ordering(point, name, test),
            habits=measure_usage(spec, data.test.values, *test.draws, charges=data.test.charges),
        )
        return result, validation

    def repeat(self, name: str, twin: str) -> None:
        """Keep the rows of a point that was scored under another name too."""
        own = {key: rows for key, rows in self.arrays.items() if f".{name}." in key}
        self.arrays |= {key.replace(f".{name}.", f".{twin}."): rows for key, rows in own.items()}

    def describe_problem(self) -> ProblemFacts:
        data, spec = self._problem.data, self._problem.spec
        prices = spec.prices
        prior = self._problem.prior()
        answer = spec.rule.conclude_blind(prior)[0]
        nothing = OperatingPoint(None, player=partial(_buy_nothing, spec, prior))
        unweighted = all(rows.weights is None for rows in (data.train, *self._splits.values()))
        return ProblemFacts(
            name=data.name,
            label=data.schema.label,
            classes=tuple(str(label) for label in data.schema.classes),
            features=prices.features,
            rows=(len(data.train), len(data.validation), len(data.test)),
            largest_price=prices.largest,
            full_cost=prices.total(np.flatnonzero(~prices.gone).tolist()),
            plain_loss=unweighted and spec.rule.is_plain and spec.task.mistakes_are_equal,
            equal_mistakes=unweighted and spec.rule.counts_mistakes_alike,
            loss_unit=spec.task.unit,
            hard_budget=spec.hard_budget,
            limits=spec.limits,
            floor=spec.rule.floor,
            positive=self._positive,
            warnings=data.warnings,
            chosen_gaps=chosen_gaps(self._problem),
            past_orders=past_orders(self._problem),
            coverage=spec.task.coverage,
            task=spec.task.name,
            constant_answer=answer,
            nothing=self.score(nothing, "nothing")[0],
        )

    def _scores(self, split: Split, name: str, played: Played) -> Scores:
        each = played.each_row
        # Validation rows only compare policies, so what none of them could avoid is left out.
        least = played.spec.task.least_losses(played.rows) if split == "validation" else 0
        self.arrays[f"{split}.{name}.losses"] = (each.losses - least).astype(np.float32)
        self.arrays[f"{split}.{name}.costs"] = each.costs.astype(np.float32)
        for mark in ("right", "referred", "wrong"):
            if (marked := getattr(each, mark)) is not None and split != "validation":
                self.arrays[f"{split}.{name}.{mark}"] = marked
        return played.scores(self._positive)

    def _on_ordering(self, point: OperatingPoint, name: str, told: Played) -> OnOrdering | None:
        if point.agent is None or not self._gaps_show:
            return None
        spec, rows = self._problem.spec, self._problem.data.test
        agent = point.agent
        ordered, unfilled = play_on_ordering(agent, rows.values)
        draws = Played.on(spec, rows, ordered, lambda v: play_on_ordering(agent, v).outcomes)
        return OnOrdering(
            test=self._scores("on_ordering", name, draws),
            unfilled_cost=float(unfilled.mean()),
            is_clearly_worse=is_clearly_worse(spec, rows, draws.draws[0], told.draws[0]),
        )


def _buy_nothing(spec: ProblemSpec, prior: Floats, values: Floats) -> Outcomes:
    count, (answer, refers) = len(values), spec.rule.conclude_blind(prior)
    referred = None if refers is None else np.full(count, refers)
    answers, beliefs = np.full(count, answer), np.tile(prior, (count, 1))
    return Outcomes.of(Episodes(spec.start(values)), answers, beliefs, referred)
