"""Settings come in layers: a TOML file, then flags, then `--set name=value`."""

import json
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.problem import PATH_FIELDS


def combine(
    config: str | os.PathLike[str] | None,
    flags: Mapping[str, Any],
    assignments: Iterable[str] = (),
) -> dict[str, Any]:
    """One nested mapping. A flag's name may be dotted, and a flag that is None is not given."""
    values = {} if config is None else read_file(Path(config).expanduser())
    given = [(name, value) for name, value in flags.items() if value is not None]
    given += [(name, read_value(text)) for name, text in map(split_assignment, assignments)]
    for name, value in given:
        values = assigned(values, name, value)
    return values


def read_file(path: Path) -> dict[str, Any]:
    """TOML, or the settings.json of a run. A file that it names is sought beside it first."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        values = json.loads(text) if path.suffix == ".json" else tomllib.loads(text)
    except OSError as error:
        raise CwcfError(f"Can't read the settings file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise CwcfError(f"The settings file {path} is not valid: {error}.") from None
    if not isinstance(values, dict):
        raise CwcfError(f"The settings file {path} must map names to values.")
    for name in PATH_FIELDS:
        if isinstance(values.get(name), str) and (path.parent / values[name]).exists():
            values[name] = str(path.parent / values[name])
    for name in ("model", "recipe"):
        file, colon, function = str(values.get(name)).rpartition(":")
        if colon and (path.parent / file).is_file():
            values[name] = f"{path.parent / file}:{function}"
    return values


def assigned(values: Mapping[str, Any], name: str, value: Any) -> dict[str, Any]:
    """A copy with `value` at the dotted `name`. A table is merged into the one that is there."""
    head, dot, rest = name.partition(".")
    there = values.get(head)
    inner = there if isinstance(there, Mapping) else {}
    if dot:
        value = assigned(inner, rest, value)
    elif inner and isinstance(value, Mapping):
        value = {**inner, **value}
    return {**values, head: value}


def split_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.strip()):
        raise CwcfError(f"{text!r} must have the form NAME=VALUE, such as paper.width=64.")
    return name.strip(), value.strip()


def read_value(text: str) -> Any:
    """A TOML value, or else the text itself, so that a word needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
