"""The paper's batches: steps drawn evenly, each with its reward and the state after it."""

from typing import NamedTuple

import torch
from torch import Tensor

from cwcf_ray.agents.inputs import q_inputs
from cwcf_ray.training.device_table import DeviceTable
from cwcf_ray.training.mirror import Mirror


class Transitions(NamedTuple):
    row: Tensor
    action: Tensor
    reward: Tensor
    # Zero where an episode ends.
    discount: Tensor
    # For the state before and the state after: what was spent, and the packed masks.
    spent: Tensor
    known: Tensor
    legal: Tensor

    def chunks(self, size: int) -> list["Transitions"]:
        if size >= len(self.row):
            return [self]
        parts = (field.split(size, dim=min(1, field.ndim - 1)) for field in self)
        return [Transitions(*chunk) for chunk in zip(*parts, strict=True)]


class TransitionTable:
    """Records hold no values or rewards. These come from the rows on the device."""

    def __init__(self, table: DeviceTable, lam: float, discount: float) -> None:
        self._table, self._lam, self._discount = table, lam, discount
        self._loss = table.floats(table.spec.classification.loss)
        self.layout = q_inputs(table.encoding, table.spec)

    def draw(self, replay: Mirror, shape: tuple[int, int], random: torch.Generator) -> Transitions:
        """`shape` is updates x batch. An episode's last step is followed by itself."""
        table, places = self._table, replay.draw(shape, random)
        now = replay.take(places)
        buying = now.steps_left > 0
        following = replay.take((places + buying) % len(replay))
        predicted = (now.action - table.features).clamp_(min=0)
        mistake = self._loss[table.labels[now.row], predicted] * table.weights[now.row]
        return Transitions(
            now.row,
            now.action,
            -torch.where(buying, self._lam * (following.spent - now.spent), mistake),
            self._discount * buying,
            torch.stack([now.spent, following.spent], dim=1),
            torch.stack([now.known, following.known], dim=1),
            torch.stack([now.legal, following.legal], dim=1),
        )

    def inputs(self, batch: Transitions) -> Tensor:
        """The twin of those in `QAgent.values`, for the states before and after."""
        table = self._table
        known = table.unpack(batch.known)
        values = table.encoded.index_select(0, batch.row) * table.by_channel(known)
        blocks = {"values": values, "known": known}
        if "blocked" in self.layout.at:
            blocks["blocked"] = 1 - known - table.unpack(batch.legal)
            blocks["budget"] = table.budget_left(batch.spent)
        return torch.cat(self.layout.arrange(**blocks), dim=-1)

    def next_legal(self, batch: Transitions) -> Tensor:
        """Every prediction is always legal."""
        purchases = self._table.unpack(batch.legal[1])
        return torch.nn.functional.pad(purchases, (0, len(self._loss)), value=1)
