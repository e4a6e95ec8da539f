"""A sweep in a notebook. Its page and its chart are plain values, for a result to pickle."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from cwcf_ray.core.frontier_chart import Chart
from cwcf_ray.core.notebook_page import notebook_page
from cwcf_ray.core.tables import TextTable
from cwcf_ray.report.sweep.answer import Answer
from cwcf_ray.report.sweep.methods import method_name
from cwcf_ray.report.sweep.simpler import simpler_table
from cwcf_ray.report.sweep.summary import REPORT
from cwcf_ray.report.sweep.tables import adaptive_table
from cwcf_ray.results.analysis.alternatives import alternatives
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.frontier import Point, of_method, pareto


def page_values(analysis: Analysis) -> dict[str, Any]:
    answer = Answer.of(analysis)
    simpler = replace(simpler_table(analysis, alternatives(analysis)), title="Simpler policies")
    lines = [
        f"{answer.orders} {answer.worst_class}".strip(),
        f"{answer.basis} {answer.why}",
        f"{answer.simpler} {answer.rival}".strip(),
        *(note.text for note in answer.notes if not note.is_warning),
        f"The report is {analysis.folder.location(REPORT)}",
    ]
    return {
        "title": answer.title,
        "tiles": [tuple(tile) for tile in answer.tiles],
        "lines": lines,
        "warnings": [*(n.text for n in answer.notes if n.is_warning), *analysis.problem.warnings],
        "chart": _chart(analysis),
        "tables": [asdict(table) for table in (simpler, adaptive_table(analysis))],
    }


def page_html(values: dict[str, Any]) -> str:
    tables = [TextTable(**table) for table in values.get("tables", ())]
    parts: dict[str, Any] = values | {"tables": tables}
    return notebook_page(**parts)


def _chart(analysis: Analysis) -> Chart:
    """For each method, the points that validation rows put on its frontier."""
    metric = analysis.problem.metrics[0]

    def place(point: Point) -> Sequence[float]:
        error = metric.estimate(point.live)
        ends = (error.value, error.low, error.high) if error else (math.nan,) * 3
        return point.live.cost.value, *map(metric.scale.scaled, ends)

    lines = {}
    for method in dict.fromkeys(point.method for point in analysis.points):
        points = of_method(analysis.points, method)
        name = "Running policy" if points[0].is_running else method
        name = name if points[0].is_outside else method_name(method)
        lines[name] = sorted(map(place, pareto(points) or points), key=tuple)
    return Chart(
        x="Mean cost of a test case",
        y=metric.name,
        is_share=metric.scale.is_share,
        lines=lines,
        ringed={"Recommended": place(analysis.recommendation.point)},
    )
