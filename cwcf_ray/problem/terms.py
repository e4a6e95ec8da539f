"""What cases bring with them when they are decided: their own prices, stakes and hard budgets."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints

# A weight of 0 would make a λ infinite.
_LEAST_STAKES = 1e-12


class Terms(NamedTuple):
    """Each array has an entry for each row, which is NaN where the row has none of its own."""

    # Rows x features: the price before any group discount.
    prices: Floats
    # How much the row's mistake counts, in the unit of training's weights.
    weights: Floats
    hard_budgets: Floats
    # What the policy was made for: its training rows' mean weight, and its λ if that is known.
    usual_weight: float = 1.0
    lam: float | None = None

    @property
    def is_usual(self) -> bool:
        """Whether every row has the list's prices and the usual weight. Budgets may differ."""
        return bool(np.isnan(self.weights).all() and np.isnan(self.prices).all())

    @property
    def stakes(self) -> Floats:
        """Each row's weight against the usual one."""
        stakes: Floats = np.nan_to_num(self.weights / self.usual_weight, nan=1.0)
        return stakes.clip(_LEAST_STAKES, 1 / _LEAST_STAKES)

    def take(self, rows: Ints | Bools | slice) -> Self:
        own = self.prices[rows], self.weights[rows], self.hard_budgets[rows]
        return type(self)(*own, self.usual_weight, self.lam)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        prices, weights, budgets = map(np.concatenate, list(zip(*parts, strict=True))[:3])
        return parts[0]._replace(prices=prices, weights=weights, hard_budgets=budgets)
