"""The paper's batches: steps drawn evenly, each with its reward and the state after it."""

from typing import NamedTuple

import torch
from torch import Tensor

from cwcf_ray.agents.predictors.inputs import q_inputs, state_blocks
from cwcf_ray.core.arrays import Floats
from cwcf_ray.training.device.double_dqn import Batch
from cwcf_ray.training.device.mirror import Mirror
from cwcf_ray.training.device.table import DeviceTable


class Transitions(NamedTuple):
    row: Tensor
    action: Tensor
    reward: Tensor
    # Zero where an episode ends.
    discount: Tensor
    # For the state before and the state after, on the second axis: what was spent, and the masks.
    spent: Tensor
    masks: Tensor


class TransitionTable:
    """Records hold no values or rewards. These come from the rows on the device."""

    def __init__(
        self, table: DeviceTable, weights: Floats | None, lam: float, discount: float
    ) -> None:
        self._table, self._lam, self._discount = table, lam, discount
        self._loss = table.floats(table.spec.task.loss)
        worst = table.spec.task.loss.max()
        self._lowest = -float((1 if weights is None else weights.max()) * worst)
        self.layout = q_inputs(table.encoding, table.spec)

    def draw(self, replay: Mirror, shape: tuple[int, int], random: torch.Generator) -> Transitions:
        """`shape` is updates x batch. An episode's last step is followed by itself."""
        table, places = self._table, replay.draw(shape, random)
        now = replay.take(places)
        buying = now.steps_left > 0
        following = replay.take((places + buying) % len(replay))
        predicted = (now.action - table.features).clamp_(min=0)
        mistake = self._loss[table.labels[now.row], predicted] * table.weights[now.row]
        reward = -torch.where(buying, self._lam * (following.spent - now.spent), mistake)
        return Transitions(
            now.row,
            now.action[..., None],
            reward[..., None],
            self._discount * buying[..., None],
            torch.stack([now.spent, following.spent], dim=2),
            torch.stack([now.known, following.known, now.legal, following.legal], dim=2),
        )

    def batch(self, drawn: Transitions) -> Batch:
        table = self._table
        known, legal = table.unpack(drawn.masks).transpose(0, 1).split(2)
        blocks = self.blocks(table.encoded.index_select(0, drawn.row), known, legal, drawn.spent)
        now, following = torch.cat(blocks, dim=-1).unbind()
        # Every prediction is always legal.
        next_legal = torch.constant_pad_nd(legal[1], (0, len(self._loss)), 1)
        return Batch(now, *drawn[1:4], following, next_legal, self._lowest)

    def blocks(self, encoded: Tensor, known: Tensor, legal: Tensor, spent: Tensor) -> list[Tensor]:
        """The twin of `QAgent.read`, for the state before and the state after."""
        values = encoded * self._table.by_channel(known)
        blocks = {"values": values, "known": known}
        if "blocked" in self.layout.at:
            blocks = state_blocks(values, known, legal, self._table.budget_left(spent.T))
        return self.layout.arrange(**blocks)
