"""How long each trial took, and when its validation objective stopped improving."""

import statistics
from collections.abc import Mapping

from cwcf_ray.report.sweep.tables import Table
from cwcf_ray.report.wording import number
from cwcf_ray.results.findings import Findings
from cwcf_ray.results.records import TrialResult

_TOLERANCE = 0.02


def converged_at(trial: TrialResult) -> Mapping[str, float] | None:
    """The first evaluation whose mean objective over λ is within 2% of the trial's best."""
    scored = []
    for entry in trial.history:
        values = [v for name, v in entry.items() if name.endswith("/validation_objective")]
        if values:
            scored.append((statistics.mean(values), entry))
    best = min((objective for objective, _ in scored), default=0.0)
    return next(
        (entry for objective, entry in scored if objective <= best * (1 + _TOLERANCE)), None
    )


def convergence_table(findings: Findings) -> Table:
    rows = []
    for trial in findings.trials:
        last, converged = trial.history[-1] if trial.history else {}, converged_at(trial) or {}
        rows.append(
            [
                trial.key,
                number(trial.seconds or last.get("seconds", 0.0), 2),
                _count(last.get("update")),
                _count(last.get("transitions")),
                number(converged["seconds"], 2) if "seconds" in converged else "",
                _count(converged.get("transitions")),
            ]
        )
    headers = ["Trial", "Seconds", "Updates", "Transitions"]
    caps = {t.resolved["cap_seconds"] for t in findings.trials if "cap_seconds" in t.resolved}
    note = f"A trial has converged once its validation J is within {_TOLERANCE:.0%} of its best."
    if caps:
        note += f" Baselines' seconds are CPU seconds, capped at about {max(caps):g} each."
    return Table(
        "Time and transitions",
        [*headers, "Seconds to converge", "Transitions to converge"],
        rows,
        note,
    )


def _count(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}"
