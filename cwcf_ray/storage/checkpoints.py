"""A trial's checkpoint: named byte strings and some JSON, in one file so that they always agree."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.storage.folder import RunFolder

CHECKPOINTS = "checkpoints"
VERSION = 1


class CheckpointFile:
    def __init__(self, folder: RunFolder, key: str) -> None:
        self._folder = folder
        self._name = f"{CHECKPOINTS}/{key}.safetensors"

    def write(self, facts: Mapping[str, Any], parts: Mapping[str, bytes]) -> None:
        whole = {**parts, "facts": json.dumps({**facts, "version": VERSION}).encode()}
        arrays = {name: np.frombuffer(content, np.uint8) for name, content in whole.items()}
        self._folder.write(self._name, save(arrays))

    def read(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """Both are empty if nothing was saved."""
        if not self._folder.exists(self._name):
            return {}, {}
        content, where = self._folder.read(self._name), self._folder.location(self._name)
        try:
            parts = {name: array.tobytes() for name, array in load(content).items()}
            facts = json.loads(parts.pop("facts"))
            version = facts.pop("version")
        except (SafetensorError, KeyError, ValueError):
            raise CwcfError(f"{where} is damaged. Delete it to start the trial afresh.") from None
        if version > VERSION:
            raise CwcfError(f"{where} was written by a newer cwcf-ray. Upgrade to resume it.")
        return facts, parts

    def remove(self) -> None:
        self._folder.remove(self._name)
