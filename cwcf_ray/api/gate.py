"""Train gates from Python."""

import os
from typing import TYPE_CHECKING, Any

from cwcf_ray.api.console import python_console
from cwcf_ray.settings.gate import GateSettings
from cwcf_ray.settings.overrides import combine

if TYPE_CHECKING:
    from cwcf_ray.gating.policy.teacher import Teacher
    from cwcf_ray.gating.report.summary import GateSummary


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
    if isinstance(teacher, str | os.PathLike):
        settings["teacher"], teacher = teacher, None
    checked = GateSettings.parse(combine(config, settings))
    # torch and Ray are slow to import, so a mistake in the settings shows before that.
    from cwcf_ray.gating.runs.gate_run import run_gating

    return run_gating(checked, python_console(quiet), teacher)
