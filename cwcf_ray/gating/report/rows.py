"""A gating run's results as rows: one for each trial, and for each size, method and budget."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cwcf_ray.core.tables import TextTable, to_csv
from cwcf_ray.gating.report import pairing
from cwcf_ray.gating.training.results import GateResult
from cwcf_ray.gating.training.timing import Timing
from cwcf_ray.intervals import Estimate, mean_interval
from cwcf_ray.settings.gate import BASELINE_GATES, METHODS, SIZES, Size

NAMES = {
    "teacher": "Teacher",
    "cheap": "Cheap alone",
    "random": "Random",
    "naive": "Naive",
    "epi1": "EPI-1",
    "epi2": "EPI-2",
    "api": "API",
}
# A realised share further than this from its budget is pointed out.
SHARE_TOLERANCE = 0.03


@dataclass(frozen=True)
class GateRow:
    """The reported episodes of one setting, over one or more seeds."""

    results: tuple[GateResult, ...]
    method: str
    budget: float
    regularisation: float | None
    episodes: int
    score: Estimate
    share: float
    validation_score: float | None
    # The teacher's multiplications for a step over this policy's, and the same for time.
    multiplication_saving: float
    time_saving: float | None
    time_saving_unbatched: float | None
    # Only for a costly-features teacher.
    accuracy: Estimate | None
    cost: Estimate | None
    size: Size = "full"
    # The part of the teacher's score: on the reported episodes, with a 95% interval, and in
    # calibration, give or take a standard error.
    kept: Estimate | None = None
    validation_kept: Estimate | None = None
    # The paired difference in score from the random gate.
    over_random: Estimate | None = None

    @property
    def policy(self) -> str | None:
        """The file of the seed that did best in calibration."""
        return max(self.results, key=lambda result: result.validation_score or 0.0).policy

    @property
    def name(self) -> str:
        over = "repeating" if self.size == "repeat" else f"the {self.size} cheap policy"
        return NAMES[self.method] + ("" if self.size == "full" else f" with {over}")


def row_of(results: Sequence[GateResult], others: Iterable[GateResult] = ()) -> GateRow:
    """`results` are one setting's seeds, and `others` the trials to compare them with."""
    first, run = results[0], {result.trial.key: result for result in others}
    on_rows = first.is_on_rows
    pooled = {
        name: pairing.pooled([result.episodes[name] for result in results], first)
        for name in first.episodes
    }
    is_gate = first.trial.method in METHODS and first.trial.method != "random"
    teacher_cost = max(first.teacher_cost, 1)
    share = float(pooled["calls"].sum() / pooled["steps"].sum())
    validated = [r.validation_score for r in results if r.validation_score is not None]
    timings = [result.timings for result in results if result.timings]
    return GateRow(
        results=tuple(results),
        method=first.trial.method,
        budget=first.trial.budget,
        regularisation=first.trial.regularisation,
        episodes=len(pooled["score"]),
        score=mean_interval(pooled["score"]),
        share=share,
        validation_score=float(np.mean(validated)) if validated else None,
        multiplication_saving=teacher_cost / max(first.cheap_cost + share * teacher_cost, 1),
        time_saving=_time_saving([each[0] for each in timings]),
        time_saving_unbatched=_time_saving([each[-1] for each in timings]),
        accuracy=mean_interval(pooled["accuracy"]) if on_rows else None,
        cost=mean_interval(pooled["cost"]) if on_rows else None,
        size=first.trial.size,
        kept=pairing.score_kept(results, run),
        validation_kept=pairing.score_kept_in_calibration(results, run),
        over_random=pairing.over_random(results, run) if is_gate else None,
    )


def _time_saving(timings: Sequence[Timing]) -> float | None:
    if not timings:
        return None
    return sum(t.teacher_seconds for t in timings) / sum(t.gated_seconds for t in timings)


def chosen_rows(results: Sequence[GateResult]) -> list[GateRow]:
    """Seeds are pooled, and each point keeps the regularisation that did best in calibration."""
    settings = defaultdict(list)
    for result in sorted(results, key=_position):
        trial = result.trial
        settings[trial.size, trial.method, trial.budget, trial.regularisation].append(result)
    points = defaultdict(list)
    for setting, seeds in settings.items():
        points[setting[:-1]].append(row_of(seeds, results))
    return [max(rows, key=lambda row: row.validation_score or 0.0) for rows in points.values()]


