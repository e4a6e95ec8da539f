"""CSV, TSV and their kin, read as text so that no cell changes before its column is understood."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cwcf_ray.data.charsets import detect_encoding
from cwcf_ray.data.layout import HEAD_ROWS, find_layout, is_filler, text_table, tidy
from cwcf_ray.data.location import Location
from cwcf_ray.data.table import Origin, Table, counted, shorten
from cwcf_ray.errors import CwcfError
from cwcf_ray.settings.problem import FileSettings

# On a tie the earlier wins, since commas also come inside numbers.
_DELIMITERS = "\t;|,"


def read_delimited(
    location: Location, settings: FileSettings, expected: Collection[str], origin: Origin
) -> Iterator[Table]:
    encoding = settings.encoding or detect_encoding(location, origin)
    try:
        yield from tidy(_pieces(location, encoding, settings, expected, origin), expected)
    except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            reason = f"is not all {encoding}. Name its encoding with --encoding"
        elif "straddl" in str(error) or "field limit" in str(error):
            reason = 'has a huge cell. Look for a quote (") that is never closed'
        else:
            raise
        raise CwcfError(f"{origin.name} {reason}.") from None


def _pieces(
    location: Location,
    encoding: str,
    settings: FileSettings,
    expected: Collection[str],
    origin: Origin,
) -> Iterator[Table]:
    skipped = settings.skip_rows or 0
    with _open(location, encoding) as file:
        lines = list(itertools.islice(file, skipped, skipped + HEAD_ROWS))
    if lines and lines[0].lstrip().startswith(('{"', "[{", "<?xml", "<!DOCTYPE", "<html")):
        raise CwcfError(f"{origin.name} holds JSON or markup. Save it as CSV or Parquet.")
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
    if declared:
        lines, skipped = lines[1:], skipped + 1
    delimiter = settings.delimiter or (declared[1] if declared else _detect_delimiter(lines))
    origin.delimiter = delimiter

    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    head = [(row, reader.line_num) for row in reader]
    layout = find_layout([row for row, _ in head], settings, expected, origin)
    skipped += head[layout.start - 1][1] if layout.start else 0
    yield text_table(origin, layout.names, [], [])
    if len(lines) < HEAD_ROWS and layout.start == len(head):
        return

    # pyarrow is far faster, but can't read a quote after a space, or runs of spaces.
    if delimiter == " " or any(f'{delimiter} "' in line for line in lines):
        pieces = _read_slowly(location, encoding, layout.names, skipped, origin)
    else:
        block = max(1 << 20, 8 * sum(map(len, lines)) + 1024 * skipped)
        pieces = _read_fast(location, encoding, layout.names, skipped, origin, block)
    last = lines[head[layout.start][1] - 1] if layout.start < len(head) else ""
    spaced = 0 < last.count(delimiter + " ") >= last.count(delimiter) - 1
    for piece in pieces:
        _check_quotes(piece)
        if spaced:
            trimmed = [pc.utf8_ltrim(cells, " ") for cells in piece.cells.itercolumns()]
            piece = replace(piece, cells=pa.table(trimmed, piece.names))
        yield piece


def _open(location: Location, encoding: str) -> io.TextIOWrapper:
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    return io.TextIOWrapper(location.stream(), encoding, newline="")


def _detect_delimiter(lines: list[str]) -> str:
    def agreement(delimiter: str) -> int:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            widths = Counter(len(row) for row in rows if not is_filler(row))
        except csv.Error:
            return 0
        width, count = max(widths.items(), key=lambda entry: entry[::-1], default=(0, 0))
        return count if width > 1 else 0

    best = max(_DELIMITERS, key=agreement)
    if agreement(best):
        return best
    return " " if agreement(" ") == sum(bool(line.strip()) for line in lines) > 1 else ","


def _read_fast(
    location: Location, encoding: str, names: list[str], skipped: int, origin: Origin, block: int
) -> Iterator[Table]:
    assert origin.delimiter
    delimiter = origin.delimiter
    fillers: list[int] = []
    ragged: list[CwcfError] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if is_filler(row.text.split(delimiter)):
            fillers.append(row.number)
            return "skip"
        ragged.append(_ragged(origin, row.number, row.text, row.actual_columns, len(names)))
        return "error"

    reading = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=min(block, 1 << 30),
        skip_rows=skipped,
        column_names=names,
        encoding="utf8" if encoding.startswith("utf-8") else encoding,
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=delimiter,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=on_ragged,
    )
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    following = skipped + 1
    try:
        with pyarrow.csv.open_csv(location.stream(), reading, parsing, as_text) as reader:
            for batch in reader:
                numbers = np.arange(following, following + len(batch) + len(fillers))
                numbers = numbers[~np.isin(numbers, fillers)][: len(batch)]
                following = int(numbers.max(initial=following - 1)) + 1
                yield Table(origin, pa.Table.from_batches([batch]), numbers)
    except pa.ArrowInvalid:
        if ragged:
            raise ragged[0] from None
        raise


def _read_slowly(
    location: Location, encoding: str, names: list[str], skipped: int, origin: Origin
) -> Iterator[Table]:
    assert origin.delimiter
    with _open(location, encoding) as file:
        lines = itertools.islice(file, skipped, None)
        reader = csv.reader(lines, delimiter=origin.delimiter, skipinitialspace=True)
        rows = ((at, row) for at, row in enumerate(reader, skipped + 1) if not is_filler(row))
        while batch := list(itertools.islice(rows, 8192)):
            for at, row in batch:
                if len(row) != len(names):
                    raise _ragged(origin, at, origin.delimiter.join(row), len(row), len(names))
            yield text_table(origin, names, [row for _, row in batch], [at for at, _ in batch])


def _ragged(origin: Origin, row: int, text: str, found: int, wanted: int) -> CwcfError:
    return CwcfError(
        f"Row {row} of {origin.name} has {counted(found, 'cell')}, not {wanted}: "
        f"{shorten(text)!r}. Mend or remove it, or if {origin.delimiter!r} is not the separator, "
        "pass --delimiter."
    )


def _check_quotes(piece: Table) -> None:
    """A quote that is never closed swallows the rows after it into one cell."""
    gaps = len(piece.names) - 1
    swallowed = rf"[\r\n](?:[^\r\n]*?\x{ord(piece.origin.delimiter or ','):02x}){{{min(gaps, 50)}}}"
    for name, cells in zip(piece.names, piece.cells.itercolumns(), strict=True):
        text = b"".join(chunk.buffers()[2] or b"" for chunk in cells.chunks)
        if gaps > 1 and (b"\n" in text or b"\r" in text):
            for at in np.flatnonzero(pc.match_substring_regex(cells, swallowed).to_numpy()):
                lines = cells[int(at)].as_py().splitlines()
                if lines[1:] and lines[1].count(piece.origin.delimiter) == gaps:
                    raise CwcfError(
                        f'A quote (") in row {piece.rows[at]}, column {name!r} of '
                        f"{piece.origin.name} is not closed, and swallows the rows after it."
                    )
