"""What a gating run comes to: the policy to use, and each budget's best gate."""

from collections.abc import Callable, Sequence

from cwcf_ray.gating.report.rows import GateRow, best_gates, with_margin
from cwcf_ray.intervals import Estimate

# Timings of the same step differ by about this much.
_LEAST_SAVING = 1.05


def recommend(rows: Sequence[GateRow], keep_score: float) -> GateRow | None:
    """The fastest that kept this much of the score in calibration, which may be the teacher.

    It must do so by a standard error, as the fastest of many to pass is often just the luckiest.
    None if the run has nothing to go by: it is unfinished, or an earlier release began it.
    """
    if not any(row.validation_kept for row in rows[1:]):
        return None
    return _fastest(rows, lambda kept: kept.low >= keep_score)


def recommendation(rows: Sequence[GateRow], keep_score: float) -> str:
    if (row := recommend(rows, keep_score)) is None:
        return ""
    wanted = f"clearly kept {100 * keep_score:g}% of the teacher's score in calibration"
    if row.method == "teacher":
        sentences = [f"Recommended: the teacher alone. Nothing faster {wanted}."]
    else:
        alone = ", with no gate and no teacher" * (row.method == "cheap")
        sentences = [f"Recommended: {_title(row)}{alone}. It is the fastest that {wanted}."]
        if row.kept:
            share = f"{row.kept.value:.0%} ({row.kept.low:.0%} to {row.kept.high:.0%})"
            short = ", which falls short" * (row.kept.value < keep_score)
            sentences.append(f"On the reported episodes it keeps {share}{short}.")
        sentences += [_time(row), f"Its file is {row.policy}."]
    if (hopeful := _fastest(rows, lambda kept: kept.value >= keep_score)) is not row:
        sentences.append(
            f"More calibration episodes may favour {_title(hopeful)}, which is faster."
        )
    return " ".join(sentences)


def _fastest(rows: Sequence[GateRow], suffices: Callable[[Estimate], bool]) -> GateRow:
    faster = [row for row in rows if (row.time_saving_unbatched or 0) >= _LEAST_SAVING]
    enough = [row for row in faster if row.validation_kept and suffices(row.validation_kept)]
    return max(enough, key=lambda row: row.time_saving_unbatched or 0, default=rows[0])


def _title(row: GateRow) -> str:
    if row.method == "cheap":
        return f"the {row.size} cheap policy alone"
    return f"{row.name} at a budget of {row.budget:g}"


def headlines(rows: Sequence[GateRow]) -> list[str]:
    return [
        f"At a budget of {row.budget:g}, calibration chose {row.name}. "
        f"{_quality(row, rows[0])}{_against_random(row)} {_time(row)}"
        for row in best_gates(rows)
    ]


def _quality(row: GateRow, teacher: GateRow) -> str:
    name, own, theirs = "score", row.score, teacher.score
    if row.accuracy and teacher.accuracy:
        name, own, theirs = "accuracy", row.accuracy, teacher.accuracy
    return f"Its {name} is {with_margin(own)}, and the teacher's {with_margin(theirs)}."


def _against_random(row: GateRow) -> str:
    if (lead := row.over_random) is None:
        return ""
    verdict = "ahead of" if lead.low > 0 else "behind" if lead.high < 0 else "not clearly unlike"
    return f" It is {verdict} the random gate: the difference in score is {with_margin(lead)}."


def _time(row: GateRow) -> str:
    saving, runtime = row.time_saving_unbatched, row.results[0].timings[-1].runtime
    assert saving is not None
    step = f"a step at batch 1{f', with both in {runtime},' if runtime else ''}"
    if saving >= _LEAST_SAVING:
        return f"It saves time: {step} is {saving:.2f} times as fast as the teacher's."
    return f"It saves no time: {step} takes {1 / saving:.2f} times as long as the teacher's."
