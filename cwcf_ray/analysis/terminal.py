"""The closing table and the answer, for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from cwcf_ray.analysis import tables
from cwcf_ray.analysis.summary import Summary
from cwcf_ray.text import for_terminal

# Plain accuracy says enough of more classes than this; the report has them all.
_FEW_CLASSES = 8


def print_summary(summary: Summary, console: Console | None = None) -> None:
    console = console or Console()
    findings = summary.findings
    problem = findings.problem
    shown = [tables.targets_table(findings, wide=False), tables.references_table(findings)]
    if len(problem.classes) <= _FEW_CLASSES or not problem.plain_loss:
        classes = tables.classes_table(problem, findings.recommendation.point)
        title = "The recommended policy on each class"
        shown.append(tables.Table(title, classes.headers, classes.rows, classes.note))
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
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, header in enumerate(table.headers):
        # Headers may wrap, but a figure is never cut or folded.
        width = max(len(word) for word in header.split())
        width = max(width, *(min(36, _text(row[column]).cell_len) for row in table.rows))
        is_text = header in ("Method", "Class", "Settings", "Against subset")
        justify = "left" if is_text else "right"
        grid.add_column(_text(header), justify=justify, width=width, overflow="fold")  # type: ignore[arg-type]
    for row in table.rows:
        grid.add_row(*map(_text, row))
    grid.width = console.measure(grid, options=console.options.update(width=1000)).maximum
    console.print()
    console.print(_text(table.title, "bold"))
    console.print(grid, crop=False)
    if table.note:
        console.print(_text(table.note, "dim"))


def _text(line: str, style: str = "") -> Text:
    return Text(for_terminal(line), style)
