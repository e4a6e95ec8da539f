"""A gated policy's file: its cheap network, its gate, and its teacher's fingerprint."""

from typing import Any

import torch

from cwcf_ray.core import formats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.policy.gate import Gate
from cwcf_ray.gating.policy.gated import GatedPolicy
from cwcf_ray.gating.policy.layouts import Layout
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.teacher import Teacher
from cwcf_ray.storage.folder import RunFolder


def dump_network(network: Network, **facts: Any) -> bytes:
    body = {"layout": network.layout.model_dump(mode="json"), **facts}
    return formats.GATED_POLICY.seal(body, network.arrays())


def read_network(folder: RunFolder, name: str = "") -> tuple[Network, dict[str, Any]]:
    with formats.GATED_POLICY.opened(folder.read(name), folder.location(name)) as (body, arrays):
        network = Network(Layout.model_validate(body["layout"]))
        network.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
        return network, body


def dump_gated(policy: GatedPolicy) -> bytes:
    fingerprint = policy.teacher.fingerprint()
    return dump_network(policy.network, gate=policy.gate.model_dump(), teacher=fingerprint)


def read_gate(file: RunFolder) -> tuple[Network, Gate, str]:
    """The last is the teacher's fingerprint."""
    network, body = read_network(file)
    if "gate" not in body:
        raise CwcfError(f"{file} is a cheap network without a gate. Use a file from policies/.")
    return network, Gate.parse(body["gate"]), body["teacher"]


def read_gated(file: RunFolder, teacher: Teacher, cap: bool | None) -> GatedPolicy:
    network, gate, expected = read_gate(file)
    if expected != (fingerprint := teacher.fingerprint()):
        raise CwcfError(
            f"{file} was trained beside the teacher {expected[:12]}, "
            f"and this teacher is {fingerprint[:12]}."
        )
    if cap is not None:
        gate = Gate.parse(gate.model_dump() | {"cap": cap})
    return GatedPolicy(teacher, network, gate)
