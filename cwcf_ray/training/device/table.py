"""The training rows on the learner's device, where network inputs are built from records."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.forecasts import Precedence
from cwcf_ray.problem.prices import prices_after
from cwcf_ray.problem.problem import ProblemSpec


class DeviceTable:
    def __init__(
        self, spec: ProblemSpec, encoding: Encoding, encoded: Floats, rows: Rows, device: str
    ) -> None:
        self.spec, self.encoding = spec, encoding
        self.device = torch.device(device)
        self.features = len(spec.prices)
        self.encoded = torch.from_numpy(encoded).to(device)
        kind = torch.float32 if rows.labels.dtype.kind == "f" else torch.int64
        self.labels = torch.tensor(spec.task.models.encode(rows.labels), dtype=kind, device=device)
        self.weights = self.floats(np.ones(len(rows)) if rows.weights is None else rows.weights)
        prices = spec.prices
        self._budget = (spec.hard_budget or 0) / prices.largest
        self._costs = self.floats(prices.costs / prices.largest)
        self._discounted = self.floats(prices.discounted / prices.largest)
        self._membership = self.floats(prices.membership)
        self._is_paid = self.floats(~prices.free)
        self.required = torch.tensor(prices.prerequisites.required, device=device)
        self.direct = self.floats(prices.prerequisites.direct)
        self.earlier = self.floats(prices.prerequisites.earlier)
        self._follows_mate = self.floats(prices.follows_mate) > 0
        self._charges = self._forecasts = None
        if (charges := spec.by_feature(rows.charges)) is not None:
            self._charges = self.floats(charges / prices.largest)
        if prices.forecasts:
            self._forecasts = self.floats(prices.forecasts.of(rows.values) / prices.largest)
            self._precedence = Precedence(*map(self.floats, prices.forecasts.precedence))
        self._bits = self.floats(np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1))
        self._ones = self._bits.sum(dim=1)
        owners = encoding.feature_of_channel
        one_each = np.array_equal(owners, np.arange(self.features))
        self._owners = None if one_each else torch.tensor(owners, device=device)

    def floats(self, array: ArrayLike) -> Tensor:
        return torch.tensor(np.asarray(array), dtype=torch.float32, device=self.device)

    def unpack(self, packed: Tensor) -> Tensor:
        """Bytes to a 0 or 1 for each feature."""
        bits = self._bits.index_select(0, packed.int().flatten())
        return bits.view(*packed.shape[:-1], -1)[..., : self.features]

    def count(self, packed: Tensor) -> Tensor:
        """How many features these bytes name."""
        return self._ones.index_select(0, packed.int().flatten()).view(packed.shape).sum(dim=-1)

    def by_channel(self, known: Tensor) -> Tensor:
        if self._owners is None:
            return known
        return known.flatten(0, -2).index_select(1, self._owners).view(*known.shape[:-1], -1)

    def budget_left(self, spent: Tensor) -> Tensor:
        """The twin of `States.budget_left`."""
        return (1 - spent / self._budget if self._budget else torch.zeros_like(spent))[..., None]

    def prices_after(self, known: Tensor) -> Tensor:
        """In units of the largest price.

        Records don't tell given features from bought ones, so both count as bought here.
        """
        if not self._membership.numel():
            return self._costs.expand_as(known)
        bought = known * self._is_paid
        prices: Tensor = prices_after(
            bought, self._membership, self._costs, self._discounted, torch
        )
        return prices

    def locked(self, known: Tensor) -> Tensor:
        return (1 - known[..., self.required]) @ self.direct.T > 0

    def path_prices(self, asked: Tensor, known: Tensor) -> Tensor:
        """The twin of `PriceList.of_paths`."""
        if not len(self.required):
            return asked
        locked = self.locked(known)
        own = torch.where(self._follows_mate & locked, asked.minimum(self._discounted), asked)
        return own + locked * ((own * (1 - known))[..., self.required] @ self.earlier.T)

    def asking(self, rows: Tensor, known: Tensor) -> Tensor:
        """The twin of `States.asking`, in units of the largest price."""
        prices = self.prices_after(known)
        if self._forecasts is not None:
            prices = self._precedence.expected(self._forecasts[rows], known, prices, torch)
        return prices

    def charged(self, rows: Tensor, asked: Tensor) -> Tensor:
        """What each feature would really cost these rows."""
        if self._charges is None:
            return asked
        charges = self._charges[rows]
        return torch.where(charges.isnan(), asked, charges)
