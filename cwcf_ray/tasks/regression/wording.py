"""How a number is spoken of."""

from collections.abc import Iterator, Sequence

from cwcf_ray.core.tables import Row
from cwcf_ray.core.text import percent, rounded, stated_percent
from cwcf_ray.tasks.scores import NumberScores, TaskScores
from cwcf_ray.tasks.wording import Box, ErrorScale, Metric, TaskWording


class NumberWording(TaskWording):
    score_name, score_phrase = "Variance explained", "explains {} of the variance"
    error_repeats_score = True
    error_axis = "Squared test error over the variance"
    right_name = "Within the interval"
    label_kind = "a number"
    error_note = "Error is the mean squared error over the training rows' variance."

    @property
    def errors_heading(self) -> str:
        return f"How far off it is, in the unit of “{self.facts.label}”"

    @property
    def protocol_note(self) -> str:
        return f"A range is meant to hold {self._level} of cases."

    def answer(self, answer: float) -> str:
        return rounded(answer, 4)

    def protocol_end(self, answer: float, ends: Sequence[float], right: int, rows: int) -> Box:
        note = f"{' to '.join(map(rounded, ends))}, which held {right:,} of {rows:,}"
        return Box(f"About {rounded(answer)}", note)

    def metrics(self, scores: TaskScores) -> list[Metric]:
        deviation = _number(scores).root_mean_squared_error / (scores.error.value or 1) ** 0.5
        miss = ErrorScale("Typical miss", deviation, is_squared=True)
        if priced := self._priced():
            return [*priced, Metric(miss)]
        return [Metric(miss, "larger misses", "smaller misses")]

    def sentences(self, scores: TaskScores) -> Iterator[str]:
        number = _number(scores)
        yield (
            f"Its root mean squared error is {rounded(number.root_mean_squared_error)}. Its "
            f"{self._level} intervals are {rounded(number.interval_width)} wide on average, and "
            f"cover {percent(number.coverage.value)} of the rows."
        )

    def cautions(self, scores: TaskScores, rows: str) -> Iterator[str]:
        """Calibration has a doubt of its own, so a small shortfall says nothing, however sure."""
        held, promised = _number(scores).coverage, self.facts.coverage or 0
        if held.high < promised - (1 - promised) / 4:
            yield (
                f"The {self._level} intervals cover only {percent(held.value)} of the {rows}. "
                "They hold only for rows like those that calibrated them. "
                "Check for drift, or train on rows like these."
            )

    def figures(self, scores: TaskScores) -> dict[str, str]:
        number = _number(scores)
        held = number.coverage
        return {
            "Typical miss (root mean square)": rounded(number.root_mean_squared_error),
            "Average miss (mean absolute error)": rounded(number.mean_absolute_error),
            f"Average width of its {self._level} intervals": rounded(number.interval_width),
            "Cases within their interval": f"{percent(held.value)} ({held.percent_range})",
            self.score_name: percent(scores.accuracy.value),
        }

    def cells(self, scores: TaskScores) -> dict[str, str]:
        miss, held = _number(scores).root_mean_squared_error, _number(scores).coverage
        return {"RMSE": rounded(miss), "Covered": percent(held.value)}

    def cell_notes(self) -> Iterator[str]:
        yield "Error is the share of the variance that is not explained."
        yield f"Covered is the share of labels within their {self._level} interval."

    def columns(self, scores: TaskScores) -> Row:
        number = _number(scores)
        return {
            "test_rmse": number.root_mean_squared_error,
            "test_mae": number.mean_absolute_error,
            "test_coverage": number.coverage.value,
            "test_interval_width": number.interval_width,
        }

    @property
    def _level(self) -> str:
        return stated_percent(self.facts.coverage or 0)


def _number(scores: TaskScores) -> NumberScores:
    assert scores.number is not None
    return scores.number
