"""The commands to run after a sweep. Each runs as it stands when pasted into a shell."""

import itertools
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cwcf_ray.core.console import plain
from cwcf_ray.data.sets.named import is_named
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.settings.problem import FileSettings
from cwcf_ray.storage.job_copy import lasting_path
from cwcf_ray.storage.manifest import SETTINGS
from cwcf_ray.training.registry import RECIPES


def tables_command(analysis: Analysis) -> str:
    return _command("report", analysis.folder.location())


def next_command(analysis: Analysis) -> str | None:
    """It decides the sweep's own table, or with no such file asks about one case."""
    folder, best = analysis.folder, analysis.recommendation.point
    if not best.result.policy:
        return None
    stored = folder.read_json(SETTINGS) if folder.exists(SETTINGS) else {}
    recipe = []
    if best.is_adaptive and all(best.method != own.name for own in RECIPES):
        # The policy may need the user's code, which only a file can give a command.
        if ":" not in stored.get("recipe", ""):
            return None
        recipe = ["--recipe", stored["recipe"]]
    if (table := _table(stored)) is None:
        return _command("ask", folder.location(), *recipe)
    options = "--out", _unused_name(), *_layout(stored), *recipe
    return _command("predict", folder.location(), table, *options)


def _table(stored: Mapping[str, Any]) -> str | None:
    data = stored.get("data")
    if not data or is_named(data) or not os.path.exists(data):  # noqa: PTH110 (It never raises.)
        return None
    is_log = stored.get("id") and Path(data).is_dir()
    return None if is_log else lasting_path(data)


def _unused_name() -> str:
    """`cwcf predict` would replace the user's earlier predictions, and refuse any other file."""
    names = (f"predictions{f'-{n}' if n > 1 else ''}.csv" for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _layout(stored: Mapping[str, Any]) -> Iterator[str]:
    for name in FileSettings.model_fields:
        value, flag = stored.get(name), name.replace("_", "-")
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        elif value is not None:
            yield f"--{flag}={value}"


def _command(*words: str) -> str:
    return " ".join(["cwcf", *map(_quoted, words)])


def _quoted(word: str) -> str:
    if plain(word).plain == word:
        return shlex.quote(word)
    # A terminal can't show it as it is. bash and zsh read these escapes.
    safe = (
        chr(b) if 32 <= b < 127 and b not in b"\\'" else f"\\x{b:02x}" for b in os.fsencode(word)
    )
    return f"$'{''.join(safe)}'"
