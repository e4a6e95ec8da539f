"""A small clinic table, and ways to save and load it."""

import csv
import io

import numpy as np
import openpyxl
import pytest

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings

HEADER = ["age", "dose", "city", "smoker", "label"]
CITIES = ["Köln", "Zürich", "Lyon, Est"]
ROWS = [
    [
        20 + row * 7 % 50,
        None if row % 10 == 3 else row * 7 % 30 * 123.25,
        CITIES[row % 3],
        row % 4 == 0,
        "ill" if row % 5 < 2 else "well",
    ]
    for row in range(30)
]


def as_csv(rows=(HEADER, *ROWS), delimiter=",", number=str, blank="", **options):
    def cell(value):
        return blank if value is None else number(value) if isinstance(value, float) else value

    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", **options)
    writer.writerows([map(cell, row) for row in rows])
    return text.getvalue()


COLUMNS = dict(zip(HEADER, map(list, zip(*ROWS, strict=True)), strict=True))
CLEAN = as_csv()
LINES = CLEAN.splitlines(keepends=True)


def save(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def load(source, /, **settings):
    if isinstance(source, str) or hasattr(source, "exists"):
        return load_problem(ProblemSettings.parse({"data": source, **settings}))
    return load_problem(ProblemSettings.parse(settings), data=source)


def refusal(source, /, **settings):
    with pytest.raises(CwcfError) as caught:
        load(source, **settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def warned(problem, *words):
    return any(all(word in warning for word in words) for warning in problem.data.warnings)


def with_column(cells, **settings):
    """A problem whose training rows hold exactly `cells`, in order, as the column x."""
    count = len(cells)
    table = {
        "x": [*cells, cells[0], cells[0]],
        "other": list(range(count + 2)),
        "label": [row % 2 for row in range(count + 2)],
        "split": ["train"] * count + ["validation", "test"],
    }
    return load(table, split_column="split", blank_is_result="all", **settings)


def assert_values(actual, expected):
    np.testing.assert_array_equal(actual, np.array(expected, np.float32))


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"
