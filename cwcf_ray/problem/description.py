"""How a problem was read, as plain values for a person or a script."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from cwcf_ray.core.text import in_words, joined, shorten
from cwcf_ray.data.dataset import PART_NAMES
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.prices import Feature
from cwcf_ray.problem.problem import Problem
from cwcf_ray.problem.records.completion import unrecorded


def describe(problem: Problem) -> dict[str, Any]:
    """`features` has an entry for each column. Those of a bundle all show the bundle's price."""
    data, spec = problem.data, problem.spec
    parts = (data.train, data.validation, data.test)
    missing = sum(np.isnan(rows.values).sum(axis=0) for rows in parts)
    unordered = sum(unrecorded(spec, rows).sum(axis=0) for rows in parts)
    gappy = [spec.prices.names[at] for at in np.flatnonzero(unordered)]
    features = []
    for at, column in enumerate(data.schema.columns):
        owner = spec.prices.feature_of_column[at]
        feature = spec.prices.features[owner]
        coded = sum(
            int((rows.as_recorded().values[:, at] == np.float32(code)).sum())
            for code in column.result_codes
            for rows in parts
        )
        features.append(
            {
                "name": column.name,
                "kind": column.kind,
                "missing": int(np.take(missing, at)) + coded,
                "cost": feature.cost,
                "group": feature.group,
                "discounted_cost": feature.discounted_cost,
                "latency": feature.latency,
                "cost_column": feature.cost_column,
                "requires": list(feature.requires),
                "bundle": None if feature.name == column.name else feature.name,
                "missing_is_unavailable": column.missing_is_unavailable,
                "blank_means": _reading(column, feature),
                "not_ordered": int(np.take(unordered, owner)),
                "categories": list(column.categories),
                "low": _shortest(column.low, column.offset),
                "high": _shortest(column.high, column.offset),
                "unit": _unit(column),
            }
        )
    return {
        "version": 1,
        "rows": sum(map(len, parts)),
        "splits": dict(zip(PART_NAMES, map(len, parts), strict=True)),
        "split_by": data.split_by,
        "label": data.schema.label,
        "task": spec.task.name,
        **{"classes": {}, "number": None, "answers": None, "loss": None},
        **spec.task.describe(data.train.labels, np.concatenate([rows.labels for rows in parts])),
        "features": features,
        "left_out": data.left_out,
        "loss_unit": spec.task.unit,
        "hard_budget": spec.hard_budget,
        "assumption": assumption(gappy) if gappy else None,
        "warnings": list(data.warnings),
    }


def assumption(names: Sequence[str]) -> str:
    """What the user must know once the blanks of these features are filled."""
    short = [shorten(name) for name in names]
    return (
        f"A blank in {in_words(short) if len(short) <= 5 else joined(short, 4)} was read as “not "
        "ordered”. So figures are estimates for a policy as it will run live, and assume that "
        "orders depended only on what was recorded."
    )


def _reading(column: Column, feature: Feature) -> str:
    if column.missing_is_unavailable:
        return "unavailable"
    if feature.unrecorded is not None:
        return "not ordered"
    return "value" if feature.is_free else "result"


def _unit(column: Column) -> str | None:
    if column.quantity == "period":
        return f"periods ({column.unit}) since 1970"
    if column.quantity == "duration":
        return "seconds"
    return column.unit or ("days since 1970" if column.date_format else None)


def _shortest(value: float | None, offset: float) -> float | None:
    """0.1 for the float32 that stands for it."""
    return None if value is None else float(Decimal(str(np.float32(value))) + Decimal(repr(offset)))
