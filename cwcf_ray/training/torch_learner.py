"""What both recipes' learners share: batches drawn on the device, and a step of fixed shapes."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.training.device.capture import Captured, tf32_products
from cwcf_ray.training.device.mirror import Mirror
from cwcf_ray.training.learner import Learner
from cwcf_ray.training.metrics import Metrics


class TorchLearner(Learner):
    def __init__(
        self, losses: tuple[str, ...], seed: int, device: str, *, tf32: bool, cuda_graph: bool
    ) -> None:
        self.random = torch.Generator(device).manual_seed(seed)
        self._names = losses
        # Each step adds its losses here.
        self.losses = torch.zeros(len(losses), device=device)
        self._tf32 = tf32 and self.losses.is_cuda
        self._step: Callable[..., None] = self.step
        if cuda_graph and self.losses.is_cuda:
            self._step = Captured(self.step, self.losses.device)

    @abstractmethod
    def batches(self, replay: Mirror, updates: int) -> Iterable[tuple[Any, ...]]:
        """The arguments of `step` for each update. Chance and schedules belong here."""

    @abstractmethod
    def step(self, *batch: Any) -> None:
        """One update, in place. It reads no tensor's value, and no Python value that changes."""

    def after_step(self) -> None:
        """Work that is due only after some updates."""

    def train(self, replay: Mirror, updates: int) -> Metrics:
        self.losses.zero_()
        with tf32_products(self._tf32):
            for batch in self.batches(replay, updates):
                self._step(*batch)
                self.update += 1
                self.after_step()
        return self._read_losses(updates)

    def _read_losses(self, updates: int) -> Metrics:
        """This waits for the device, which no update does."""
        totals = self.losses.tolist()
        if not all(map(math.isfinite, totals)):
            raise CwcfError(
                f"Training diverged by update {self.update}. Try a lower learning rate."
            )
        return {f"loss/{n}": total / updates for n, total in zip(self._names, totals, strict=True)}

    def state(self) -> dict[str, Any]:
        return super().state() | {"random": self.random.get_state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if "random" in state:
            self.random.set_state(state["random"])


def by_update(*blocks: Any) -> Iterator[tuple[Any, ...]]:
    """Named tuples of tensors whose first axis counts updates, as a tuple of them for each."""
    each = (map(block._make, zip(*map(torch.unbind, block), strict=True)) for block in blocks)
    return zip(*each, strict=True)
