"""Train gates and their teachers from Python."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rich.console import Console

from cwcf_ray.settings.gate import GateSettings, TeacherSettings
from cwcf_ray.settings.overrides import combine
from cwcf_ray.storage.home import restore_home

if TYPE_CHECKING:
    from cwcf_ray.gating.policy.teacher import Teacher
    from cwcf_ray.gating.report.summary import GateSummary
    from cwcf_ray.storage.folder import RunFolder


def gate(
    teacher: "Teacher | str | os.PathLike[str] | None" = None,
    *,
    config: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> "GateSummary":
    """Run or resume a gating run, as `cwcf gate` does. Printing the result gives its table.

    `teacher` is a `TorchTeacher`, or what `--teacher` takes. `settings` override those of the TOML
    file `config`: `gate(teacher, env="CartPole-v1", budgets=[0.2], training={"rounds": 0})`.
    """
    if teacher is None or isinstance(teacher, str | os.PathLike):
        return run(combine(config, {**settings, "teacher": teacher}), quiet=quiet)
    return run(combine(config, settings), teacher, quiet)


def load_teacher(source: str | os.PathLike[str], *arguments: str) -> "Teacher":
    """An RLlib checkpoint, a folder of `cwcf teacher`, or FILE.py:FUNCTION with its arguments.

    Each of these can run code, so load only what you trust.
    """
    from cwcf_ray.gating.runs import sources as teacher_sources

    return teacher_sources.load_teacher(os.fspath(source), *arguments)


def run(
    values: Mapping[str, Any], teacher: "Teacher | None" = None, quiet: bool = False
) -> "GateSummary":
    """Settings are checked before torch and Ray are imported, so that a mistake shows at once."""
    settings = GateSettings.parse(values)
    restore_home()

    from cwcf_ray.gating.runs.gate_run import run_gating

    return run_gating(settings, Console(quiet=quiet), teacher)


def train_teacher(values: Mapping[str, Any], quiet: bool = False) -> "RunFolder":
    settings = TeacherSettings.parse(values)
    restore_home()

    from cwcf_ray.gating.runs.gate_run import run_teacher

    return run_teacher(settings, Console(quiet=quiet))
