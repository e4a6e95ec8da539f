"""Batches for dueling heads: the replay's steps, mostly on fresh rows and with noise."""

from typing import NamedTuple

import torch
from torch import Tensor

from cwcf_ray.agents.kinds.fast import LEAST_PRICE
from cwcf_ray.training.device.precision import cast, precision_on
from cwcf_ray.training.device.table import DeviceTable
from cwcf_ray.training.experience.environments import TrainingTable
from cwcf_ray.training.paper.plan import PaperPlan
from cwcf_ray.training.paper.transitions import Transitions, TransitionTable


class NoisySteps(NamedTuple):
    """As in `Transitions`, and what to add to each of the row's numbers."""

    row: Tensor
    action: Tensor
    spent: Tensor
    masks: Tensor
    noise: Tensor


class DuelingBatch(NamedTuple):
    # The first axis of these has the state before and the state after.
    inputs: Tensor
    legal: Tensor
    prices: Tensor
    # What each purchase would really cost in the state after.
    next_paid: Tensor
    # A column: a feature to buy or, from the number of features on, an answer.
    actions: Tensor
    labels: Tensor
    weights: Tensor


class DuelingBatches:
    def __init__(
        self, rows: DeviceTable, transitions: TransitionTable, plan: PaperPlan, table: TrainingTable
    ) -> None:
        self._rows, self._transitions, self._plan = rows, transitions, plan
        self._continuous = torch.tensor(rows.encoding.continuous, device=rows.device)
        self._owners = torch.tensor(rows.encoding.feature_of_channel, device=rows.device)
        self._owners = self._owners[self._continuous]
        self._precision = precision_on(rows.device, plan.bfloat16)
        self._frequencies = rows.floats(plan.frequencies)[:, None]
        self._bit_values = 2 ** torch.arange(8, device=rows.device)
        # A step fits another row only if rows don't differ in what is on sale, or at what price.
        own_terms = table.unavailable, table.met, table.charges, table.forecasts
        self._fresh_share = plan.fresh_rows if all(part is None for part in own_terms) else 0
        self.width = transitions.layout.width + 2 * len(plan.frequencies) * len(self._continuous)

    def varied(self, drawn: Transitions, random: torch.Generator, update: int) -> NoisySteps:
        """The features that a policy bought for a row can give that row away, and so its label."""
        shape, device = drawn.row.shape, self._rows.device
        fresh = torch.randint(len(self._rows.labels), shape, generator=random, device=device)
        is_fresh = torch.rand(shape, generator=random, device=device) < self._fresh_share
        noise = torch.randn(*shape, len(self._continuous), generator=random, device=device)
        noise *= self._plan.noise_at(update)
        rows = torch.where(is_fresh, fresh, drawn.row)
        steps = NoisySteps(rows, drawn.action, drawn.spent, drawn.masks, noise)
        return self._on_random_masks(steps, random) if self._plan.is_pretraining(update) else steps

    def _on_random_masks(self, steps: NoisySteps, random: torch.Generator) -> NoisySteps:
        """Each step becomes an answer, given a random set of features, which is mostly small."""
        (*shape, _, size), device = steps.masks.shape, self._rows.device
        density = torch.rand(*shape, 1, 1, generator=random, device=device) ** 2
        bits = torch.rand(*shape, size, 8, generator=random, device=device) < density
        known = (bits * self._bit_values).sum(dim=-1).to(torch.uint8)
        return steps._replace(
            action=torch.full_like(steps.action, self._rows.features),
            masks=torch.stack([known, known, ~known, ~known], dim=-2),
        )

    def batch(self, steps: NoisySteps) -> DuelingBatch:
        rows = self._rows
        known, legal = rows.unpack(steps.masks).transpose(0, 1).split(2)
        encoded = rows.encoded.index_select(0, steps.row)
        encoded.index_add_(1, self._continuous, steps.noise)
        prices = torch.stack([rows.asking(steps.row, each) for each in known])
        angles = encoded.index_select(1, self._continuous)[:, None] * self._frequencies
        visible = known.flatten(0, 1).index_select(1, self._owners).view(2, len(encoded), 1, -1)
        # Rounded before they are masked and joined, which halves the bytes that are moved.
        encoded, known, visible, *waves = cast(
            self._precision, encoded, known, visible, angles.sin(), angles.cos()
        )
        blocks = self._transitions.blocks(encoded, known, legal, steps.spent)
        blocks += [(wave * visible).flatten(2) for wave in waves]
        return DuelingBatch(
            torch.cat(blocks, dim=-1),
            legal,
            prices.clamp(min=LEAST_PRICE),
            rows.charged(steps.row, prices[1]),
            steps.action,
            rows.labels[steps.row],
            rows.weights[steps.row],
        )
