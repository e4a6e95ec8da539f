"""Subgroups as tables, sentences and rows, for a sweep and for `cwcf evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from rich.console import Console

from cwcf_ray.core.console import say
from cwcf_ray.core.tables import Row, TextTable, print_table
from cwcf_ray.decision.wording import Wording
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.analysis.subgroups import RECALL, WRONG, Figure, Measure, Subgroup
from cwcf_ray.results.metrics.scores import Scores
from cwcf_ray.results.selection.frontier import Point
from cwcf_ray.tasks.wording import ErrorScale, Metric

NONE_DIFFER = (
    "No subgroup differs from the rest by more than chance. "
    "A small one may still differ by as much as its intervals allow."
)
_WIDEST_NAME = 24
_MOST_RECALLS = 4
_MOST_SENTENCES = 8


@dataclass(frozen=True)
class Breakdown:
    subgroups: Sequence[Subgroup]
    words: Wording
    # Of these or like rows. They give the error its scale.
    scores: Scores

    @classmethod
    def of(cls, analysis: Analysis, point: Point) -> Self:
        return cls(analysis.subgroups(point), analysis.problem.words, analysis.problem.nothing.test)

    def tables(self) -> list[TextTable]:
        """One for each column."""
        measures, tables = self._shown(), []
        note = "With 95% intervals. * differs from all the other cases by more than chance."
        if any(measure.kind == RECALL for measure in measures):
            note += f" {self.words.recall_note(self.scores)}"
        for column in dict.fromkeys(subgroup.column for subgroup in self.subgroups):
            rows = [
                [s.name, f"{s.rows:,}", *(self._cell(m, s) for m in measures)]
                for s in self.subgroups
                if s.column == column
            ]
            headers = ["Subgroup", "Cases", *(self._scale(m).name for m in measures)]
            tables.append(TextTable(f"By {column}", headers, rows, note, words=["Subgroup"]))
        return tables

    def differences(self) -> list[str]:
        """Of two subgroups, only the first is spoken of, as the second is its rest."""
        lines = []
        for subgroup in self.subgroups:
            column = [other for other in self.subgroups if other.column == subgroup.column]
            if len(column) == 2 and subgroup is column[1]:
                continue
            rest = f"for “{column[1].name}”" if len(column) == 2 else "elsewhere"
            parts = [
                self._difference(measure, figure.estimate.value, figure.rest, rest)
                for measure, figure in self._figures(subgroup)
                if figure.beyond_chance and figure.rest is not None
            ]
            if parts:
                lines.append(f"Where {subgroup.column} is “{subgroup.name}”, {'; '.join(parts)}.")
        if (more := len(lines) - _MOST_SENTENCES) > 0:
            return [*lines[:_MOST_SENTENCES], f"More subgroups differ: {more:,}."]
        return lines

    def show(self, console: Console) -> None:
        """In a terminal, each interval goes under its figure."""
        for table in self.tables():
            rows = []
            for name, count, *cells in table.rows:
                values, _, spans = zip(*(cell.partition(" (") for cell in cells), strict=True)
                rows += [[name, count, *values], ["", "", *(s.rstrip(")") for s in spans)]]
            print_table(console, replace(table, rows=rows), _WIDEST_NAME)
        if self.subgroups:
            say(console, *(self.differences() or [NONE_DIFFER]), wrap=True)

    def rows(self) -> list[Row]:
        """One for each subgroup and measure, in the units of frontier.csv."""
        classes = self.words.task.facts.classes
        return [
            {
                "column": subgroup.column,
                "subgroup": subgroup.name,
                "rows": subgroup.rows,
                "measure": measure.kind,
                "class": None if measure.label is None else classes[measure.label],
                **figure.estimate.model_dump(),
                "rest": figure.rest,
                "beyond_chance": figure.beyond_chance,
            }
            for subgroup in self.subgroups
            for measure, figure in subgroup.figures.items()
            if measure.kind != WRONG
        ]

    @cached_property
    def _lead(self) -> Metric:
        return self.words.metrics(self.scores)[0]

    def _figures(self, subgroup: Subgroup) -> list[tuple[Measure, Figure]]:
        """Of the error and the wrong answers, only the one that leads elsewhere."""
        unused = {"error", WRONG} - {self._lead.kind}
        return [pair for pair in subgroup.figures.items() if pair[0].kind not in unused]

    def _shown(self) -> list[Measure]:
        """Of many classes: the positive one, then those that differ somewhere, then the first."""
        figures = [pair for subgroup in self.subgroups for pair in self._figures(subgroup)]
        measures = dict.fromkeys(measure for measure, _ in figures)
        differing = {measure for measure, figure in figures if figure.beyond_chance}
        recalls = sorted(
            (measure for measure in measures if measure.kind == RECALL),
            key=lambda m: (m.label != self.words.task.facts.positive, m not in differing, m.label),
        )
        return [*(m for m in measures if m.kind != RECALL), *sorted(recalls[:_MOST_RECALLS])]

    def _scale(self, measure: Measure) -> ErrorScale:
        """Its name, and how its values are written."""
        task = self.words.task
        if measure.label is not None:
            return ErrorScale(f"{task.right_name} of {task.answer(measure.label)}", is_share=True)
        scales = {
            "cost": ErrorScale("Cost"),
            self._lead.kind: self._lead.scale,
            "referred": ErrorScale("Referred", is_share=True),
        }
        return scales.get(measure.kind, ErrorScale(task.right_name, is_share=True))

    def _difference(self, measure: Measure, own: float, other: float, where: str) -> str:
        scale = self._scale(measure)
        subject = scale.name.lower()
        if measure.label is not None:
            subject = f"share of {self.words.task.answer(measure.label)} that it finds"
        elif scale.is_share:
            subject = f"share {'of ' * (scale is self._lead.scale)}{subject}"
        if scale.text(own) == scale.text(other):
            return f"the {subject} is slightly {'higher' if own > other else 'lower'} than {where}"
        return f"the {subject} is {scale.text(own)}, against {scale.text(other)} {where}"

    def _cell(self, measure: Measure, subgroup: Subgroup) -> str:
        if (figure := subgroup.figures.get(measure)) is None:
            return "–"
        scale, estimate = self._scale(measure), figure.estimate
        value = "* " * figure.beyond_chance + scale.text(estimate.value)
        # One row has no interval, and nor has a cost that every row shares.
        return value if estimate.low == estimate.high else f"{value} ({scale.range(estimate)})"
