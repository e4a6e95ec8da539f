"""What is the class? A network on masked values, trained by cross-entropy."""

import numpy as np
import torch
from torch import Tensor

from cwcf_ray.agents.inputs import predictor_inputs
from cwcf_ray.agents.predictor import NetworkPredictor, Predictor
from cwcf_ray.core.arrays import Floats
from cwcf_ray.training.device_table import DeviceTable
from cwcf_ray.training.fast.plan import FastPlan
from cwcf_ray.training.fast.soap import Soap
from cwcf_ray.training.networks import Perceptron


def noise_grades(importances: Floats) -> Floats:
    """By how much to multiply each feature's noise, given its importance.

    Fine detail in a weak feature serves mostly to learn rows by heart, so it is blurred more.
    """
    typical = np.exp(np.average(np.log(importances), weights=importances))
    grades: Floats = np.clip((0.8 * typical / importances) ** 2, 1, 15)
    return grades


class Classifier:
    """The torch twin of `NetworkPredictor`."""

    def __init__(self, plan: FastPlan, table: DeviceTable, importances: Floats, seed: int) -> None:
        self._plan, self._table, encoding = plan, table, table.encoding
        self.layout = predictor_inputs(encoding, len(plan.frequencies))
        self._continuous = torch.tensor(encoding.continuous, device=table.device)
        grades = noise_grades(importances) if plan.graded_noise else np.ones(len(importances))
        owners = encoding.feature_of_channel[encoding.continuous]
        self._noise = table.floats(plan.noise * grades[owners])
        self._frequencies = table.floats(plan.frequencies)[:, None]
        sizes = [self.layout.width, *[plan.width] * plan.layers, table.spec.target.outputs]
        self.online = Perceptron(sizes, seed, table.device)
        # A running average of the online network, which the planner and the policy use.
        self.target = self.online.frozen_copy()
        self.optimiser = Soap(self.online.parameters(), plan.weight_decay, plan.optimiser == "soap")

    def predictor(self) -> Predictor:
        frequencies = np.array(self._plan.frequencies)
        return NetworkPredictor(self._table.encoding, self.target.layers(), frequencies)

    def inputs(
        self, encoded: Tensor, known: Tensor, random: torch.Generator | None = None
    ) -> Tensor:
        """They get noise if `random` is given."""
        if random and self._plan.noise:
            shape = (len(encoded), len(self._continuous))
            noise = torch.randn(shape, generator=random, device=encoded.device)
            encoded = encoded.index_add(1, self._continuous, noise * self._noise)
        visible = self._table.by_channel(known)
        blocks = {"values": encoded * visible, "known": known}
        if self._plan.frequencies:
            angles = blocks["values"].index_select(1, self._continuous)[:, None] * self._frequencies
            cosines = angles.cos() * visible.index_select(1, self._continuous)[:, None]
            blocks |= {"sines": angles.sin().flatten(1), "cosines": cosines.flatten(1)}
        return torch.cat(self.layout.arrange(**blocks), dim=1)

    def learn(self, rows: Tensor, known: Tensor, update: int, random: torch.Generator) -> Tensor:
        table = self._table
        logits = self.online(self.inputs(table.encoded.index_select(0, rows), known, random))
        losses = torch.nn.functional.cross_entropy(logits, table.labels[rows], reduction="none")
        loss = (losses * table.weights[rows]).mean()
        self.optimiser.step(loss, self._plan.learning_rate * self._plan.rate_factor(update))
        self.target.follow(self.online, max(self._plan.target_rate, 3 / (update + 3)))
        return loss.detach()
