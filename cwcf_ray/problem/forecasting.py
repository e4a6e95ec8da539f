"""Learn from the training rows what each purchase with a `cost_column` is expected to cost.

A forecast is a small forest, whose leaves are means of the real charges. Each is judged on rows
that its trees never saw, and shrunk towards the plain mean by as much as those rows ask.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.intervals import standard_error
from cwcf_ray.problem.forecasts import Forecasts
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem
from cwcf_ray.trees.conversion import from_sklearn

# Trees come in pairs, which learn from the two halves of the rows.
_PAIRS, _LEAVES, _LEAST_LEAF = 5, 24, 4
_MOST_ROWS = 5000
# Of a wide table, only so many features are tried for each charge.
_MOST_SOURCES = 10
# The plain mean's possible shares in a forecast.
_SHRINKAGES = np.array([0, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85])
# A forecast is kept if it gains so many standard errors over those that need less.
_SURE = 2.5
# Ranking divides by a price, so none is expected to be under this share of its mean or its `cost`.
_LEAST = 1e-4


class _Forecast(NamedTuple):
    needs: Bools
    # Each held-out row's deviance.
    losses: Floats
    trees: tuple[Any, ...] = ()
    columns: Ints = np.zeros(0, np.int64)
    # It is the trees' sum times the scale, plus the offset.
    scale: float = 0.0
    offset: float = 0.0


class _Sample(NamedTuple):
    """The training rows in which one feature's charge was recorded."""

    values: Floats
    charges: Floats
    groups: Ints
    mean: float


def with_expected_charges(problem: Problem) -> Problem:
    """Its prices get the charges' means, and any forecasts that do better than those."""
    spec, train = problem.spec, problem.data.train
    if (charges := spec.by_feature(train.charges)) is None:
        return problem
    features, found = list(spec.prices.features), []
    groups = np.arange(len(train)) if train.groups is None else train.groups
    for at in np.flatnonzero(~np.isnan(charges).all(axis=0)).tolist():
        mean = max(float(np.nanmean(charges[:, at])), _LEAST * features[at].cost)
        features[at] = features[at].model_copy(update={"mean_charge": mean})
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(charges[:, at])))
        rows = rows[:_MOST_ROWS]
        own = np.maximum(charges[rows, at], _LEAST * mean)
        sample = _Sample(train.values[rows], own, groups[rows], mean)
        found += [(at, forecast) for forecast in _forecasts(spec.prices, at, sample)]
    prices = PriceList(features, _joined(found) if found else None)
    return replace(problem, spec=replace(spec, prices=prices))


def _forecasts(prices: PriceList, target: int, sample: _Sample) -> list[_Forecast]:
    """Best first. They read what must come first, with one more feature or the cheapest few."""
    if len(np.unique(sample.groups)) < 4 * _LEAST_LEAF or not np.ptp(sample.charges):
        return []
    kept = [_Forecast(np.zeros(len(prices), bool), _deviance(sample.charges, sample.mean))]

    def keep(needs: Bools) -> bool:
        new = _fit(prices, needs, sample)
        simpler = (old.losses for old in kept if (old.needs <= needs).all())
        gains = min(simpler, key=np.mean) - new.losses
        if is_better := gains.mean() > _SURE * standard_error(gains, sample.groups)[0] + 1e-9:
            kept.append(new)
        return bool(is_better)

    earlier = _earlier(prices)
    # The purchase can't be made without these.
    together = first = prices.free | earlier[target]
    if first.any():
        keep(first)
    for source in _sources(prices, target, sample, ~(first | earlier[:, target])):
        alone = first | (np.arange(len(prices)) == source)
        if keep(alone) and (together is first or keep(together | alone)):
            together = together | alone
    return sorted(kept[1:], key=lambda forecast: forecast.losses.mean())


def _earlier(prices: PriceList) -> Bools:
    """Features x features: whether the first waits for the second."""
    each = np.eye(len(prices), dtype=bool)
    return prices.prerequisites.with_earlier(each) & ~each


def _sources(prices: PriceList, target: int, sample: _Sample, among: Bools) -> list[int]:
    """The features that may tell the charge, cheapest first."""
    from scipy.stats import rankdata

    is_other = np.arange(len(prices)) != target
    # After a purchase that is dearer than any of the charges, it matters little which one comes.
    is_cheaper = prices.costs < sample.charges.max()
    others = np.flatnonzero(among & is_cheaper & is_other & ~prices.gone)
    if len(others) > _MOST_SOURCES:
        ranks = rankdata(np.nan_to_num(sample.values, nan=-np.inf), axis=0)
        ranks -= ranks.mean(axis=0)
        likeness = np.abs(rankdata(sample.charges) @ ranks) / (ranks.std(axis=0) + 1)
        best = np.zeros(len(prices))
        np.maximum.at(best, prices.feature_of_column, likeness)
        others = others[np.argsort(-best[others], kind="stable")[:_MOST_SOURCES]]
    return sorted(others.tolist(), key=prices.costs.__getitem__)


def _fit(prices: PriceList, among: Bools, sample: _Sample) -> _Forecast:
    # scikit-learn takes a second to import.
    from sklearn.tree import DecisionTreeRegressor

    columns, random = np.flatnonzero(among[prices.feature_of_column]), np.random.default_rng(0)
    values, charges = sample.values[:, columns], sample.charges
    groups, trees, held_out = np.unique(sample.groups, return_inverse=True)[1], [], 0 * charges
    for pair in range(_PAIRS):
        first = random.permutation(groups.max() + 1)[groups] % 2 == 0
        for half in (first, ~first):
            tree = DecisionTreeRegressor(
                criterion="poisson",
                max_leaf_nodes=_LEAVES,
                min_samples_leaf=_LEAST_LEAF,
                min_impurity_decrease=1e-9 * sample.mean,
                random_state=pair,
            )
            trees.append(tree.fit(values[half], charges[half]))
            held_out[~half] += tree.predict(values[~half]) / _PAIRS
    shrunk = held_out + _SHRINKAGES[:, None] * (sample.mean - held_out)
    losses = _deviance(charges, shrunk)
    best = losses.mean(axis=1).argmin()
    read = np.concatenate([tree.tree_.feature for tree in trees])
    needs = np.isin(range(len(prices)), prices.feature_of_column[columns[read[read >= 0]]])
    scale, offset = (1 - _SHRINKAGES[best]) / len(trees), _SHRINKAGES[best] * sample.mean
    return _Forecast(needs, losses[best], tuple(trees), columns, scale, offset)


def _deviance(charges: Floats, expected: Floats | float) -> Floats:
    """The gamma deviance, less a constant. The mean minimises it, and cheap rows count too."""
    losses: Floats = charges / expected + np.log(expected)
    return losses


def _joined(found: list[tuple[int, _Forecast]]) -> Forecasts:
    forecasts = [forecast for _, forecast in found]
    models = [own.trees[at] for at in range(2 * _PAIRS) for own in forecasts]
    trees = from_sklearn(models).trees
    columns, numbers = trees.columns.copy(), trees.numbers.copy()
    owners = (trees.roots.searchsorted(np.arange(len(columns)), side="right") - 1) % len(found)
    for at, own in enumerate(forecasts):
        splits, leaves = (owners == at) & trees.is_split, (owners == at) & ~trees.is_split
        columns[splits] = own.columns[columns[splits]]
        numbers[leaves] = own.scale * numbers[leaves] + own.offset / len(own.trees)
    targets, needs = np.array([at for at, _ in found]), np.array([own.needs for own in forecasts])
    return Forecasts(replace(trees, columns=columns, numbers=numbers), targets, needs)
