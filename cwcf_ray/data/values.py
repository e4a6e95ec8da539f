"""One raw value to the number that a policy reads. Services use this, so it stays light."""

import math
from typing import Any

from cwcf_ray.data.schema import UNSEEN, Column
from cwcf_ray.errors import CwcfError


def convert(column: Column, raw: Any) -> float:
    if raw is None or raw != raw or raw == "":
        return math.nan
    if column.kind == "categorical":
        text = str(raw).strip()
        return float(column.categories.index(text)) if text in column.categories else UNSEEN
    try:
        return float(raw)
    except (TypeError, ValueError):
        raise CwcfError(f"Column {column.name!r} needs a number, not {raw!r}.") from None


def far_out(column: Column, values: Any) -> Any:
    """Whether converted numbers lie further outside the training range than that range is wide."""
    if column.low is None or column.high is None:
        return values > math.inf
    width = column.high - column.low
    return (values < column.low - width) | (values > column.high + width)
