"""Every stored format's version, and how a newer or damaged file is refused."""

import csv
import hashlib
import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from zipfile import BadZipFile

import numpy as np
import safetensors.numpy

from cwcf_ray.core.arrays import Arrays
from cwcf_ray.core.errors import CwcfError, DamagedFile

# What JSON, pydantic, numpy and torch raise on content that is not theirs.
_DAMAGE = (ValueError, LookupError, TypeError, RuntimeError, OSError, EOFError)


@dataclass(frozen=True)
class Format:
    name: str
    version: int

    @contextmanager
    def reading(self, where: object, advice: str = "") -> Iterator[Callable[[Any], Any]]:
        """Any failure within means damage. Yields a check for the mapping that has the version."""

        def checked(stored: Any) -> Any:
            if stored["version"] > self.version:
                raise CwcfError(
                    f"{where} was written by a newer cwcf-ray: it has format {stored['version']}, "
                    f"and this one reads up to format {self.version}. Upgrade cwcf-ray."
                )
            return stored

        try:
            yield checked
        except CwcfError:
            raise
        except (*_DAMAGE, BadZipFile, zlib.error, csv.Error, safetensors.SafetensorError) as error:
            ending = f". {advice}" if advice else f", or is not {self.name}."
            raise DamagedFile(f"{where} is damaged{ending}") from error


@dataclass(frozen=True)
class Envelope(Format):
    """safetensors arrays, with a JSON body and a checksum in the header. It holds no code."""

    header_key: str
    body_key: str
    checksum: Callable[[bytes, Arrays], str]

    def seal(self, body: Mapping[str, Any], arrays: Arrays) -> bytes:
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        header = {"version": self.version, "sha256": self._sum(body, arrays), self.body_key: body}
        return safetensors.numpy.save(arrays, {self.header_key: json.dumps(header)})

    @contextmanager
    def opened(self, content: bytes, where: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
        with self.reading(where) as checked:
            header = checked(json.loads(_metadata(content)[self.header_key]))
            body, arrays = header[self.body_key], safetensors.numpy.load(content)
            if header["sha256"] != self._sum(body, arrays):
                raise DamagedFile(f"{where} is damaged: its checksum doesn't match. Copy it again.")
            yield body, arrays

    def is_format_of(self, content: bytes) -> bool:
        """By its header alone, so it may yet be damaged or too new."""
        try:
            return self.header_key in _metadata(content)
        except _DAMAGE:
            return False

    def version_of(self, content: bytes) -> int:
        """For content that has been opened."""
        return int(json.loads(_metadata(content)[self.header_key])["version"])

    def check(self, content: bytes, where: str) -> None:
        with self.opened(content, where):
            pass

    def _sum(self, body: Mapping[str, Any], arrays: Arrays) -> str:
        return self.checksum(json.dumps(body, sort_keys=True).encode(), arrays)


def _metadata(content: bytes) -> Any:
    """safetensors reads metadata only from a path. Its header is JSON, after its length."""
    length = int.from_bytes(content[:8], "little")
    return json.loads(content[8 : 8 + length])["__metadata__"]


def pack(facts: Mapping[str, Any], parts: Mapping[str, Any]) -> bytes:
    """Some JSON and named runs of bytes, in one safetensors file."""
    whole = {**parts, "facts": json.dumps(facts).encode()}
    return safetensors.numpy.save({k: np.frombuffer(part, np.uint8) for k, part in whole.items()})


def unpack(content: bytes) -> tuple[dict[str, Any], dict[str, bytes]]:
    parts = {name: array.tobytes() for name, array in safetensors.numpy.load(content).items()}
    return json.loads(parts.pop("facts")), parts


def digest_arrays(arrays: Arrays) -> str:
    running = hashlib.sha256()
    for name in sorted(arrays):
        running.update(f"{name}{arrays[name].shape}".encode() + arrays[name].tobytes())
    return running.hexdigest()


def _policy_checksum(body: bytes, arrays: Arrays) -> str:
    running = hashlib.sha256(body)
    for name, array in sorted(arrays.items()):
        running.update(f"{name} {array.dtype.name} {array.shape}".encode() + array.tobytes())
    return running.hexdigest()


def _gate_checksum(body: bytes, arrays: Arrays) -> str:
    return digest_arrays({**arrays, "": np.frombuffer(body, np.uint8)})


POLICY = Envelope("a cwcf-ray policy file", 4, "cwcf_policy", "policy", _policy_checksum)
GATED_POLICY = Envelope("a gated policy", 3, "cwcf_gate", "body", _gate_checksum)
SAVED_CASE = Format("a saved case", 3)
LOG = Format("a decision log", 1)
PICKLE = Format("a pickle of cwcf-ray's", 1)
MANIFEST = Format("a run's manifest", 4)
RESULTS = Format("a trial's results", 6)
SUBGROUPS = Format("the test rows' subgroups", 1)
POLICY_INDEX = Format("an index of policies", 2)
CHECKPOINT = Format("a checkpoint", 1)
# The learner's part of a checkpoint.
LEARNER_STATE = Format("a learner's state", 3)
GATING_RESULTS = Format("a gating result", 3)
# Of both exports. It is old enough for the runtimes that people have.
ONNX_OPSET = 17
GATE_EXPORT = Format("an exported gate", 2)
POLICY_EXPORT = Format("an exported policy", 1)
