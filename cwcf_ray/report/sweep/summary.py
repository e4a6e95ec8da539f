"""A sweep's files, and its full tables and answer as `cwcf report` prints them."""

from dataclasses import replace
from functools import partial

from rich.console import Console

from cwcf_ray.core.console import say
from cwcf_ray.core.tables import print_table, to_csv
from cwcf_ray.report.subgroups import Breakdown
from cwcf_ray.report.sweep import headline, tables
from cwcf_ray.report.sweep.csv_rows import cross_validation_rows, frontier_rows
from cwcf_ray.report.sweep.warnings import sweep_warnings
from cwcf_ray.results.analysis.run import Analysis, analyse_run
from cwcf_ray.results.selection.choice import FRONTIER, INDEX, write_index
from cwcf_ray.storage.folder import RunFolder

PLOT, REPORT, CROSS_VALIDATION = "frontier.png", "report.html", "cross_validation.csv"
SUBGROUPS, PROTOCOL_PAGE = "subgroups.csv", "protocol.html"
# Every name at the top of a run's folder that results go to.
OUTPUTS = (
    INDEX,
    FRONTIER,
    PLOT,
    REPORT,
    CROSS_VALIDATION,
    SUBGROUPS,
    PROTOCOL_PAGE,
    "results",
    "policies",
)
# With more classes than this, and equal mistakes, only the report lists them.
_FEW_CLASSES = 8
_WIDEST_TEXT = 36
_WORDS = ("Method", "Class", "Settings", "Better rival", "Adaptive is")
# Left out, in this order, until a table fits the terminal. The report keeps them.
_DISPENSABLE = (
    "Adaptive J less rival's",
    "Cost's interval",
    "Linear J",
    "Better rival",
    "95% interval",
    "CEGB's J",
    "Adapt-Gbrt J",
    "BudgetPrune J",
)


def summarise(folder: RunFolder) -> Analysis:
    """Write the tables, the plot and the report of the trials that have finished."""
    # matplotlib takes a second to import, which a refused sweep needn't wait for.
    from cwcf_ray.report.plots import render_each
    from cwcf_ray.report.sweep.frontier_plot import frontier_plot
    from cwcf_ray.report.sweep.page import build_protocol_page, build_report

    analysis = analyse_run(folder)
    write_index(folder, analysis.index())
    folder.write(FRONTIER, to_csv(frontier_rows(analysis)))
    if analysis.cross_validation:
        folder.write(CROSS_VALIDATION, to_csv(cross_validation_rows(analysis)))
    if rows := Breakdown.of(analysis, analysis.recommendation.point).rows():
        folder.write(SUBGROUPS, to_csv(rows))
    png, svg = render_each(partial(frontier_plot, analysis), "png", "svg")
    folder.write(PLOT, png)
    folder.write(REPORT, build_report(analysis, svg))
    if analysis.protocol:
        folder.write(PROTOCOL_PAGE, build_protocol_page(analysis, analysis.protocol))
    else:
        folder.remove(PROTOCOL_PAGE)
    return analysis


def print_summary(analysis: Analysis, console: Console) -> None:
    problem = analysis.problem
    shown = [
        tables.search_table(analysis),
        tables.adaptive_table(analysis),
        tables.peers_table(analysis),
        tables.references_table(analysis),
        tables.outside_table(analysis),
    ]
    if len(problem.classes) <= _FEW_CLASSES or not problem.plain_loss:
        classes = tables.classes_table(analysis.recommendation.point)
        shown.append(replace(classes, title="The recommended policy on each class"))
    shown.append(tables.cross_validation_table(analysis))
    for table in shown:
        print_table(console, replace(table, words=_WORDS, dispensable=_DISPENSABLE), _WIDEST_TEXT)
    Breakdown.of(analysis, analysis.recommendation.point).show(console)
    console.print()
    first, *others = headline.headline(analysis)
    say(console, first, style="bold", wrap=True)
    say(console, *others, *(f"note: {n}" for n in headline.baseline_notes(analysis)), wrap=True)
    warnings = *problem.warnings, *sweep_warnings(analysis)
    say(console, *(f"warning: {line}" for line in warnings), style="yellow", wrap=True)
    if policy := analysis.recommendation.point.result.policy:
        say(console, f"To use it: {headline.command(analysis, policy)}")
    rival = analysis.recommendation.comparison.rival
    if rival and rival.result.policy and analysis.recommendation.point.is_adaptive:
        say(console, f"A simpler one: {analysis.folder.location(rival.result.policy)}")
    if analysis.protocol:
        say(console, f"Protocol: {analysis.folder.location(PROTOCOL_PAGE)}")
