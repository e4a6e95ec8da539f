"""The policy file: safetensors arrays, with versioned JSON in the header. It holds no code."""

import hashlib
import importlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.encoding import ColumnCode, Encoding
from cwcf_ray.agents.facts import Facts
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.schema import Schema
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.settings.base import Frozen

FORMAT_VERSION = 1
SUFFIX = ".safetensors"
_HEADER_KEY = "cwcf_policy"
# A file can name only these kinds of agent, never a module or a class.
_AGENTS = {
    "q": ("cwcf_ray.agents.q_agent", "QAgent"),
    "fast": ("cwcf_ray.agents.fast_agent", "FastAgent"),
    "tree": ("cwcf_ray.agents.tree_agent", "TreeAgent"),
}


class _Description(Frozen):
    kind: str
    table: Schema
    features: tuple[Feature, ...]
    loss: tuple[tuple[float, ...], ...]
    hard_budget: float | None
    loss_unit: float | None
    encoding: tuple[ColumnCode, ...]
    facts: Facts


def dump_policy(agent: Agent, facts: Facts) -> bytes:
    """The bytes of a policy file. The same policy always gives the same bytes."""
    spec = agent.spec
    description = _Description(
        kind=agent.kind,
        table=spec.schema,
        features=spec.prices.features,
        loss=spec.loss.tolist(),
        hard_budget=spec.hard_budget,
        loss_unit=spec.loss_unit,
        encoding=agent.encoding.columns,
        facts=facts,
    ).model_dump(mode="json")
    arrays = {name: np.asarray(array, order="C") for name, array in agent.arrays().items()}
    header = {
        "version": FORMAT_VERSION,
        "sha256": _checksum(description, arrays),
        "policy": description,
    }
    return safetensors.numpy.save(arrays, {_HEADER_KEY: json.dumps(header)})


def parse_policy(content: bytes, name: str = "The file") -> tuple[Agent, Facts]:
    """The inverse of `dump_policy`. Refusals call the file `name`."""
    try:
        header = _header(content)
        if header["version"] > FORMAT_VERSION:
            raise CwcfError(
                f"{name} is a policy of format {header['version']}, and this cwcf-ray reads up to "
                f"format {FORMAT_VERSION}. Upgrade cwcf-ray."
            )
        arrays = safetensors.numpy.load(content)
        if header["sha256"] != _checksum(header["policy"], arrays):
            raise CwcfError(f"{name} is damaged: its checksum doesn't match. Copy it again.")
        description = _Description.model_validate(header["policy"])
        return _build(description, arrays, name), description.facts
    except CwcfError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise CwcfError(f"{name} is damaged, or is not a cwcf-ray policy file.") from error


def _header(content: bytes) -> Any:
    # safetensors reads metadata only from a path. Its header is JSON, after an 8-byte length.
    length = int.from_bytes(content[:8], "little")
    return json.loads(json.loads(content[8 : 8 + length])["__metadata__"][_HEADER_KEY])


def _checksum(description: Any, arrays: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _build(description: _Description, arrays: Mapping[str, NDArray[Any]], name: str) -> Agent:
    if description.kind not in _AGENTS:
        raise CwcfError(
            f"{name} holds a policy of unknown kind {description.kind!r}. Upgrade cwcf-ray."
        )
    module, class_name = _AGENTS[description.kind]
    kind: type[Agent] = getattr(importlib.import_module(module), class_name)
    prices = PriceList(description.features)
    loss = np.array(description.loss)
    spec = ProblemSpec(
        description.table, prices, loss, description.hard_budget, description.loss_unit
    )
    return kind.from_arrays(spec, Encoding(description.encoding, prices), arrays)
