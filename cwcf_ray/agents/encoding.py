"""From raw values to the numbers that a network reads, called channels."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.settings.base import Frozen


class ColumnCode(Frozen):
    """How one column is encoded. The default passes it through, NaN included."""

    form: Literal["raw", "curve", "one-hot"] = "raw"
    # A curve is piecewise linear through these points, and flat beyond them.
    knots: tuple[float, ...] = ()
    levels: tuple[float, ...] = ()
    # The category codes that have a channel. Any other has none set.
    codes: tuple[int, ...] = ()
    # Whether a last channel says that the value is missing.
    flags_missing: bool = False

    @property
    def width(self) -> int:
        return (len(self.codes) if self.form == "one-hot" else 1) + self.flags_missing


class Encoding:
    def __init__(self, columns: Sequence[ColumnCode], prices: PriceList) -> None:
        self.columns = tuple(columns)
        widths = [column.width for column in columns]
        ends = np.cumsum(widths).tolist()
        self.width: int = ends[-1]
        self.channels = [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]
        self.feature_of_channel = np.repeat(prices.feature_of_column, widths)
        # The channels that hold a number, as opposed to a flag.
        self.continuous = np.array(
            [at.start for at, c in zip(self.channels, columns, strict=True) if len(c.knots) > 2],
            np.int64,
        )
        self._curves = [(np.array(column.knots), np.array(column.levels)) for column in columns]

    def encode(self, values: Floats) -> Floats:
        """Rows x columns to rows x channels."""
        encoded = np.empty((len(values), self.width), np.float32)
        # Blocks stay in cache while their columns are visited one by one.
        for start in range(0, len(values), 8192):
            block = slice(start, start + 8192)
            for column, channels in enumerate(self.channels):
                encoded[block, channels] = self.encode_column(column, values[block, column])
        return encoded

    def encode_column(self, column: int, values: Floats) -> Floats:
        """One column's float32 values to rows x its channels."""
        code = self.columns[column]
        if code.form == "raw":
            return values[:, None]
        missing = np.isnan(values)
        encoded = np.empty((len(values), code.width), np.float32)
        if code.form == "curve":
            encoded[:, 0] = np.interp(values, *self._curves[column])
            encoded[missing, 0] = 0
        else:
            encoded[:, : len(code.codes)] = values[:, None] == code.codes
        if code.flags_missing:
            encoded[:, -1] = missing
        return encoded
