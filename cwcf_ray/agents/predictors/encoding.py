"""From raw values to the numbers that a network reads, called channels."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, category_rows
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
    # After those, channels that score the category: a row for each code, missing, and unseen.
    scores: tuple[tuple[float, ...], ...] = ()
    # Whether a last channel says that the value is missing.
    flags_missing: bool = False

    @property
    def width(self) -> int:
        own = len(self.codes) if self.form == "one-hot" else 1
        return own + (len(self.scores[0]) if self.scores else 0) + self.flags_missing


class Encoding:
    def __init__(self, columns: Sequence[ColumnCode], prices: PriceList) -> None:
        self.columns = tuple(columns)
        widths = [column.width for column in columns]
        ends = np.cumsum(widths).tolist()
        self.width: int = ends[-1]
        self.features = len(prices)
        self.channels = [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]
        self.feature_of_channel = np.repeat(prices.feature_of_column, widths)
        # The channels that hold a number, as opposed to a flag.
        self.continuous = np.array(
            [at.start for at, c in zip(self.channels, columns, strict=True) if len(c.knots) > 2],
            np.int64,
        )
        self._curves = [(np.array(column.knots), np.array(column.levels)) for column in columns]
        self._scores = [np.array(column.scores, np.float32) for column in columns]

    @classmethod
    def raw(cls, prices: PriceList) -> Self:
        """Each column is one channel, as it is."""
        return cls([ColumnCode()] * len(prices.feature_of_column), prices)

    def score_channels(self, column: int) -> slice:
        code, channels = self.columns[column], self.channels[column]
        return slice(channels.start + len(code.codes), channels.stop - code.flags_missing)

    def masked(self, encoded: Floats, known: Bools) -> Floats:
        """Zero in the channels of each feature that is not known."""
        return encoded * known.take(self.feature_of_channel, axis=1)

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
        if code.scores:
            scores = self._scores[column][category_rows(values)]
            encoded[:, len(code.codes) : code.width - code.flags_missing] = scores
        if code.flags_missing:
            encoded[:, -1] = missing
        return encoded

    def encode_value(self, column: int, value: float) -> Floats | float:
        """`encode_column` for one value. A plain number is quicker without numpy."""
        code, value = self.columns[column], float(np.float32(value))
        if code.form != "curve" or code.flags_missing or math.isnan(value):
            return self.encode_column(column, np.array([value], np.float32))
        knots, levels = code.knots, code.levels
        at = max(bisect_right(knots, value) - 1, 0)
        if not knots[0] < value < knots[-1]:
            return levels[at]
        slope = (levels[at + 1] - levels[at]) / (knots[at + 1] - knots[at])
        return levels[at] + slope * (value - knots[at])
