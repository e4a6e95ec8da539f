"""The report: one HTML file that needs no network and runs no script."""

import json
from functools import partial
from typing import Any

from cwcf_ray.report import wording
from cwcf_ray.report.pages import data_url, render_page
from cwcf_ray.report.plots import render
from cwcf_ray.report.sweep import headline, paper_plots, tables
from cwcf_ray.report.sweep.frontier_plot import frontier_plot
from cwcf_ray.report.sweep.search_plot import search_plot
from cwcf_ray.report.sweep.warnings import sweep_warnings
from cwcf_ray.results.findings import Findings
from cwcf_ray.results.frontier import NOTHING, RIVALS, Point

_PLOTS = {
    "frontier": frontier_plot,
    "against_lambda": paper_plots.against_lambda,
    "training_against_test": paper_plots.training_against_test,
    "histograms": paper_plots.purchase_histograms,
    "learning_curves": paper_plots.learning_curves,
    "initial_values": paper_plots.initial_values,
    "swept_settings": paper_plots.swept_settings,
    "search": search_plot,
}


def build_report(findings: Findings) -> str:
    adaptive = findings.recommendation.comparison.adaptive
    plan = adaptive.trial.resolved if adaptive else {}
    plan = plan | ({"device": adaptive.trial.device} if adaptive and adaptive.trial.device else {})
    texts = {name: json.dumps(value, ensure_ascii=False) for name, value in plan.items()}
    return render_page(
        "report.html",
        title=f"{findings.problem.name}: what is worth buying",
        problem=findings.problem,
        accuracy=wording.accuracy_name(findings.problem).lower(),
        headline=headline.headline(findings),
        command=headline.command(findings, findings.recommendation.point),
        warnings=[*sweep_warnings(findings), *findings.problem.warnings],
        notes=headline.baseline_notes(findings),
        plots={
            name: data_url(render(partial(plot, findings), "svg"), "svg+xml")
            for name, plot in _PLOTS.items()
        },
        adaptive=tables.adaptive_table(findings),
        peers=tables.peers_table(findings),
        references=tables.references_table(findings),
        outside=tables.outside_table(findings),
        search=tables.search_table(findings),
        cross_validation=tables.cross_validation_table(findings),
        convergence=tables.convergence_table(findings),
        policies=_policy_sections(findings),
        recipe=adaptive.method if adaptive else None,
        version=adaptive.trial.recipe_version if adaptive else None,
        # A value for each feature would swamp the rest.
        resolved={name: text for name, text in texts.items() if len(text) <= 60},
    )


def _policy_sections(findings: Findings) -> list[dict[str, Any]]:
    """The recommended policy and its rival first, then the recipe's for each λ or budget."""
    best = findings.recommendation.comparison
    points = [best.winner, best.adaptive, best.rival, *(c.adaptive for c in findings.comparisons)]
    return [
        {
            "title": _title(point),
            "point": point,
            "command": headline.command(findings, point),
            "classes": tables.classes_table(findings.problem, point),
            "number": tables.number_table(point),
            "shown_classes": tables.shown_classes(point),
            "is_recommended": point is best.winner,
            "is_open": point in (best.winner, best.adaptive),
        }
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
    if point.method not in (NOTHING, *RIVALS):
        parts.append(f"seed {point.trial.seed}")
    return ", ".join(filter(None, parts))
