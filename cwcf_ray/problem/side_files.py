"""What the price file and the mistakes file share: small tables of amounts."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.decimals import decimal_mark
from cwcf_ray.data.cells.kinds import read_numeric
from cwcf_ray.data.cells.spellings import written
from cwcf_ray.data.cells.table import Table, join
from cwcf_ray.data.io.reading import read_pieces
from cwcf_ray.data.schema import Column
from cwcf_ray.settings.problem import FileSettings


def read_side_file(
    path: str, expected: Collection[str], settings: FileSettings, header: bool | None = None
) -> Table:
    """The layout is always detected. Text that isn't Unicode follows any --encoding."""
    return join(read_pieces(path, FileSettings(header=header), expected, settings.encoding))


def amounts(table: Table, name: str, settings: FileSettings) -> list[float | None]:
    """A column's numbers, and None where blank. The data's decimal mark settles an ambiguity."""
    if settings.decimal and table.column(name).type == "string":
        try:
            decimal_mark(table, name)
        except CwcfError:
            table = replace(table, origin=replace(table.origin, decimal=settings.decimal))
    numbers = read_numeric(table, Column(name=name), advice="")[1]
    return [None if np.isnan(number) else float(number) for number in numbers]


def texts(table: Table, name: str) -> list[str]:
    cells = table.column(name).to_pylist()
    return ["" if cell is None or cell != cell else written(cell) for cell in cells]


def amount(value: Any, what: str) -> float:
    """A price or a cost, checked."""
    if value is None:
        raise CwcfError(f"{what} is blank. Write 0 if there is none.")
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise CwcfError(f"{what} is {value!r}, but must be a finite number, and not negative.")
    return number
