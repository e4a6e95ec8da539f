"""The first thing a practitioner tries: buy the same few features for every row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cwcf_ray.agents.encoding import ColumnCode, Encoding
from cwcf_ray.agents.rollout import OperatingPoint
from cwcf_ray.agents.subset_agent import SubsetAgent
from cwcf_ray.agents.trees import TreePredictor
from cwcf_ray.baselines.baseline import Job
from cwcf_ray.baselines.boosting import Boosting, Model
from cwcf_ray.baselines.tree_export import export_trees
from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.text import counted
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States

_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 32, 40, 50, 70, 100, 150, 250, 500, 1000)
# Features, in the order of buying.
Subset: TypeAlias = tuple[int, ...]


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    spec, boosting = job.problem.spec, Boosting(job)
    importances = boosting.prepare()
    needed = subsets_within(spec, importances, job.training.mean_budgets)
    subsets = _distinct(needed if job.budgets_only else needed + top_subsets(spec, importances))
    raw = Encoding([ColumnCode()] * len(spec.schema.columns), spec.prices)
    for subset, seconds in job.cap.schedule(subsets, needed):
        model = boosting.fit(boosting.columns_of(subset), seconds)
        trees = export_trees(model.booster, model.columns)
        predictor = _LightGbmPredictor(raw, trees, boosting.fills, model.offsets, model)
        agent = SubsetAgent(spec, raw, predictor, np.array(subset, np.int64), job.problem.prior())
        yield OperatingPoint(agent, detail=counted(len(subset), "feature"))


@dataclass(frozen=True)
class _LightGbmPredictor(TreePredictor):
    """It is saved as its trees. Until then LightGBM scores them, several times faster."""

    model: Model

    def scores(self, values: Floats) -> Floats:
        return self.model.scores(values)


def top_subsets(spec: ProblemSpec, importances: Floats) -> list[Subset]:
    """The top features by gain for the price and by gain, at many sizes."""
    subsets: list[Subset] = [()] if spec.prices.free.any() else []
    for per_price in (True, False):
        if order := _rank(spec.prices, importances, per_price, spec.hard_budget):
            subsets += [order[:size] for size in (*_SIZES, len(order))]
    return _distinct(subsets)


def subsets_within(
    spec: ProblemSpec, importances: Floats, mean_budgets: Sequence[float]
) -> list[Subset]:
    """Those that fill each budget, by either ranking."""
    hard = np.inf if spec.hard_budget is None else spec.hard_budget
    subsets = [
        _rank(spec.prices, importances, per_price, min(budget, hard))
        for per_price in (True, False)
        for budget in mean_budgets
    ]
    return _distinct([subset for subset in subsets if subset])


def _distinct(subsets: Sequence[Subset]) -> list[Subset]:
    """Each set of features once, smallest first."""
    first: dict[frozenset[int], Subset] = {}
    for subset in subsets:
        first.setdefault(frozenset(subset), subset)
    return sorted(first.values(), key=len)


def _rank(prices: PriceList, importances: Floats, per_price: bool, budget: float | None) -> Subset:
    """Buy greedily, passing over what doesn't fit. A group's fee counts only until it is paid."""
    states = States.start(prices, np.zeros((1, len(prices)), bool), budget)
    order = []
    while (legal := states.legal()[0]).any():
        price = np.ravel(prices.after(states.bought)) if per_price else 1.0
        worth = importances / np.maximum(price, 1e-9 * prices.largest if per_price else 0)
        order.append(int(np.where(legal, worth, -1).argmax()))
        states.buy(np.array([0]), np.array(order[-1:]))
    return tuple(order)
