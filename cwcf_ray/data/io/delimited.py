"""CSV, TSV and their kin, read as text so that no cell changes before its column is understood."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.table import Origin, Table
from cwcf_ray.data.io.charsets import detect_encoding
from cwcf_ray.data.io.delimited_rows import Body
from cwcf_ray.data.io.header import HEAD_ROWS, find_header, is_filler, text_table, tidy
from cwcf_ray.data.io.location import Location
from cwcf_ray.settings.problem import FileSettings

# On a tie the earlier wins, since commas also come inside numbers.
_DELIMITERS = "\t;|,"


def read_delimited(
    location: Location, settings: FileSettings, expected: Collection[str], origin: Origin
) -> Iterator[Table]:
    encoding = settings.encoding or detect_encoding(location, origin)
    try:
        yield from tidy(_pieces(location, encoding, settings, expected, origin), expected)
    except UnicodeError:
        raise CwcfError(
            f"{origin.name} is not all {encoding}. Name its encoding with --encoding."
        ) from None
    except csv.Error:
        raise CwcfError(
            f'{origin.name} has a huge cell. Look for a quote (") that is never closed.'
        ) from None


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
    header = find_header([row for row, _ in head], settings, expected, origin)
    skipped += head[header.start - 1][1] if header.start else 0
    last = lines[head[header.start][1] - 1] if header.start < len(head) else ""
    spaced = 0 < last.count(delimiter + " ") >= last.count(delimiter) - 1
    yield text_table(origin, header.names, [], [])
    with _open(location, encoding) as file:
        for _ in itertools.islice(file, skipped):
            pass
        yield from Body(origin, header.names, delimiter, spaced).read(file, skipped + 1)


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
