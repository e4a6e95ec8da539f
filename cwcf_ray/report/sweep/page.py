"""The report: one HTML file that needs no network and runs no script."""

import json
from dataclasses import dataclass

from cwcf_ray.report import wording
from cwcf_ray.report.pages import data_url, render_page
from cwcf_ray.report.plots import Plot, render
from cwcf_ray.report.sweep import headline, paper_plots, tables
from cwcf_ray.report.sweep.convergence import convergence_table
from cwcf_ray.report.sweep.frontier_plot import frontier_plot
from cwcf_ray.results.findings import Findings
from cwcf_ray.results.frontier import NOTHING, Point

_PLOTS: dict[str, Plot] = {
    "frontier": frontier_plot,
    "against_lambda": paper_plots.against_lambda,
    "training_against_test": paper_plots.training_against_test,
    "histograms": paper_plots.purchase_histograms,
    "learning_curves": paper_plots.learning_curves,
    "initial_values": paper_plots.initial_values,
    "swept_settings": paper_plots.swept_settings,
}


@dataclass(frozen=True)
class _PolicySection:
    title: str
    point: Point
    command: str | None
    classes: tables.Table
    shown_classes: list[int]
    is_recommended: bool
    is_open: bool


def build_report(findings: Findings) -> str:
    adaptive = findings.recommendation.comparison.adaptive
    resolved = adaptive.trial.resolved if adaptive else {}
    return render_page(
        "report.html",
        title=f"{findings.problem.name}: what is worth buying",
        problem=findings.problem,
        headline=headline.headline(findings),
        command=headline.command(findings, findings.recommendation.point),
        warnings=[*headline.warnings(findings), *findings.problem.warnings],
        notes=headline.baseline_notes(findings),
        plots={
            name: data_url(render(plot, findings, "svg"), "svg+xml")
            for name, plot in _PLOTS.items()
        },
        adaptive=tables.adaptive_table(findings),
        peers=tables.peers_table(findings),
        references=tables.references_table(findings),
        cross_validation=tables.cross_validation_table(findings),
        convergence=convergence_table(findings),
        policies=_policy_sections(findings),
        recipe=adaptive.method if adaptive else None,
        resolved={name: json.dumps(value, ensure_ascii=False) for name, value in resolved.items()},
    )


def _policy_sections(findings: Findings) -> list[_PolicySection]:
    """The recommended policy and its rival first, then the recipe's for each λ or budget."""
    best = findings.recommendation.comparison
    points = [best.winner, best.adaptive, best.subset, *(c.adaptive for c in findings.comparisons)]
    return [
        _PolicySection(
            _title(point),
            point,
            headline.command(findings, point),
            tables.classes_table(findings.problem, point),
            tables.shown_classes(point),
            is_recommended=point is best.winner,
            is_open=point in (best.winner, best.adaptive),
        )
        for point in dict.fromkeys(points)
        if point is not None
    ]


def _title(point: Point) -> str:
    result = point.result
    parts = [wording.method_name(point.method), result.detail, point.variant]
    if result.mean_budget is not None:
        parts.append(f"mean budget {result.mean_budget:g}")
    elif result.lam is not None:
        parts.append(f"λ = {result.lam:g}")
    if point.method not in (NOTHING, "subset"):
        parts.append(f"seed {point.trial.seed}")
    return ", ".join(filter(None, parts))
