"""The rows of a delimited file, a block at a time.

pyarrow parses each block, and the csv module takes over a block that pyarrow can't. pyarrow's own
streaming reader is not used: its read-ahead thread can hang the process if reading stops early.
"""

import csv
import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.decimals import holds
from cwcf_ray.data.cells.table import Origin, Table, counted, shorten
from cwcf_ray.data.io.header import is_filler, text_table

# Characters. A wide table gets more, since each column of each block has a fixed cost.
_BLOCK, _BLOCK_PER_COLUMN = 1 << 20, 1 << 13
# A row of this is added to each block. It is swallowed if the block ends inside quotes.
_END = "\x1e"


@dataclass(frozen=True)
class Body:
    origin: Origin
    names: list[str]
    delimiter: str
    # Whether a space follows each separator.
    spaced: bool

    def read(self, file: TextIO, first_row: int) -> Iterator[Table]:
        size = max(_BLOCK, _BLOCK_PER_COLUMN * len(self.names))
        while text := file.read(size) + file.readline():
            piece = self._with_pyarrow(text, first_row) or self._with_csv(text, file, first_row)
            self._check_quotes(piece)
            first_row += len(piece)
            yield piece

    def _skips_spaces(self, text: str) -> bool:
        return self.delimiter == " " or f'{self.delimiter} "' in text

    def _with_pyarrow(self, text: str, first_row: int) -> Table | None:
        if self._skips_spaces(text):
            return None
        ending = "" if text.endswith(("\n", "\r")) else "\n"
        sink = pa.BufferOutputStream()
        sink.write((text + ending + self.delimiter.join(_END * len(self.names)) + "\n").encode())
        block = sink.getvalue()
        try:
            cells = pyarrow.csv.read_csv(
                block,
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(block), column_names=self.names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        if len(cells) < 2 or cells.column(0)[-1].as_py() != _END:
            return None
        cells = cells[:-1]
        if self.spaced:
            cells = pa.table([pc.utf8_ltrim(column, " ") for column in cells.columns], self.names)
        return Table(self.origin, cells, np.arange(first_row, first_row + len(cells)))

    def _with_csv(self, text: str, file: TextIO, first_row: int) -> Table:
        """If the block ends inside quotes, this reads on to the end of that row."""
        lines = io.StringIO(text, newline="").readlines()
        reader = csv.reader(
            itertools.chain(lines, file, [_END]),
            delimiter=self.delimiter,
            skipinitialspace=self.spaced or self._skips_spaces(text),
        )
        rows = []
        for at, row in enumerate(reader, first_row):
            if row and row[-1].endswith(_END):
                raise self._unclosed(at)
            if len(row) != len(self.names) and not is_filler(row):
                raise CwcfError(
                    f"Row {at} of {self.origin.name} has {counted(len(row), 'cell')}, not "
                    f"{len(self.names)}: {shorten(self.delimiter.join(row))!r}. Mend or remove "
                    f"it, or if {self.delimiter!r} is not the separator, pass --delimiter."
                )
            rows.append([""] * len(self.names) if is_filler(row) else row)
            if reader.line_num >= len(lines):
                break
        return text_table(self.origin, self.names, rows, range(first_row, first_row + len(rows)))

    def _check_quotes(self, piece: Table) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        gaps = len(self.names) - 1
        for cells in piece.cells.itercolumns():
            if gaps > 1 and (holds(cells, "\n") or holds(cells, "\r")):
                for row, cell in zip(piece.rows, cells.to_pylist(), strict=True):
                    between = cell.splitlines()[1:-1]
                    if between and all(line.count(self.delimiter) == gaps for line in between):
                        raise self._unclosed(row)

    def _unclosed(self, row: int) -> CwcfError:
        return CwcfError(
            f'A quote (") in row {row} of {self.origin.name} is not closed, and swallows the '
            "rows after it."
        )
