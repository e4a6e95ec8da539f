"""The columns that hold what each purchase turned out to cost. They are never features."""

from collections.abc import Sequence

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.kinds import read_numeric
from cwcf_ray.data.cells.spellings import match_name
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.schema import Column

COST_COLUMN = "a cost column"


def read_charges(table: Table, wanted: Sequence[str]) -> Floats:
    """Rows x these columns. A charge is NaN where it is blank, or its column is absent."""
    charges = np.full((len(table), len(wanted)), np.nan)
    names = [match_name(name, table.names) for name in wanted]
    for at, name in enumerate(names):
        if name is None or not len(table):
            continue
        charges[:, at] = read_numeric(table, Column(name=name), " It is a cost column.")[1]
        if len(bad := np.flatnonzero(charges[:, at] < 0)):
            raise CwcfError(
                f"A charge can't be negative, but column {name!r} of {table.origin.name} has "
                f"{table.quote(name, bad)}. Leave it blank if it is not known."
            )
    if absent := [own for own, name in zip(wanted, names, strict=True) if name is None]:
        table.origin.note(
            f"There is no cost column {listed(absent)} in {table.origin.name}, so those purchases "
            "count at their expected charges."
        )
    return charges
