"""Subgroups as tables, sentences and rows, for a sweep and for `cwcf evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from rich.console import Console

from cwcf_ray.core.text import rounded
from cwcf_ray.report.error_scale import ErrorScale
from cwcf_ray.report.table import Row, TextTable, plain, print_table
from cwcf_ray.report.wording import number_range, percent, percent_range
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.analysis.subgroups import Figure, Measure, Subgroup
from cwcf_ray.results.selection.frontier import Point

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
    classes: Sequence[object]
    scale: ErrorScale
    # The class whose recall comes first.
    positive: int | None = None

    @classmethod
    def of(cls, analysis: Analysis, point: Point) -> Self:
        problem = analysis.problem
        return cls(
            analysis.subgroups(point), problem.classes, ErrorScale.of(problem), problem.positive
        )

    def tables(self) -> list[TextTable]:
        """One for each column."""
        measures, tables = self._shown(), []
        note = "With 95% intervals. * differs from all the other cases by more than chance."
        if any(measure.kind == "recall" for measure in measures):
            note += " Recall is the share of a class's cases that it finds"
            refers = any(measure.kind == "referred" for measure in measures)
            note += ", by its best guess for a referred case." if refers else "."
        for column in dict.fromkeys(subgroup.column for subgroup in self.subgroups):
            rows = [
                [s.name, f"{s.rows:,}", *(self._cell(m, s) for m in measures)]
                for s in self.subgroups
                if s.column == column
            ]
            headers = ["Subgroup", "Cases", *map(self._name, measures)]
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
                f"{self._subject(measure)} is {self._value(measure, figure.estimate.value)}, "
                f"against {self._value(measure, figure.rest)} {rest}"
                for measure, figure in subgroup.figures.items()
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
        for line in (self.differences() or [NONE_DIFFER]) if self.subgroups else ():
            console.print(plain(line))

    def rows(self) -> list[Row]:
        """One for each subgroup and measure, in the units of frontier.csv."""
        return [
            {
                "column": subgroup.column,
                "subgroup": subgroup.name,
                "rows": subgroup.rows,
                "measure": measure.kind,
                "class": None if measure.label is None else str(self.classes[measure.label]),
                **figure.estimate.model_dump(),
                "rest": figure.rest,
                "beyond_chance": figure.beyond_chance,
            }
            for subgroup in self.subgroups
            for measure, figure in subgroup.figures.items()
        ]

    def _shown(self) -> list[Measure]:
        """Of many classes: the positive one, then those that differ somewhere, then the first."""
        figures = [pair for subgroup in self.subgroups for pair in subgroup.figures.items()]
        measures = dict.fromkeys(measure for measure, _ in figures)
        differing = {measure for measure, figure in figures if figure.beyond_chance}
        recalls = sorted(
            (measure for measure in measures if measure.kind == "recall"),
            key=lambda m: (m.label != self.positive, m not in differing, m.label),
        )
        return [*(m for m in measures if m.kind != "recall"), *sorted(recalls[:_MOST_RECALLS])]

    def _name(self, measure: Measure) -> str:
        if measure.label is not None:
            return f"Recall of “{self.classes[measure.label]}”"
        names = {"error": self.scale.name, "coverage": "Within the interval"}
        return names.get(measure.kind, measure.kind.capitalize())

    def _subject(self, measure: Measure) -> str:
        if measure.label is not None:
            return f"the share of “{self.classes[measure.label]}” that it finds"
        name = self._name(measure).lower()
        if measure.kind == "error":
            return f"the share of {name}" if self.scale.kind == "share" else f"the {name}"
        return "the cost" if measure.kind == "cost" else f"the share {name}"

    def _value(self, measure: Measure, value: float) -> str:
        if measure.kind == "error":
            return self.scale.text(value)
        return rounded(value) if measure.kind == "cost" else percent(value)

    def _cell(self, measure: Measure, subgroup: Subgroup) -> str:
        figure: Figure | None = subgroup.figures.get(measure)
        if figure is None:
            return "–"
        span = {"cost": number_range, "error": self.scale.range}.get(measure.kind, percent_range)
        value = "* " * figure.beyond_chance + self._value(measure, figure.estimate.value)
        # One row has no interval, and nor has a cost that every row shares.
        is_exact = figure.estimate.low == figure.estimate.high
        return value if is_exact else f"{value} ({span(figure.estimate)})"