def best_gates(rows: Sequence[GateRow]) -> list[GateRow]:
    """For each budget, the gate that did best in calibration. A baseline is the last resort."""
    return [
        max(
            (row for row in rows if row.method in METHODS and row.budget == budget),
            key=lambda row: (row.method not in BASELINE_GATES, row.validation_score or 0.0),
        )
        for budget in sorted({row.budget for row in rows if row.method in METHODS})
    ]


def share_warnings(rows: Sequence[GateRow]) -> list[str]:
    return [
        f"{row.name} called the teacher on {row.share:.3f} of steps, "
        f"for a budget of {row.budget:g}."
        for row in rows
        if abs(row.share - row.budget) > SHARE_TOLERANCE
    ]


def as_csv(results: Sequence[GateResult], chosen: Sequence[GateRow]) -> str:
    keys = {result.trial.key for row in chosen for result in row.results}
    rows = (row_of([result], results) for result in sorted(results, key=_position))
    return to_csv([_record(row, row.results[0].trial.key in keys) for row in rows], "\n")


def as_table(rows: Sequence[GateRow]) -> TextTable:
    """As the terminal and the report show them."""
    on_rows = rows[0].accuracy is not None
    quality = ["Accuracy", "Feature cost"] if on_rows else ["Score (95%)", "Of teacher"]
    has_sizes = any(row.size != "full" for row in rows)
    headings = ["Method", *["Size"] * has_sizes, "Budget", "Share", *quality]
    cells = []
    for row in rows:
        if row.accuracy and row.cost:
            quality = [with_margin(row.accuracy), with_margin(row.cost)]
        else:
            quality = [with_margin(row.score), _of_teacher(row, rows[0])]
        budget = f"{row.budget:g}" if row.method in METHODS else ""
        savings = [
            f"{x:.2f}×" if x else "" for x in (row.multiplication_saving, row.time_saving_unbatched)
        ]
        size = ["" if row.method == "teacher" else row.size] * has_sizes
        cells.append([NAMES[row.method], *size, budget, f"{row.share:.3f}", *quality, *savings])
    headings += ["Mult. saving", "Time saving"]
    return TextTable("", headings, cells, words=["Method", "Size"], dispensable=["Mult. saving"])


def _of_teacher(row: GateRow, teacher: GateRow) -> str:
    # A pickled summary of an earlier release has only the scores.
    if row.kept is None and teacher.score.value > 0 and row.score.value >= 0:
        return f"{row.score.value / teacher.score.value:.0%}"
    return f"{row.kept.value:.0%}" if row.kept and row.kept.value >= 0 else ""


def with_margin(estimate: Estimate) -> str:
    margin = estimate.high - estimate.value
    places = int(np.clip(1 - np.floor(np.log10(margin)), 0, 4)) if margin > 0 else 2
    return f"{estimate.value:.{places}f} ± {margin:.{places}f}"


def _position(result: GateResult) -> tuple[int, bool, float, int, float, int]:
    trial = result.trial
    is_point = trial.method in METHODS
    size, rank = SIZES.index(trial.size), list(NAMES).index(trial.method)
    return size, is_point, trial.budget * is_point, rank, trial.regularisation or 0.0, trial.seed


def _record(row: GateRow, chosen: bool) -> dict[str, object]:
    (result,) = row.results
    timing = result.timings[0] if result.timings else None
    measures = {"accuracy": row.accuracy, "cost": row.cost}
    return {
        **result.trial.model_dump(exclude={"size"}),
        "chosen": chosen,
        "share": row.share,
        "score": row.score.value,
        "score_low": row.score.low,
        "score_high": row.score.high,
        **{name: estimate.value for name, estimate in measures.items() if estimate},
        "episodes": row.episodes,
        "validation_score": row.validation_score,
        "calibration_episodes": result.calibration_episodes,
        "multiplication_saving": row.multiplication_saving,
        "time_saving": row.time_saving,
        "timing_batch": timing and timing.batch,
        "timed_share": timing and timing.share,
        "teacher_step_seconds": timing and timing.teacher_seconds,
        "gated_step_seconds": timing and timing.gated_seconds,
        "time_saving_unbatched": row.time_saving_unbatched,
        "runtime": timing and timing.runtime,
        "cpu_seconds": round(result.cpu_seconds, 1),
        "wall_seconds": round(result.wall_seconds, 1),
        "policy": result.policy,
        "size": row.size,
        "validation_score_kept": row.validation_kept and row.validation_kept.value,
        **_columns("score_kept", row.kept),
        **_columns("over_random", row.over_random),
    }


def _columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    ends = {name: "value", f"{name}_low": "low", f"{name}_high": "high"}
    return {column: getattr(estimate, end, None) for column, end in ends.items()}
