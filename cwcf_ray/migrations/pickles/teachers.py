"""Pickles of a `TorchTeacher`."""

from typing import Any


def upgrade_teacher(state: dict[str, Any]) -> dict[str, Any]:
    """The first release ran teachers only in torch, so they had no say about tracing."""
    return {"onnx": True, **state}
