"""A column as subgroups of rows, such as hospitals or ranges of age, to report on one by one."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells import kinds
from cwcf_ray.data.cells.conversion import distinct_texts
from cwcf_ray.data.cells.table import Origin, Table
from cwcf_ray.data.dataset import Subgroups
from cwcf_ray.data.schema import Column, Schema

BLANK, OTHERS = "(blank)", "(all others)"
_MOST = 30


def read_subgroups(name: str, pieces: Sequence[pa.Array], schema: Schema) -> Subgroups:
    """From the column's cells as text. Too many values become ranges, or the largest are kept."""
    cells = pa.chunked_array(pieces, pa.string())
    codes, texts = distinct_texts(cells)
    if (numbers := _numbers(name, cells, schema)) is not None:
        present = ~np.isnan(numbers)
        if len(np.unique(numbers[present])) > _MOST:
            codes = np.where(present, _quarters(numbers[present], numbers), 4)
            texts = [_span(numbers[codes == quarter]) for quarter in range(4)] + [""]
        else:
            codes, texts = np.where(present, codes, len(texts)), [*texts, ""]
    used, first, counts = np.unique(codes, return_index=True, return_counts=True)
    order = np.arange(len(used)) if numbers is None else np.argsort(numbers[first])
    largest = np.argsort(-counts, kind="stable")[: _MOST - 1] if len(used) > _MOST + 1 else order
    kept = sorted(used[order[np.isin(order, largest)]].tolist(), key=lambda code: not texts[code])
    position = np.full(len(texts), len(kept))
    position[kept] = np.arange(len(kept))
    names = [texts[code] or BLANK for code in kept] + [OTHERS] * (len(kept) < len(used))
    return Subgroups(name, tuple(names), position[codes])


def _numbers(name: str, cells: pa.ChunkedArray, schema: Schema) -> Floats | None:
    """None unless the column holds numbers."""
    own = next((column for column in schema.columns if column.name == name), Column(name=name))
    column = Column(name=name, missing_codes=own.missing_codes, stray_text=own.stray_text)
    table = Table(Origin(name), pa.table({name: cells}), np.arange(len(cells)))
    if own.kind == "numeric" and kinds.detect_kind(table, column, None) == "numeric":
        with suppress(CwcfError):
            return kinds.read_numeric(table, column)[1]
    return None


def _quarters(present: Floats, numbers: Floats) -> Ints:
    return np.searchsorted(np.quantile(present, [0.25, 0.5, 0.75], method="lower"), numbers)


def _span(numbers: Floats) -> str:
    ends = (numbers.min(), numbers.max()) if len(numbers) else ()
    return " to ".join(dict.fromkeys(f"{end:.10g}" for end in ends))
