"""A learner's state as bytes."""

import io
from typing import Any

import torch

from cwcf_ray.core.errors import CwcfError

_VERSION = 1


def dump(state: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save({"version": _VERSION, **state}, buffer)
    return buffer.getvalue()


def load(checkpoint: bytes) -> dict[str, Any]:
    # `weights_only` admits tensors and plain values alone, so loading can't run code.
    state: dict[str, Any] = torch.load(io.BytesIO(checkpoint), "cpu", weights_only=True)
    if state["version"] > _VERSION:
        raise CwcfError("This checkpoint was written by a newer cwcf-ray. Upgrade to resume it.")
    return state
