"""The report and the protocol's page: each is one HTML file that fetches and runs nothing."""

import json
from functools import partial
from typing import Any

from cwcf_ray.report.pages import data_url, render_page
from cwcf_ray.report.plots import render
from cwcf_ray.report.subgroups import NONE_DIFFER, Breakdown
from cwcf_ray.report.sweep import chooser, headline, paper_plots, tables
from cwcf_ray.report.sweep.chart import chart
from cwcf_ray.report.sweep.methods import SIMPLE_METHODS, method_name
from cwcf_ray.report.sweep.origin import origin
from cwcf_ray.report.sweep.profile import Profile
from cwcf_ray.report.sweep.protocol_sheet import ProtocolSheet
from cwcf_ray.report.sweep.reason import reason
from cwcf_ray.report.sweep.records import Records
from cwcf_ray.report.sweep.search_plot import search_plot
from cwcf_ray.report.sweep.simpler import PAIRED, against_recommended, simpler_answer, simpler_table
from cwcf_ray.report.sweep.warnings import plain_warnings, sweep_warnings
from cwcf_ray.results.analysis.alternatives import alternatives, buying_everything, buys_everything
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.frontier import Point

_PLOTS = {
    "against_lambda": paper_plots.against_lambda,
    "training_against_test": paper_plots.training_against_test,
    "histograms": paper_plots.purchase_histograms,
    "learning_curves": paper_plots.learning_curves,
    "initial_values": paper_plots.initial_values,
    "swept_settings": paper_plots.swept_settings,
    "search": search_plot,
}


def build_report(analysis: Analysis, frontier_svg: bytes) -> str:
    best, others = analysis.recommendation, alternatives(analysis)
    # Buying everything would crowd the rest into a corner of the chart.
    points = chooser.choices(analysis, [o.point for o in others if not buys_everything(o.point)])
    named = enumerate(zip(points, chooser.names(points), strict=True), 1)
    options = [_option(analysis, point) | {"number": n, "name": name} for n, (point, name) in named]
    at, protocol = points.index(best.point), analysis.protocol
    return render_page(
        "report.html",
        title=f"{analysis.problem.name}: what is worth buying",
        problem=analysis.problem,
        origin=origin(analysis, best.point),
        best=options[at],
        reason=reason(analysis),
        folds=list(headline.plainly_over_folds(analysis)),
        command=best.point.result.policy and headline.command(analysis),
        simpler=simpler_answer(analysis, others),
        alternatives=simpler_table(analysis, others),
        paired=PAIRED,
        warnings=plain_warnings(analysis),
        records=Records.of(analysis),
        running=headline.plainly_against_running(analysis),
        none_differ=NONE_DIFFER,
        options=options,
        charts=[
            chart(points, at, metric, analysis.past_orders)
            for metric in analysis.problem.metrics
            if metric.worse
        ],
        protocol=protocol and _sheet(analysis, protocol),
        protocol_command=protocol and headline.command(analysis, protocol.result.policy or ""),
        no_protocol=[note for t in analysis.trials if t.protocol for note in t.notes][-1:],
        **_for_researchers(analysis, frontier_svg),
    )


def build_protocol_page(analysis: Analysis, protocol: Point) -> str:
    sheet = _sheet(analysis, protocol)
    return render_page("protocol.html", title=sheet.title, protocol=sheet)


def _sheet(analysis: Analysis, protocol: Point) -> ProtocolSheet:
    return ProtocolSheet(analysis, Profile(protocol, buying_everything(analysis)))


def _option(analysis: Analysis, point: Point) -> dict[str, Any]:
    is_recommended = point is analysis.recommendation.point
    return {
        "point": point,
        "profile": Profile(point, buying_everything(analysis)),
        "kind": point.method if point.method in SIMPLE_METHODS else "adaptive",
        "title": _title(point),
        "command": point.result.policy and headline.command(analysis, point.result.policy),
        "subgroups": Breakdown.of(analysis, point),
        "classes": tables.classes_table(point),
        "is_recommended": is_recommended,
        "against": "" if is_recommended else against_recommended(analysis, point),
    }


def _for_researchers(analysis: Analysis, frontier_svg: bytes) -> dict[str, Any]:
    adaptive = analysis.recommendation.comparison.adaptive
    plan = adaptive.trial.resolved if adaptive else {}
    plan = plan | ({"device": adaptive.trial.device} if adaptive and adaptive.trial.device else {})
    texts = {name: json.dumps(value, ensure_ascii=False) for name, value in plan.items()}
    plain = plain_warnings(analysis)
    plots = {name: render(partial(plot, analysis), "svg") for name, plot in _PLOTS.items()}
    plots["frontier"] = frontier_svg
    return {
        "accuracy": analysis.problem.words.task.score_name.lower(),
        "headline": headline.headline(analysis),
        "further_warnings": [line for line in sweep_warnings(analysis) if line not in plain],
        "notes": headline.baseline_notes(analysis),
        "plots": {name: data_url(svg, "svg+xml") for name, svg in plots.items()},
        "adaptive": tables.adaptive_table(analysis),
        "peers": tables.peers_table(analysis),
        "references": tables.references_table(analysis),
        "outside": tables.outside_table(analysis),
        "search": tables.search_table(analysis),
        "cross_validation": tables.cross_validation_table(analysis),
        "convergence": tables.convergence_table(analysis),
        "recipe": adaptive.method if adaptive else None,
        "version": adaptive.trial.recipe_version if adaptive else None,
        # A value for each feature would swamp the rest.
        "resolved": {name: text for name, text in texts.items() if len(text) <= 60},
    }


def _title(point: Point) -> str:
    result = point.result
    parts = [method_name(point.method), result.detail, point.variant]
    if result.mean_budget is not None:
        parts.append(f"mean budget {result.mean_budget:g}")
    elif result.lam is not None:
        parts.append(f"λ = {result.lam:g}")
    if point.method not in SIMPLE_METHODS:
        parts.append(f"seed {point.trial.seed}")
    return ", ".join(filter(None, parts))
