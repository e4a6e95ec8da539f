"""One value means one thing: trained through any route, a column reads alike through every other.

A policy decides from converted values alone, so equal values mean equal decisions.
"""

from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pytest

from cwcf_ray import CostlyFeatureClassifier, CwcfError
from cwcf_ray.data.cells.values import convert
from cwcf_ray.data.io.reading import read_table
from cwcf_ray.data.prepare.new_rows import read_values
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.serving.cases.readers import Readers, read_many
from cwcf_ray.settings.problem import ProblemSettings
from tests.data.tables import assert_values

ROWS = 60
START = pd.Timestamp("2023-01-01")


def each(make, dtype=None):
    return lambda numbers: pd.Series([make(int(n)) for n in numbers], dtype=dtype)


def few(make):
    return lambda numbers: make(numbers % 4)


def category(make):
    return lambda numbers: make(numbers % 4).astype("category")


# From whole numbers below 1,000 to a column.
TYPES = {
    "integer": each(lambda n: n - 500),
    "nullable integer": each(int, "Int64"),
    "epoch seconds": each(lambda n: 2 * 10**9 + n),
    "float": each(lambda n: n / 7),
    "float32": each(lambda n: n / 7, "float32"),
    "decimal": each(lambda n: Decimal(n).scaleb(-2)),
    "truth": each(lambda n: n % 2 == 0),
    "nullable truth": each(lambda n: n % 2 == 0, "boolean"),
    "yes and no": each(lambda n: ["Yes", "no"][n % 2]),
    "text": each(lambda n: ["T", "F", "N", "Köln"][n % 4]),
    "bytes": few(each(lambda n: b"abcd"[n : n + 1])),
    "bands": few(each(["<100", "100<=X<500", ">=500", "<100"].__getitem__)),
    "codes": each(lambda n: ["250.0", "250.00", *["V45"] * 4][n % 6]),
    "unit": each("{} mg".format),
    "percent": each(lambda n: f"{n / 10:g}%"),
    "date": each(lambda n: date(2023, 1, 1) + timedelta(n)),
    "moment": each(lambda n: START + timedelta(hours=n)),
    "zoned moment": each(lambda n: START.tz_localize("Asia/Tokyo") + timedelta(hours=n)),
    "duration": each(lambda n: timedelta(minutes=7 * n - 60)),
    "short duration": few(each(lambda n: timedelta(seconds=n + 0.5))),
    "time of day": each(lambda n: time(n // 60, n % 60, 30)),
    "few times of day": few(each(lambda n: time(6 * n))),
    "month": each(lambda n: pd.Period("2020-01", "M") + n),
    "quarter": few(each(lambda n: pd.Period("2020Q1") + n)),
    "year": each(lambda n: pd.Period("2000", "Y") + n % 30),
    "interval": few(each(lambda n: pd.Interval(n, n + 1))),
    "pd.cut": lambda numbers: pd.Series(pd.cut(numbers, [-1, 250, 500, 1000])),
    "text category": category(each("abcd".__getitem__)),
    "integer category": category(each(lambda n: 10 * n)),
    "float category": category(each(lambda n: 0.1 * (n + 1))),
    "float32 category": category(each(lambda n: 1.005 + 0.005 * n, "float32")),
    "truth category": category(each(lambda n: n > 1)),
    "date category": category(each(lambda n: START + timedelta(n))),
    "duration category": category(each(lambda n: timedelta(hours=10 * n))),
    "period category": category(each(lambda n: pd.Period("2020Q1") + n)),
}


def workbook_cell(value):
    """As a person would enter it."""
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        return value.isoformat() if value.tz else value
    return str(value) if isinstance(value, pd.Period | pd.Interval) else value


def routes(frame, folder):
    """The frame in each form that the docs list."""
    arrow = pa.Table.from_pandas(frame)
    text = frame.map(lambda v: v.decode() if isinstance(v, bytes) else v)
    text = text if isinstance(frame["x"].dropna().iloc[0], bytes) else frame
    text.to_csv(folder / "t.csv", index=False)
    text.to_csv(folder / "t.tsv.gz", index=False, sep="\t")
    # pyarrow's own files can't hold a category of intervals or periods.
    if not isinstance(getattr(arrow["x"].type, "value_type", None), pa.ExtensionType):
        pyarrow.feather.write_feather(arrow, folder / "t.arrow")
        with pa.ipc.new_stream(folder / "t.stream", arrow.schema) as stream:
            stream.write_table(arrow)
        (folder / "parts").mkdir()
        frame.to_parquet(folder / "t.parquet")
        frame[:9].to_parquet(folder / "parts/0.parquet")
        frame[9:].to_parquet(folder / "parts/1.parquet")
    book = openpyxl.Workbook()
    book.active.append(list(frame))
    for row, (value, other) in enumerate(zip(text["x"].tolist(), frame["row"], strict=True), 2):
        is_percent = str(value).endswith("%")
        book.active.append([float(value[:-1]) / 100 if is_percent else workbook_cell(value), other])
        if is_percent:
            book.active.cell(row, 1).number_format = "0.0%"
    book.save(folder / "t.xlsx")
    return {path.name: path for path in folder.iterdir()} | {
        "pandas": frame,
        "polars": pl.from_pandas(frame),
        "arrow": arrow,
        "numpy": frame.to_numpy(),
        "numpy records": frame.to_records(index=False),
        "dict": frame.to_dict("list"),
        "list": frame.to_dict("records"),
    }


def distinct(sources):
    """The first of each set of routes that give the very same table, and so the same values."""
    firsts, tables = {}, []
    for name, source in sources.items():
        table = read_table(source)
        facts = (table.cells, table.origin.has_header, table.origin.quantities)
        if facts not in tables:
            firsts[name] = source
            tables.append(facts)
    return firsts


def trained(source, kind):
    """The problem as training poses it."""
    name = "x0" if getattr(source, "ndim", 0) == 2 and not hasattr(source, "columns") else "x"
    path = {"data": source} if hasattr(source, "exists") else {}
    labels = np.arange(ROWS) % 2
    stated = {"categorical" if "category" in kind else "numeric": name}
    for options in (stated,) if kind == "time of day" else ({}, stated):
        settings = ProblemSettings.parse(path | options)
        problem = load_problem(settings, data=None if path else source, labels=labels)
        # Dates are features only when they are named.
        if name not in problem.data.left_out:
            return problem.spec
    raise AssertionError("The column was left out.")


def live_readings(reader, frame):
    """Each is a way to answer one row at a time, or all at once."""
    column, arrow = frame["x"], pa.array(frame["x"])
    scalars = {"python": [row["x"] for row in frame.to_dict("records")], "numpy": column.to_numpy()}
    columns = {**scalars, "pandas": column}
    # Outside pandas, a period or an interval is only its storage, which is refused.
    if not isinstance(getattr(arrow.type, "value_type", arrow.type), pa.ExtensionType):
        scalars |= {"arrow": list(arrow), "polars": pl.from_pandas(column).to_list()}
        columns |= {"arrow": arrow, "polars": pl.from_pandas(column)}
    for name, values in scalars.items():
        yield f"live {name}", [reader.read(value)[0] for value in values]
    for name, values in columns.items():
        read, _, _, refusals = read_many(reader, values, len(frame))
        assert not refusals, name
        yield f"batch {name}", read[:, 0]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", TYPES)
def test_a_column_reads_alike_by_every_route(tmp_path, kind, seed):
    numbers = np.random.default_rng(seed).integers(0, 1000, ROWS)
    cells = TYPES[kind](numbers)
    if seed:
        cells = cells[np.arange(ROWS) % 10 != 3].reindex(range(ROWS))
    frame = pd.DataFrame({"x": cells, "row": np.arange(ROWS) / 4})
    sources, seen = distinct(routes(frame, tmp_path)), set()
    for first, source in sources.items():
        spec = trained(source, kind)
        column = spec.schema.columns[0].model_copy(update={"name": "x"})
        if column in seen:
            continue
        seen.add(column)
        schema = Schema(columns=(column, Column(name="row")), classes=(0, 1))
        own = read_values(source, schema)[:, 0]
        assert np.isnan(own).tolist() == cells.isna().tolist(), first
        # No two values became one. A category that training never saw would.
        if column.kind == "numeric" or cells.nunique() < 5:
            assert len(set(own[~np.isnan(own)])) == cells.nunique(), first
        readings = [(name, read_values(other, schema)[:, 0]) for name, other in sources.items()]
        for second, values in (*readings, *live_readings(Readers(spec).all[0], frame)):
            np.testing.assert_allclose(values, own, 2e-7, err_msg=f"{first}, then {second}")


@pytest.mark.parametrize(("kind", "cause"), [("pd.cut", "interval"), ("period category", "period")])
def test_a_category_that_pyarrow_garbles_is_refused(tmp_path, kind, cause):
    pd.DataFrame({"x": TYPES[kind](np.arange(ROWS))}).to_feather(tmp_path / "t")
    # pyarrow itself refuses the intervals that pandas 2 writes.
    with pytest.raises(CwcfError, match=f"(category of |pandas.){cause}|field metadata"):
        trained(tmp_path / "t", kind)


def test_a_policy_decides_alike_by_every_route(tmp_path):
    numbers = np.random.default_rng(0).integers(0, 1000, 200)
    frame = pd.DataFrame({"x": TYPES["epoch seconds"](numbers % 50), "row": np.arange(200) / 4})
    labels = pd.Series(numbers % 50 < 25, dtype="boolean")
    model = CostlyFeatureClassifier(effort=0.1).fit(frame, labels)
    expected = model.predict(frame)
    assert (expected == labels).mean() > 0.95
    for source in routes(frame, tmp_path).values():
        values = read_values(source, model.policy_.agent.spec.schema)
        assert_values(values, read_values(frame, model.policy_.agent.spec.schema))
    live = [model.policy_.classify(row.__getitem__).label for row in frame.to_dict("records")]
    batch = model.policy_.classify_batch(lambda name, rows: frame[name].to_numpy()[rows], 200)
    assert live == batch.labels.tolist() == expected.tolist() and type(live[0]) is bool


@pytest.mark.parametrize(
    ("trained_on", "given", "cause"),
    [
        # pandas saves a duration in a workbook as days, and Arrow in a CSV as ticks.
        ("duration", "float", "duration"),
        ("float", "duration", "number"),
        ("month", "integer", "period"),
        ("month", "quarter", "period"),
        ("integer", "month", "number"),
        ("integer", "percent", "number"),
    ],
)
def test_a_value_whose_unit_is_unknown_is_refused(trained_on, given, cause):
    numbers = np.arange(ROWS)
    schema = trained(pd.DataFrame({"x": TYPES[trained_on](numbers)}), trained_on).schema
    cells = TYPES[given](numbers)
    with pytest.raises(CwcfError, match=f"'x'.*{cause}"):
        read_values(pd.DataFrame({"x": cells}), schema)
    with pytest.raises(CwcfError, match=f"'x'.*{cause}"):
        convert(schema.columns[0], cells[1])


@pytest.mark.parametrize("labels", [np.array([b"a", b"b"]), pd.cut([1, 9], 2), ["a", None]])
def test_labels_of_another_type_are_refused_by_its_name(labels):
    with pytest.raises(CwcfError, match=type(labels[1]).__name__.rstrip("_")):
        CostlyFeatureClassifier().fit([[0], [1]], labels)


@pytest.mark.parametrize(
    ("stored", "cells", "expected"),
    [
        ({}, [timedelta(hours=1)], [3600]),
        ({}, [3600.0], [3600]),
        ({}, pd.PeriodIndex(["2023-01"], freq="M"), [636]),
        ({"categories": ("636", "637")}, pd.PeriodIndex(["2023-02"], freq="M"), [1]),
        ({"categories": ("06:00:00.000000", "x")}, [time(6)], [0]),
        ({"categories": ("1 day, 5:00:00", "5:00:00")}, [timedelta(hours=5)], [1]),
        ({"categories": ("0250", "250")}, ["250.0", "250.00"], [1, 1]),
        ({"categories": ("false", "true")}, ["T", "F", "N"], [1, 0, 0]),
        ({"categories": ("0.25", "0.7")}, ["70%"], [1]),
    ],
)
def test_a_column_stored_before_format_3_reads_what_it_read(stored, cells, expected):
    column = Column(name="x", kind="categorical" if stored else "numeric", **stored)
    schema = Schema(columns=(column,), classes=(0, 1))
    assert_values(read_values(pd.DataFrame({"x": cells}), schema)[:, 0], expected)
    assert_values([convert(column, cell) for cell in cells], expected)
