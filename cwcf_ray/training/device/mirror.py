"""The learner's copy of the replay, on its device. Only new records cross, and it draws there."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from cwcf_ray.core.arrays import Records
from cwcf_ray.training.experience.records import as_bytes, record_type, write_to_ring


class Steps(NamedTuple):
    """Records, field by field."""

    row: Tensor
    spent: Tensor
    action: Tensor
    steps_left: Tensor
    explored: Tensor
    known: Tensor
    legal: Tensor


def sent(values: Any, device: torch.device) -> Tensor:
    """A copy on the device, made without waiting for the work that is queued there."""
    tensor = torch.tensor(values)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class Mirror:
    """A ring like the replay's. A record's successor is at the next place, which may wrap round."""

    def __init__(self, capacity: int, features: int, device: str) -> None:
        self.device = torch.device(device)
        self._record = record_type(features)
        # As bytes, so that one copy adds records and one gather takes them.
        self._ring = torch.empty(capacity, self._record.itemsize, dtype=torch.uint8, device=device)
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self._ring))

    def add(self, records: Records) -> None:
        records = records[-len(self._ring) :]
        write_to_ring(self._ring, sent(as_bytes(records), self.device), self._added)
        self._added += len(records)

    def draw(self, shape: tuple[int, ...], random: torch.Generator) -> Tensor:
        """Places, drawn evenly."""
        return torch.randint(len(self), shape, generator=random, device=self.device)

    def take(self, places: Tensor) -> Steps:
        content = self._gather(places)
        return Steps(*(self._decode(content, name) for name in Steps._fields))

    def field(self, name: str, places: Tensor | None = None) -> Tensor:
        """One field at these places, or at all."""
        return self._decode(
            self._ring[: len(self)] if places is None else self._gather(places), name
        )

    def _gather(self, places: Tensor) -> Tensor:
        return self._ring.index_select(0, places.flatten()).view(*places.shape, -1)

    def _decode(self, content: Tensor, name: str) -> Tensor:
        kind, start = self._record.fields[name][:2]  # type: ignore[index]
        part = content[..., start : start + kind.itemsize]
        if kind.shape:
            return part
        numbers = part.clone(memory_format=torch.contiguous_format).view(getattr(torch, kind.name))
        return numbers[..., 0].long() if name in ("row", "action") else numbers[..., 0]
