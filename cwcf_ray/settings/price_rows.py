"""Prices in a data frame or a Series, as plain rows that a run's settings can store."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, TypeAlias

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed

PriceRows: TypeAlias = list[dict[str, Any]]
# Starts the heading of each level of a pandas index. Only the reader knows if it names features.
INDEX = "index:"


def price_rows(prices: Any) -> PriceRows | None:
    """A price file's rows, with None in blank cells. None unless `prices` is a table."""
    if (columns := _columns(prices)) is None:
        return None
    names = [str(name) for name, _ in columns]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise CwcfError(f"Several columns of the price table are named {listed(repeated)}.")
    rows = zip(*(cells for _, cells in columns), strict=True)
    return [dict(zip(names, map(_plain, row), strict=True)) for row in rows]


def _columns(prices: Any) -> list[tuple[Any, Any]] | None:
    if not hasattr(prices, "iloc"):
        if hasattr(prices, "column_names"):
            return list(prices.to_pydict().items())
        is_polars = hasattr(prices, "to_dicts")
        return [(name, prices[name]) for name in prices.columns] if is_polars else None
    index = prices.index
    levels = [
        (f"{INDEX}{name or ''}", _cells(index.get_level_values(at)))
        for at, name in enumerate(index.names)
    ]
    if prices.ndim == 1:
        # One that holds a mapping for each feature is read as a mapping.
        is_nested = any(isinstance(price, Mapping) for price in prices)
        return None if is_nested else [("feature", _cells(index)), ("cost", _cells(prices))]
    is_numbered = index.names == [None] and type(index).__name__ == "RangeIndex"
    return [*([] if is_numbered else levels), *((n, _cells(own)) for n, own in prices.items())]


def _cells(column: Any) -> list[Any]:
    # By way of text, a float32's 0.1 stays 0.1.
    cells = column.to_numpy().astype(str).astype(float) if column.dtype == "float32" else column
    return [None if blank else cell for cell, blank in zip(cells, column.isna(), strict=True)]


def _plain(cell: Any) -> Any:
    if cell is None or isinstance(cell, bool):
        return cell
    if isinstance(cell, numbers.Integral):
        return int(cell)
    if isinstance(cell, numbers.Real):
        # JSON has no infinity, which the reader refuses in its own words.
        return None if math.isnan(cell) else float(cell) if math.isfinite(cell) else str(cell)
    if isinstance(cell, str) or not hasattr(cell, "__len__"):
        return str(cell)
    return ";".join(sorted(map(str, cell)) if isinstance(cell, set) else map(str, cell))
