"""Tables of text for a terminal or a page, and rows for a CSV file."""

import csv
import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable

from cwcf_ray.core.console import plain
from cwcf_ray.core.text import for_cell

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class TextTable:
    title: str = ""
    headers: Sequence[str] = ()
    rows: Sequence[list[str]] = ()
    note: str = ""
    # The headers of columns that hold words, not figures.
    words: Collection[str] = ()
    # Left out, in this order, until the table fits a terminal.
    dispensable: Sequence[str] = ()

    @classmethod
    def of(
        cls, title: str, rows: list[dict[str, str]], *notes: str, words: Collection[str] = ()
    ) -> Self:
        """From cells by header. Empty columns are left out."""
        headers = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
        cells = [[row[name] for name in headers] for row in rows]
        return cls(title, headers, cells, " ".join(notes), words)


def print_table(console: Console, table: TextTable, widest_cell: int = 200) -> None:
    """Headers may wrap, but a figure is never cut or folded."""
    if not table.rows:
        return
    widths = {
        column: max(
            *map(len, header.split()),
            *(min(widest_cell, plain(row[column]).cell_len) for row in table.rows),
        )
        for column, header in enumerate(table.headers)
    }
    for header in table.dispensable:
        if _width(widths) > console.width and header in table.headers:
            del widths[table.headers.index(header)]
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    grid.width = _width(widths)
    for column, width in widths.items():
        header = table.headers[column]
        side: JustifyMethod = "left" if header in table.words else "right"
        grid.add_column(plain(header), justify=side, width=width, overflow="fold")
    for row in table.rows:
        grid.add_row(*(plain(row[column]) for column in widths))
    console.print()
    if table.title:
        console.print(plain(table.title, "bold"))
    console.print(grid, crop=False)
    if table.note:
        console.print(plain(table.note, "dim"))


def to_csv(rows: Sequence[Row], line_end: str = "\r\n") -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=line_end)
    writer.writerow(map(for_cell, rows[0]))
    writer.writerows(map(_cell, row.values()) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return for_cell(value) if isinstance(value, str) else value


def _width(widths: dict[int, int]) -> int:
    return sum(widths.values()) + 2 * (len(widths) - 1)
