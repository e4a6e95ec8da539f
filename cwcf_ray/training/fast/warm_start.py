"""The warm start: a good fixed order, from a small forest of boosted trees."""

from dataclasses import replace

import lightgbm
import numpy as np

from cwcf_ray.agents.fast_agent import ranking_prices
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem
from cwcf_ray.training.fast.plan import FastPlan

# Rows x columns x trees in a round; this bounds the time to a few seconds.
_MOST_WORK = 20_000_000


def fit_trees(problem: Problem, seed: int) -> lightgbm.Booster:
    spec, rows = problem.spec, problem.data.train
    classes = spec.target.outputs
    weights = rows.weighted(spec.target.sampling_weights(rows))
    most = max(2000, _MOST_WORK // (rows.values.shape[1] * classes))
    chosen: slice | np.ndarray = slice(None)
    if len(rows) > most:
        # Drawing by weight keeps a rare class that matters.
        chosen = np.random.default_rng(seed).choice(len(rows), most, p=weights / weights.sum())
        weights = np.ones(most)
    columns = spec.schema.columns
    categorical = [index for index, column in enumerate(columns) if column.kind == "categorical"]
    table = lightgbm.Dataset(
        rows.values[chosen],
        rows.labels[chosen],
        weight=weights / weights.mean(),
        categorical_feature=categorical,
    )
    settings = {
        "objective": "binary" if classes == 2 else "multiclass",
        "num_class": 1 if classes == 2 else classes,
        "num_leaves": 127,
        "learning_rate": 0.15,
        "min_data_in_leaf": int(np.clip(len(rows) // 50, 1, 20)),
        "lambda_l2": 1,
        "max_bin": 63 if len(rows) > 10_000 else 255,
        "feature_pre_filter": False,
        "num_threads": 1,
        "force_col_wise": True,
        "seed": seed,
        "verbosity": -1,
    }
    return lightgbm.train(settings, table, 25)


def with_importances(plan: FastPlan, problem: Problem, seed: int) -> FastPlan:
    prices = problem.spec.prices
    if not plan.warm_start:
        return replace(plan, importances=(1.0,) * len(prices))
    by_column = fit_trees(problem, seed).feature_importance("gain")
    importances = np.bincount(prices.feature_of_column, by_column) + 1e-12
    return replace(plan, importances=tuple((importances / importances.sum()).tolist()))


def warm_start_odds(prices: PriceList, importances: Floats, price_power: float) -> Floats:
    """How likely each feature is to be bought next, before the planner has learned."""
    odds: Floats = (importances / ranking_prices(prices.costs, prices.largest, price_power)) ** 2
    return odds
