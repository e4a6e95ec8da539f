"""Trees on subsets of the features. The fixed subset and the waterfall share these models."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.predictor import Predictor
from cwcf_ray.baselines.boosted.forests import tree_models
from cwcf_ray.baselines.boosted.model import columns_of
from cwcf_ray.baselines.fixed_order.orders import Subset, by_gain, distinct, forward_selection
from cwcf_ray.baselines.job import Job
from cwcf_ray.core.spare_cores import side_by_side
from cwcf_ray.data.dataset import strata
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import most_within

_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 17, 22, 30, 45, 70, 100, 150, 250, 500, 1000)
# The share of the time cap that forward selection may take.
_SELECTION_SHARE = 0.2
# Of the validation rows, outside their commonest class.
_MANY_ROWS = 5000


class SubsetModels:
    def __init__(self, job: Job) -> None:
        self._spec = spec = job.problem.spec
        self._boosting = boosting = tree_models(job.problem, job.rows(), job.training.seed, job.cap)
        self.encoding = Encoding.raw(spec.prices)
        self._importances = boosting.prepare()
        classes = np.bincount(strata(job.problem.data.validation.labels))
        self._is_large = classes.sum() - classes.max() >= _MANY_ROWS
        self._rough_losses: dict[frozenset[int], float] = {}
        deadline = job.cap.used + _SELECTION_SHARE * job.cap.seconds
        self._selected = forward_selection(
            spec.prices,
            self._importances,
            spec.hard_budget,
            self._rough_loss,
            lambda: job.cap.used < deadline,
            spec.limits,
        )
        job.cap.shortened += job.cap.used >= deadline
        self._notes = list(job.notes)
        self._fitted: dict[frozenset[int], Predictor] = {}

    @classmethod
    def of(cls, job: Job) -> "SubsetModels":
        """Those that an earlier baseline of this job began, if one did."""
        if cls.__name__ not in job.fitted:
            job.fitted[cls.__name__] = cls(job)
        models: SubsetModels = job.fitted[cls.__name__]
        models._boosting.cap, job.notes[:] = job.cap, models._notes
        return models

    def orders(self, budget: float | None = None) -> list[Subset]:
        """Forward selection's, then gain's for the price, then gain's. Each fills the `budget`."""
        spec = self._spec
        most = min((b for b in (budget, spec.hard_budget) if b is not None), default=None)
        ways = ((True, self._selected), (True, ()), (False, ()))
        gains, limits = self._importances, spec.limits
        orders = (by_gain(spec.prices, gains, p, most, first, limits) for p, first in ways)
        return list(dict.fromkeys(orders))

    def fit(
        self, subsets: Sequence[Subset], needed: Collection[Subset] = ()
    ) -> Iterator[tuple[Subset, Predictor]]:
        """A model for as many of the `subsets` as there is time for, and for all the `needed`."""
        boosting, fitted, subsets = self._boosting, self._fitted, distinct(subsets)
        new = [subset for subset in subsets if frozenset(subset) not in fitted]
        yield from ((s, fitted[frozenset(s)]) for s in subsets if s not in new)

        def fit_one(job: tuple[Subset, float]) -> tuple[Subset, Predictor]:
            columns = columns_of(self._spec.prices, job[0])
            return job[0], boosting.predictor(columns, job[1], self.encoding)

        jobs = boosting.cap.schedule(new, needed, lambda subset: frozenset(subset) in fitted)
        for subset, predictor in side_by_side(fit_one, jobs):
            fitted[frozenset(subset)] = predictor
            yield subset, predictor

    @cached_property
    def promising(self) -> dict[Subset, list[Subset]]:
        """By order, the beginnings that are worth a model.

        One is not if the first order has one that costs no more, and whose rough model is
        better. That takes many validation rows to tell.
        """
        found = {order: beginnings(self._spec, order) for order in self.orders()}
        if self._is_large:
            first, *others = found
            for order in others:
                beaten = list(side_by_side(partial(self._is_beaten, found[first]), found[order]))
                found[order] = [
                    s for s, is_so in zip(found[order], beaten, strict=True) if not is_so
                ]
        return found

    def _is_beaten(self, rivals: Sequence[Subset], subset: Subset) -> bool:
        total = self._spec.prices.total
        cheaper = [rival for rival in rivals if total(rival) <= most_within(total(subset))]
        if not cheaper or frozenset(subset) in map(frozenset, rivals):
            return False
        return self._rough_loss(subset) > self._rough_loss(cheaper[-1])

    def _rough_loss(self, subset: Subset) -> float:
        if (key := frozenset(subset)) not in self._rough_losses:
            self._rough_losses[key] = self._boosting.rough_loss(
                columns_of(self._spec.prices, subset)
            )
        return self._rough_losses[key]


def beginnings(spec: ProblemSpec, order: Subset) -> list[Subset]:
    """The first features of an order, at many sizes. With free features, none is a size too."""
    sizes = (0, *_SIZES, len(order))
    return distinct([order[:size] for size in sizes if order[:size] or spec.prices.free.any()])
