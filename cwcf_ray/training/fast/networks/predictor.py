"""What is the label? An ensemble of networks on masked values."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cwcf_ray.agents.predictors.inputs import predictor_inputs
from cwcf_ray.agents.predictors.perceptron import Layers
from cwcf_ray.agents.predictors.predictor import NetworkPredictor, Predictor
from cwcf_ray.core.arrays import Floats
from cwcf_ray.tasks.losses import Supervision
from cwcf_ray.training.device.mirror import sent
from cwcf_ray.training.device.networks import Ensemble, TargetUpdate, frozen_copy
from cwcf_ray.training.device.optimisers import Rates
from cwcf_ray.training.device.precision import precision_on
from cwcf_ray.training.device.soap import Soap
from cwcf_ray.training.device.table import DeviceTable
from cwcf_ray.training.fast.plan import FastPlan
from cwcf_ray.training.fast.preparation.analysis import Shortlisted
from cwcf_ray.training.fast.preparation.columns import best_cuts
from cwcf_ray.training.fast.preparation.pool import Pool


def noise_grades(importances: Floats) -> Floats:
    """By how much to multiply each feature's noise, given its importance.

    Fine detail in a weak feature serves mostly to learn rows by heart, so it is blurred more.
    """
    typical = np.exp(np.average(np.log(importances), weights=importances))
    grades: Floats = np.clip((0.8 * typical / importances) ** 2, 1, 15)
    return grades


class PredictorBatch(NamedTuple):
    inputs: Tensor
    wanted: Tensor
    target_rate: Tensor


class TorchPredictor:
    """The torch twin of `NetworkPredictor`. All its members see one batch, less their own folds."""

    def __init__(
        self, plan: FastPlan, table: DeviceTable, pool: Pool, short: Shortlisted, seed: int
    ) -> None:
        self._plan, self._table, encoding, device = plan, table, table.encoding, table.device
        self._cuts = best_cuts(encoding, pool.encoded, short.thresholds, plan.cuts, plan.cut_size)
        self._device_cuts = [torch.tensor(part, device=device) for part in self._cuts]
        self.layout = predictor_inputs(encoding, len(plan.frequencies), len(self._cuts.channels))
        self._continuous = torch.tensor(encoding.continuous, device=device)
        importances = short.importances
        grades = noise_grades(importances) if plan.graded_noise else np.ones(len(importances))
        owners = encoding.feature_of_channel[encoding.continuous]
        self._noise = table.floats(plan.noise * grades[owners])
        self._frequencies = table.floats(plan.frequencies)[:, None]

        truth = table.labels, table.weights, table.floats(pool.targets)
        supervision = Supervision(*truth, plan.label_rewards, plan.all_targets)
        self.losses = table.spec.task.training_losses(supervision)
        self._chances = torch.tensor(np.cumsum(pool.chances), device=device)
        self._learns_from = table.floats(pool.folds[:, None] != np.arange(plan.members))
        self._training_rows = pool.played.stop

        sizes = [self.layout.width, *[plan.width] * plan.layers, table.spec.task.outputs]
        precision = precision_on(device, plan.bfloat16)
        self.online = Ensemble(sizes, seed, device, plan.members, precision)
        # A running average of the online network, which the planner and the policy use.
        self.target = frozen_copy(self.online)
        self._follow = TargetUpdate(self.target, self.online)
        # The same, as it was before it learned from any held-out row.
        self.held_out = frozen_copy(self.online) if plan.refit else self.target
        self.optimiser = Soap(
            self.online.parameters(), plan.weight_decay, plan.optimiser == "soap", precision
        )

    def in_numpy(self, layers: Layers) -> Predictor:
        frequencies = np.array(self._plan.frequencies)
        return NetworkPredictor(self._table.encoding, layers, frequencies, self._cuts)

    def inputs(self, rows: Tensor, known: Tensor, random: torch.Generator | None = None) -> Tensor:
        """They get noise if `random` is given, but only after the cuts are taken."""
        # torch picks columns several times faster from a matrix than from more axes.
        encoded, known = self._table.encoded.index_select(0, rows.flatten()), known.flatten(0, -2)
        visible, blocks = self._table.by_channel(known), {"known": known}
        if "cuts" in self.layout.at:
            channels, thresholds, below, rise = self._device_cuts
            past = encoded.index_select(1, channels).gt_(thresholds)
            blocks["cuts"] = below.addcmul(rise, past) * visible.index_select(1, channels)
        if random and self._plan.noise:
            shape = (len(encoded), len(self._continuous))
            noise = torch.randn(shape, generator=random, device=encoded.device)
            encoded.index_add_(1, self._continuous, noise.mul_(self._noise))
        blocks["values"] = encoded * visible
        if self._plan.frequencies:
            angles = blocks["values"].index_select(1, self._continuous)[:, None] * self._frequencies
            cosines = angles.cos() * visible.index_select(1, self._continuous)[:, None]
            blocks |= {"sines": angles.sin().flatten(1), "cosines": cosines.flatten(1)}
        return torch.cat(self.layout.arrange(**blocks), dim=1).view(*rows.shape, -1)

    def batches(
        self, played: Tensor, known: Tensor, first: int, random: torch.Generator
    ) -> PredictorBatch:
        """For the updates from `first` on, given the rows and packed masks of played states."""
        plan, table = self._plan, self._table
        refitting = plan.is_refitting(first)
        shape = (2, *played.shape)
        draws = torch.rand(shape, generator=random, dtype=torch.float64, device=table.device)
        total = self._chances[-1 if refitting or plan.members > 1 else self._training_rows - 1]
        # A mask that the policy chose for a row can be a fingerprint, by which the predictor
        # learns that row by heart. On a fresh row, it says nothing.
        fresh = torch.searchsorted(self._chances, draws[0] * total)
        rows = torch.where(draws[1] < plan.own_rows, played, fresh)
        learners = self._learns_from[rows].clamp(min=float(refitting))
        shares = learners / learners.sum(dim=(1, 2), keepdim=True).clamp(min=1)
        weights = table.weights[rows, None] * shares
        updates = range(first, first + len(rows))
        return PredictorBatch(
            self.inputs(rows, table.unpack(known), random),
            self.losses.wanted(rows, weights.mT),
            sent([max(plan.target_rate, 3 / (update + 3)) for update in updates], table.device),
        )

    def learn(self, batch: PredictorBatch, rates: Rates) -> Tensor:
        logits = self.online(batch.inputs)
        loss = self.losses.loss(logits, batch.wanted)
        self.optimiser.step(torch.autograd.grad(loss, self.optimiser.parameters), rates)
        self._follow(batch.target_rate)
        return loss.detach()
