"""How a problem was read, as plain values for a person or a script."""

from decimal import Decimal
from typing import Any

import numpy as np

from cwcf_ray.data.dataset import PART_NAMES
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.problem import Problem


def describe(problem: Problem) -> dict[str, Any]:
    """`features` has an entry for each column. Those of a bundle all show the bundle's price."""
    data, spec = problem.data, problem.spec
    parts = (data.train, data.validation, data.test)
    missing = sum(np.isnan(rows.values).sum(axis=0) for rows in parts)
    features = []
    for at, column in enumerate(data.schema.columns):
        feature = spec.prices.features[spec.prices.feature_of_column[at]]
        features.append(
            {
                "name": column.name,
                "kind": column.kind,
                "missing": int(np.take(missing, at)),
                "cost": feature.cost,
                "group": feature.group,
                "discounted_cost": feature.discounted_cost,
                "latency": feature.latency,
                "bundle": None if feature.name == column.name else feature.name,
                "missing_is_unavailable": column.missing_is_unavailable,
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
        **{"classes": {}, "number": None, "loss": None},
        **spec.task.describe(data.train.labels, np.concatenate([rows.labels for rows in parts])),
        "features": features,
        "left_out": data.left_out,
        "loss_unit": spec.task.unit,
        "hard_budget": spec.hard_budget,
        "warnings": list(data.warnings),
    }


def _unit(column: Column) -> str | None:
    if column.quantity == "period":
        return f"periods ({column.unit}) since 1970"
    if column.quantity == "duration":
        return "seconds"
    return column.unit or ("days since 1970" if column.date_format else None)


def _shortest(value: float | None, offset: float) -> float | None:
    """0.1 for the float32 that stands for it."""
    return None if value is None else float(Decimal(str(np.float32(value))) + Decimal(repr(offset)))
