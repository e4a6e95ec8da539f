"""What a sweep ends with: its files, and its closing tables and answer in the terminal."""

from dataclasses import replace
from functools import partial

from rich.console import Console

from cwcf_ray.report.subgroups import Breakdown
from cwcf_ray.report.sweep import headline, tables
from cwcf_ray.report.sweep.csv_rows import cross_validation_rows, frontier_rows
from cwcf_ray.report.sweep.warnings import sweep_warnings
from cwcf_ray.report.table import plain, print_table, to_csv
from cwcf_ray.results.choice import FRONTIER, INDEX, write_index
from cwcf_ray.results.findings import Findings, read_findings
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


def summarise(folder: RunFolder) -> Findings:
    """Write the tables, the plot and the report of the trials that have finished."""
    # matplotlib takes a second to import, which a refused sweep needn't wait for.
    from cwcf_ray.report.plots import render_each
    from cwcf_ray.report.sweep.frontier_plot import frontier_plot
    from cwcf_ray.report.sweep.page import build_protocol_page, build_report

    findings = read_findings(folder)
    write_index(folder, findings.index())
    folder.write(FRONTIER, to_csv(frontier_rows(findings)))
    if findings.cross_validation:
        folder.write(CROSS_VALIDATION, to_csv(cross_validation_rows(findings)))
    if rows := Breakdown.of(findings, findings.recommendation.point).rows():
        folder.write(SUBGROUPS, to_csv(rows))
    png, svg = render_each(partial(frontier_plot, findings), "png", "svg")
    folder.write(PLOT, png)
    folder.write(REPORT, build_report(findings, svg))
    if findings.protocol:
        folder.write(PROTOCOL_PAGE, build_protocol_page(findings, findings.protocol))
    else:
        folder.remove(PROTOCOL_PAGE)
    return findings


def print_summary(findings: Findings, console: Console) -> None:
    problem = findings.problem
    shown = [
        tables.search_table(findings),
        tables.adaptive_table(findings),
        tables.peers_table(findings),
        tables.references_table(findings),
        tables.outside_table(findings),
    ]
    if len(problem.classes) <= _FEW_CLASSES or not problem.plain_loss:
        classes = tables.classes_table(problem, findings.recommendation.point)
        shown.append(replace(classes, title="The recommended policy on each class"))
    shown.append(tables.cross_validation_table(findings))
    for table in shown:
        if table.rows:
            fitted = replace(table, words=_WORDS, dispensable=_DISPENSABLE)
            print_table(console, fitted, _WIDEST_TEXT)
    Breakdown.of(findings, findings.recommendation.point).show(console)
    console.print()
    for index, line in enumerate(headline.headline(findings)):
        console.print(plain(line, "" if index else "bold"))
    for line in headline.baseline_notes(findings):
        console.print(plain(f"note: {line}"))
    for line in sweep_warnings(findings):
        console.print(plain(f"warning: {line}", "yellow"))
    if command := headline.command(findings, findings.recommendation.point):
        console.print(plain(f"To use it: {command}"), soft_wrap=True)
    if findings.protocol:
        console.print(plain(f"Protocol: {findings.folder.location(PROTOCOL_PAGE)}"), soft_wrap=True)
