"""The training rows on the learner's device, where network inputs are built from records."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.core.arrays import Floats, Records
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import ProblemSpec


class Steps(NamedTuple):
    """Records, field by field."""

    row: Tensor
    spent: Tensor
    action: Tensor
    steps_left: Tensor
    explored: Tensor
    known: Tensor
    legal: Tensor

    def at(self, index: int | slice) -> "Steps":
        return Steps(*(field[index] for field in self))


class DeviceTable:
    def __init__(
        self, spec: ProblemSpec, encoding: Encoding, encoded: Floats, rows: Rows, device: str
    ) -> None:
        self.spec, self.encoding = spec, encoding
        self.device = torch.device(device)
        self.features = len(spec.prices)
        self.encoded = torch.from_numpy(encoded).to(device)
        self.labels = torch.tensor(rows.labels, dtype=torch.int64, device=device)
        self.weights = self.floats(np.ones(len(rows)) if rows.weights is None else rows.weights)
        prices = spec.prices
        self._budget = (spec.hard_budget or 0) / prices.largest
        self._costs = self.floats(prices.costs / prices.largest)
        self._discounted = self.floats(prices.discounted / prices.largest)
        self._membership = self.floats(prices.membership)
        self._payers = self.floats(prices.membership * ~prices.free[:, None])
        self._bits = self.floats(np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1))
        owners = encoding.feature_of_channel
        one_each = np.array_equal(owners, np.arange(self.features))
        self._owners = None if one_each else torch.tensor(owners, device=device)

    def floats(self, array: ArrayLike) -> Tensor:
        return torch.tensor(np.asarray(array), dtype=torch.float32, device=self.device)

    def send(self, records: Records) -> Steps:
        """Start a whole round's copy, so that no update waits for its batch."""
        steps = Steps(*(torch.from_numpy(np.array(records[name])) for name in Steps._fields))
        if self.device.type == "cuda":
            steps = Steps(*(field.pin_memory() for field in steps))
        steps = Steps(*(field.to(self.device, non_blocking=True) for field in steps))
        return steps._replace(row=steps.row.long(), action=steps.action.long())

    def unpack(self, packed: Tensor) -> Tensor:
        """Bytes to a 0 or 1 for each feature."""
        bits = self._bits.index_select(0, packed.flatten().int())
        return bits.view(len(packed), -1)[:, : self.features]

    def by_channel(self, known: Tensor) -> Tensor:
        return known if self._owners is None else known.index_select(1, self._owners)

    def budget_left(self, spent: Tensor) -> Tensor:
        """The twin of `States.budget_left`."""
        return (1 - spent / self._budget if self._budget else torch.zeros_like(spent))[:, None]

    def prices_after(self, known: Tensor) -> Tensor:
        """The twin of `PriceList.after`, in units of the largest price.

        Records don't tell given features from bought ones, so both count as bought here.
        """
        if not self._membership.numel():
            return self._costs.expand_as(known)
        fee_paid = known @ self._payers @ self._membership.T > 0
        return torch.where(fee_paid, self._discounted, self._costs)
