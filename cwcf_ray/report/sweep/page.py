"""The report and the protocol's page: each is one HTML file that fetches and runs nothing."""

import json
from functools import partial
from typing import Any

from cwcf_ray.report import wording
from cwcf_ray.report.error_scale import ErrorScale
from cwcf_ray.report.pages import data_url, render_page
from cwcf_ray.report.plots import render
from cwcf_ray.report.subgroups import NONE_DIFFER, Breakdown
from cwcf_ray.report.sweep import chooser, headline, paper_plots, tables
from cwcf_ray.report.sweep.profile import Profile
from cwcf_ray.report.sweep.search_plot import search_plot
from cwcf_ray.report.sweep.simpler import simpler_answer, simpler_table
from cwcf_ray.report.sweep.warnings import plain_warnings, sweep_warnings
from cwcf_ray.results.alternatives import alternatives, buying_everything, buys_everything
from cwcf_ray.results.findings import Findings
from cwcf_ray.results.frontier import NOTHING, PROTOCOL, RIVALS, Point

_PLOTS = {
    "against_lambda": paper_plots.against_lambda,
    "training_against_test": paper_plots.training_against_test,
    "histograms": paper_plots.purchase_histograms,
    "learning_curves": paper_plots.learning_curves,
    "initial_values": paper_plots.initial_values,
    "swept_settings": paper_plots.swept_settings,
    "search": search_plot,
}
_REASONS = {
    "total": "Of the policies tried, it has the least total of prices and mistakes.",
    "budget": "No policy within the mean budget of {:,.10g} is clearly better.",
    "knee": "Of the policies tried, it is the cheapest that does about as well as any.",
}


def build_report(findings: Findings, frontier_svg: bytes) -> str:
    best, others = findings.recommendation, alternatives(findings)
    # Buying everything would crowd the rest into a corner of the chart.
    points = chooser.choices(findings, [o.point for o in others if not buys_everything(o.point)])
    options, scale = [_option(findings, point) for point in points], ErrorScale.of(findings.problem)
    return render_page(
        "report.html",
        title=f"{findings.problem.name}: what is worth buying",
        problem=findings.problem,
        scale=scale,
        best=options[points.index(best.point)],
        reason=_REASONS[best.reason].format(best.comparison.goal.mean_budget),
        folds=list(headline.over_folds(findings)),
        command=headline.folder_command(findings),
        simpler=simpler_answer(findings, others),
        alternatives=simpler_table(findings, others),
        warnings=plain_warnings(findings),
        none_differ=NONE_DIFFER,
        options=options,
        chart=chooser.chart(points, points.index(best.point), scale),
        protocol=findings.protocol and _option(findings, findings.protocol),
        no_protocol=[note for t in findings.trials if t.protocol for note in t.notes][-1:],
        **_for_researchers(findings, frontier_svg),
    )


def build_protocol_page(findings: Findings, protocol: Point) -> str:
    return render_page(
        "protocol.html",
        title=f"{findings.problem.name}: a protocol for {findings.problem.label}",
        problem=findings.problem,
        protocol=_option(findings, protocol),
    )


def _option(findings: Findings, point: Point) -> dict[str, Any]:
    return {
        "point": point,
        "profile": Profile(point, buying_everything(findings)),
        "kind": point.method if point.method in (NOTHING, PROTOCOL, *RIVALS) else "adaptive",
        "title": _title(point),
        "command": headline.command(findings, point),
        "subgroups": Breakdown.of(findings, point),
        "classes": tables.classes_table(findings.problem, point),
        "shown_classes": tables.shown_classes(point),
        "is_recommended": point is findings.recommendation.point,
    }


def _for_researchers(findings: Findings, frontier_svg: bytes) -> dict[str, Any]:
    adaptive = findings.recommendation.comparison.adaptive
    plan = adaptive.trial.resolved if adaptive else {}
    plan = plan | ({"device": adaptive.trial.device} if adaptive and adaptive.trial.device else {})
    texts = {name: json.dumps(value, ensure_ascii=False) for name, value in plan.items()}
    plain = plain_warnings(findings)
    plots = {name: render(partial(plot, findings), "svg") for name, plot in _PLOTS.items()}
    plots["frontier"] = frontier_svg
    return {
        "accuracy": wording.accuracy_name(findings.problem).lower(),
        "headline": headline.headline(findings),
        "further_warnings": [line for line in sweep_warnings(findings) if line not in plain],
        "notes": headline.baseline_notes(findings),
        "plots": {name: data_url(svg, "svg+xml") for name, svg in plots.items()},
        "adaptive": tables.adaptive_table(findings),
        "peers": tables.peers_table(findings),
        "references": tables.references_table(findings),
        "outside": tables.outside_table(findings),
        "search": tables.search_table(findings),
        "cross_validation": tables.cross_validation_table(findings),
        "convergence": tables.convergence_table(findings),
        "recipe": adaptive.method if adaptive else None,
        "version": adaptive.trial.recipe_version if adaptive else None,
        # A value for each feature would swamp the rest.
        "resolved": {name: text for name, text in texts.items() if len(text) <= 60},
    }


def _title(point: Point) -> str:
    result = point.result
    parts = [wording.method_name(point.method), result.detail, point.variant]
    if result.mean_budget is not None:
        parts.append(f"mean budget {result.mean_budget:g}")
    elif result.lam is not None:
        parts.append(f"λ = {result.lam:g}")
    if point.method not in (NOTHING, PROTOCOL, *RIVALS):
        parts.append(f"seed {point.trial.seed}")
    return ", ".join(filter(None, parts))
