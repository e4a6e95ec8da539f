"""The closing table and the answer, for the terminal."""

from dataclasses import replace

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable
from rich.text import Text

from cwcf_ray.core.text import for_terminal
from cwcf_ray.report.sweep import tables
from cwcf_ray.report.sweep.summary import Summary

# With more classes than this, and equal mistakes, only the report lists them.
_FEW_CLASSES = 8
_WIDEST_TEXT = 36
_TEXT_COLUMNS = ("Method", "Class", "Settings", "Adaptive is")
# Left out, in this order, until a table fits the terminal. The report keeps them.
_DISPENSABLE = ("Adaptive J less subset's", "Cost's interval", "Linear J", "95% interval")


def print_summary(summary: Summary, console: Console | None = None) -> None:
    console = console or Console()
    findings = summary.findings
    problem = findings.problem
    makers = (tables.adaptive_table, tables.peers_table, tables.references_table)
    shown = [make(findings) for make in makers]
    if len(problem.classes) <= _FEW_CLASSES or not problem.plain_loss:
        classes = tables.classes_table(problem, findings.recommendation.point)
        shown.append(replace(classes, title="The recommended policy on each class"))
    shown.append(tables.cross_validation_table(findings))
    for table in shown:
        if table.rows:
            _print_table(console, table)
    console.print()
    for index, line in enumerate(summary.headline):
        console.print(_text(line, "" if index else "bold"))
    for line in summary.notes:
        console.print(_text(f"note: {line}"))
    for line in summary.warnings:
        console.print(_text(f"warning: {line}", "yellow"))
    if summary.command:
        console.print(_text(f"To use it: {summary.command}"), soft_wrap=True)


def _print_table(console: Console, table: tables.Table) -> None:
    # Headers may wrap, but a figure is never cut or folded.
    widths = {
        column: max(
            *map(len, header.split()),
            *(min(_WIDEST_TEXT, _text(row[column]).cell_len) for row in table.rows),
        )
        for column, header in enumerate(table.headers)
    }
    for header in _DISPENSABLE:
        if _width(widths) > console.width and header in table.headers:
            del widths[table.headers.index(header)]
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    grid.width = _width(widths)
    for column, width in widths.items():
        header = table.headers[column]
        side: JustifyMethod = "left" if header in _TEXT_COLUMNS else "right"
        grid.add_column(_text(header), justify=side, width=width, overflow="fold")
    for row in table.rows:
        grid.add_row(*(_text(row[column]) for column in widths))
    console.print()
    console.print(_text(table.title, "bold"))
    console.print(grid, crop=False)
    if table.note:
        console.print(_text(table.note, "dim"))


def _width(widths: dict[int, int]) -> int:
    return sum(widths.values()) + 2 * (len(widths) - 1)


def _text(line: str, style: str = "") -> Text:
    return Text(for_terminal(line), style)
