"""Gated policies and demonstrations as safetensors, with versioned JSON. They hold no code."""

import json
from typing import Any

import numpy as np
import pyarrow
import safetensors.numpy
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.policy.gated import Gate, GatedPolicy
from cwcf_ray.gating.policy.layouts import Layout
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.teacher import Teacher, digest
from cwcf_ray.gating.training.demonstrations import Demonstrations

VERSION = 1
_KEY = "cwcf_gate"


def dump_network(network: Network, **facts: Any) -> bytes:
    arrays = {name: value.contiguous().numpy() for name, value in network.state_dict().items()}
    body = {"layout": network.layout.model_dump(mode="json"), **facts}
    header = {"version": VERSION, "sha256": _checksum(body, arrays), "body": body}
    return safetensors.numpy.save(arrays, {_KEY: json.dumps(header)})


def parse_network(content: bytes, name: str) -> tuple[Network, dict[str, Any]]:
    try:
        length = int.from_bytes(content[:8], "little")
        header = json.loads(json.loads(content[8 : 8 + length])["__metadata__"][_KEY])
        if header["version"] > VERSION:
            raise CwcfError(f"{name} was written by a newer cwcf-ray. Upgrade to use it.")
        arrays, body = safetensors.numpy.load(content), header["body"]
        if header["sha256"] != _checksum(body, arrays):
            raise CwcfError(f"{name} is damaged: its checksum doesn't match. Copy it again.")
        network = Network(Layout.model_validate(body["layout"]))
        network.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
    except CwcfError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise CwcfError(f"{name} is damaged, or is not a gated policy.") from error
    return network, body


def dump_gated(policy: GatedPolicy) -> bytes:
    fingerprint = policy.teacher.fingerprint()
    return dump_network(policy.network, gate=policy.gate.model_dump(), teacher=fingerprint)


def parse_gated(content: bytes, file: str, teacher: Teacher, cap: bool | None) -> GatedPolicy:
    network, body = parse_network(content, file)
    if "gate" not in body:
        raise CwcfError(f"{file} is a cheap network without a gate. Use a file from policies/.")
    if body["teacher"] != (fingerprint := teacher.fingerprint()):
        raise CwcfError(
            f"{file} was trained beside the teacher {body['teacher'][:12]}, "
            f"and this teacher is {fingerprint[:12]}."
        )
    gate = Gate.parse(body["gate"] | ({} if cap is None else {"cap": cap}))
    return GatedPolicy(teacher, network, gate)


def dump_demonstrations(states: Demonstrations) -> bytes:
    # Game frames shrink many times over.
    packed = pyarrow.compress(np.ascontiguousarray(states.views).data, "zstd", asbytes=True)
    arrays = {
        "packed": np.frombuffer(packed, np.uint8),
        "first": np.ascontiguousarray(states.views[0]),
        "outputs": np.ascontiguousarray(states.outputs),
    }
    return safetensors.numpy.save(arrays)


def parse_demonstrations(content: bytes, name: str) -> Demonstrations:
    try:
        arrays = safetensors.numpy.load(content)
        first, outputs = arrays["first"], arrays["outputs"]
        views = pyarrow.decompress(arrays["packed"].data, first.nbytes * len(outputs), "zstd")
    except (SafetensorError, KeyError, OSError) as error:
        raise CwcfError(f"{name} is damaged. Remove the folder that it is in.") from error
    return Demonstrations(np.frombuffer(views, first.dtype).reshape(-1, *first.shape), outputs)


def _checksum(body: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> str:
    text = json.dumps(body, sort_keys=True).encode()
    return digest({**arrays, "": np.frombuffer(text, np.uint8)})
