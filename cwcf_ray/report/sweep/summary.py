"""From a run's saved trials to frontier.csv, the plot and the report."""

from dataclasses import dataclass, field
from typing import Any

from cwcf_ray.report.sweep import headline
from cwcf_ray.report.sweep.csv_rows import Row, cross_validation_rows, frontier_rows, to_csv
from cwcf_ray.results.findings import Findings, read_findings
from cwcf_ray.storage.folder import RunFolder

FRONTIER, PLOT, REPORT = "frontier.csv", "frontier.png", "report.html"
CROSS_VALIDATION = "cross_validation.csv"
# Every name at the top of a run's folder that analysis writes.
OUTPUTS = (FRONTIER, PLOT, REPORT, CROSS_VALIDATION, "results", "policies")


@dataclass(frozen=True)
class Summary:
    # The answer in plain words, a sentence each.
    headline: list[str]
    # The command that puts the recommended policy to work; None if that is to buy nothing.
    command: str | None
    warnings: list[str]
    # Caps that a baseline reached, and what it can't express.
    notes: list[str]
    # Those of frontier.csv and of cross_validation.csv. An empty cell is None.
    rows: list[Row] = field(repr=False)
    cross_validation: list[Row] = field(repr=False)
    findings: Findings = field(repr=False)

    def table(self) -> Any:
        """frontier.csv's rows as a pyarrow table."""
        import pyarrow

        return pyarrow.Table.from_pylist(self.rows)


def load_summary(folder: RunFolder) -> Summary:
    """Summarise the trials that have finished, and write nothing."""
    findings = read_findings(folder)
    return Summary(
        headline.headline(findings),
        headline.command(findings, findings.recommendation.point),
        headline.warnings(findings),
        headline.baseline_notes(findings),
        frontier_rows(findings),
        cross_validation_rows(findings),
        findings,
    )


def summarise(folder: RunFolder) -> Summary:
    """Summarise the trials that have finished, and write the tables, the plot and the report."""
    summary = load_summary(folder)
    folder.write(FRONTIER, to_csv(summary.rows))
    if summary.cross_validation:
        folder.write(CROSS_VALIDATION, to_csv(summary.cross_validation))
    # matplotlib takes a second to import, which opening a finished sweep needn't pay.
    from cwcf_ray.report.plots import render
    from cwcf_ray.report.sweep.frontier_plot import frontier_plot
    from cwcf_ray.report.sweep.page import build_report

    folder.write(PLOT, render(frontier_plot, summary.findings, "png") or b"")
    folder.write(REPORT, build_report(summary.findings))
    return summary
