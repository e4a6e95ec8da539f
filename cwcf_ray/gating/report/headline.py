"""What a gating run comes to: for each budget, which gate to use and whether it saves time."""

from collections.abc import Sequence

from cwcf_ray.gating.report.rows import NAMES, GateRow, best_gates, with_margin

# Timings of the same step differ by about this much.
_LEAST_SAVING = 1.05


def headlines(rows: Sequence[GateRow]) -> list[str]:
    return [
        f"At a budget of {row.budget:g}, calibration chose {NAMES[row.method]}. "
        f"{_quality(row, rows[0])} {_time(row)}"
        for row in best_gates(rows)
    ]


def _quality(row: GateRow, teacher: GateRow) -> str:
    name, own, theirs = "score", row.score, teacher.score
    if row.accuracy and teacher.accuracy:
        name, own, theirs = "accuracy", row.accuracy, teacher.accuracy
    return f"Its {name} is {with_margin(own)}, and the teacher's {with_margin(theirs)}."


def _time(row: GateRow) -> str:
    saving, runtime = row.time_saving_unbatched, row.results[0].timings[-1].runtime
    assert saving is not None
    step = f"a step at batch 1{f', with both in {runtime},' if runtime else ''}"
    if saving >= _LEAST_SAVING:
        return f"It saves time: {step} is {saving:.2f} times as fast as the teacher's."
    return f"It saves no time: {step} takes {1 / saving:.2f} times as long as the teacher's."
