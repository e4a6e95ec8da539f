"""What each feature's blank means: not ordered, a result, or not to be had."""

from dataclasses import replace

import numpy as np

from cwcf_ray.core.arrays import Bools
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec


def read_blanks(problem: Problem, unavailable: Bools, results: Bools) -> Problem:
    """The blanks of any other feature mean that nobody ordered it. The rows are as recorded.

    A log says of each blank whether it was ordered, so a feature may have both kinds.
    """
    parts = {name: rows.as_recorded() for name, rows in problem.data.parts.items()}
    spec, prices = problem.spec, problem.spec.prices
    values, shares = parts["train"].values, np.zeros(len(prices))
    if np.isnan(values.min(initial=0)):
        shares = spec.blank(values, ~unavailable).mean(axis=0)
    # A policy can learn what a blank result means only if it saw one.
    learned = results & (shares > 0) & ~prices.free
    other = unavailable | results
    if (empty := parts["train"].empty) is not None:
        answered = came_back_empty(spec, empty)
        learned |= answered.any(axis=0) & ~unavailable & ~prices.free
        shares, other = (spec.blank(values, ~results) & ~answered).mean(axis=0), results
    marks = [
        {"missing_is_unavailable": bool(unavailable[at]), "blank_is_result": bool(learned[at])}
        for at in prices.feature_of_column
    ]
    columns = (c.model_copy(update=m) for c, m in zip(spec.schema.columns, marks, strict=True))
    schema = spec.schema.model_copy(update={"columns": tuple(columns)})
    features = [
        feature.model_copy(
            update={
                "unrecorded": None if is_other else share,
                "unexplored": feature.unexplored if feature.is_useless else (),
            }
        )
        for feature, share, is_other in zip(prices.features, shares.tolist(), other, strict=True)
    ]
    spec = replace(spec, schema=schema, prices=PriceList(features))
    return Problem(replace(problem.data, schema=schema, **parts), spec)  # type: ignore[arg-type]


def came_back_empty(spec: ProblemSpec, empty: Bools) -> Bools:
    """Rows x features, from `Rows.empty`."""
    return empty[:, [feature.columns[0] for feature in spec.prices.features]]


def with_blanks_as_results(problem: Problem) -> Problem:
    """As `--blank-is-result all` reads the same rows."""
    unavailable = problem.spec.of_features("missing_is_unavailable")
    return read_blanks(problem, unavailable, np.ones_like(unavailable))
