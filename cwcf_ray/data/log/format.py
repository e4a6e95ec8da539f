"""What a log's folder holds. A service writes it, so this imports nothing heavy."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypeAlias

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.formats import LOG
from cwcf_ray.core.text import listed
from cwcf_ray.data.schema import Label

RECORDS = "*.jsonl"
# For each policy that wrote to the log: a copy of its file, and its features as JSON.
POLICIES = "policies"

Cell: TypeAlias = float | str | None
# Each feature's columns.
Features: TypeAlias = Mapping[str, Sequence[str]]


@with_config(ConfigDict(strict=True))
class Record(TypedDict):
    """One finished case. Its line also has `version` and `time`. See docs/formats.md."""

    id: str | None
    policy: str
    # By feature, and in a bundle by column.
    values: dict[str, Cell | dict[str, Cell]]
    known: list[str]
    bought: list[str]
    extra: list[str]
    empty: list[str]
    failed: list[str]
    unavailable: list[str]
    hard_budget: float | None
    # The case's own, if it had any.
    weight: NotRequired[float]
    prices: NotRequired[dict[str, float]]
    # The real charges that were reported, by cost column.
    charges: NotRequired[dict[str, float]]
    label: Label
    probabilities: dict[Any, float]
    interval: tuple[float, float] | None
    referred: bool
    cost: float
    rounds: int
    latency: float | None
    explored: bool
    explore_chance: float
    explore_cost: float


def is_log(source: Any) -> bool:
    """A table's folder may have files of JSON too."""
    if not isinstance(source, str | os.PathLike):
        return False
    folder = local_folder(source)
    try:
        return bool(_descriptions(folder)) or any(map(_has_records, folder.glob(RECORDS)))
    except (OSError, ValueError):
        return False


def local_folder(source: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on an unknown user)


def description(features: Features) -> bytes:
    return json.dumps({"version": LOG.version, "features": dict(features)}).encode()


def described_features(folder: Path) -> dict[str, tuple[str, ...]]:
    """Those of all the policies that wrote to this folder."""
    features: dict[str, tuple[str, ...]] = {}
    for path in _descriptions(folder):
        content = path.read_bytes()
        with LOG.reading(repr(str(path)), "Delete it: the records don't need it.") as checked:
            features |= {f: tuple(c) for f, c in checked(json.loads(content))["features"].items()}
    return features


def check_features(name: str, logged: Features, wanted: Features, advice: str) -> None:
    """A policy may have dropped features or gained some, but not both."""
    unlogged = [f for f in wanted if set(wanted[f]) != set(logged.get(f, ()))]
    unwanted = [f for f in logged if set(logged[f]) != set(wanted.get(f, ()))]
    if not unlogged or not unwanted:
        return
    cause = f"it has {listed(unwanted)}, and the policy has {listed(unlogged)}"
    for feature in set(unlogged) & set(unwanted):
        cause = (
            f"its {feature!r} has the columns {listed(logged[feature])}, "
            f"and the policy's has {listed(wanted[feature])}"
        )
    raise CwcfError(f"{name} is a log of other features: {cause}. {advice}")


def _descriptions(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{POLICIES}/{'[0-9a-f]' * 16}.json"))


def _has_records(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"explore_chance"' in file.readline()
