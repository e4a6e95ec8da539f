"""One table, saved in the ways that people save tables, always reads the same."""

import bz2
import csv
import gzip
import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from cwcf_ray.data.io import delimited
from cwcf_ray.data.io.reading import read_table
from cwcf_ray.problem.loading import fingerprint
from tests.data.tables import (
    CLEAN,
    COLUMNS,
    HEADER,
    LINES,
    ROWS,
    as_csv,
    assert_values,
    load,
    refusal,
    save,
    warned,
)


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SAVED_AGAIN = {
    "clean": CLEAN,
    "tabs": as_csv(delimiter="\t"),
    "pipes": as_csv(delimiter="|"),
    "spaces": as_csv(delimiter=" ", blank="NA"),
    "decimal commas": as_csv(delimiter=";", number=lambda v: str(v).replace(".", ",")),
    "thousands points": as_csv(delimiter=";", number=german),
    "thousands commas": as_csv(number="{:,}".format),
    "thousands spaces": as_csv(number=lambda v: f"{v:,}".replace(",", "\u202f")),
    "exponents": as_csv(number="{:.6E}".format),
    "currency": as_csv(number="${:,}".format),
    "units": as_csv(number="{} mg/dL".format),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "spaces after separators": CLEAN.replace(",", ", ").replace(",  Est", ", Est"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": as_csv(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "zstandard": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "gzip of utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "title": "Clinic export\n\n" + CLEAN,
    "padded title": "Clinic export,,,,\nDate:,2024-03-01,,,\n,,,,\n" + CLEAN,
    "title in utf-16": ("Clinic\r\n" + CLEAN.replace("\n", "\r\n")).encode("utf-16"),
    "comments": "# exported, by a script\n# 30 rows\n" + CLEAN,
    "separator line": "sep=;\n" + as_csv(delimiter=";"),
    "group names": "person,drug,person,person,outcome\n" + CLEAN,
    "units row": "".join([LINES[0], "years,mg,,,\n", *LINES[1:]]),
    "dashes for units": "".join([LINES[0], ",-,-,,\n", *LINES[1:]]),
    "a rule under the header": "".join([LINES[0], "---,---,---,---,---\n", *LINES[1:]]),
    "R's row names": as_csv(
        [HEADER, *([str(99 - n), *r] for n, r in enumerate(ROWS))], quoting=csv.QUOTE_ALL
    ),
    "R's write.table": as_csv([HEADER, *([n, *r] for n, r in enumerate(ROWS))], " ", blank="NA"),
    "empty rows": "".join([*LINES[:5], "\n", ",,,,\n", "  \n", *LINES[5:], "\n\n,,\n"]),
    "totals": CLEAN + "Total,1000.5,,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "pandas index": pd.DataFrame(COLUMNS).to_csv(),
    "yes and no": CLEAN.replace("True", "Yes").replace("False", "no"),
    **{blank: as_csv(blank=blank) for blank in ("NA", "n/a", "NaN", "null", "?", "-", ".", "\\N")},
}


def test_the_values_are_those_written(tmp_path):
    rows = [[*HEADER, "split"], *([*row, "train"] for row in ROWS[:4])]
    rows += [[*ROWS[4], "validation"], [*ROWS[5], "test"]]
    data = load(save(tmp_path, as_csv(rows)), split_column="split").data
    assert data.schema.classes == ("ill", "well")
    assert data.schema.columns[2].categories == ("Köln", "Lyon, Est", "Zürich")
    expected = [[20, 0, 0, 1], [27, 862.75, 2, 0], [34, 1725.5, 1, 0], [41, np.nan, 0, 0]]
    assert_values(data.train.as_recorded().values, expected)
    assert data.train.labels.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("way", SAVED_AGAIN)
def test_text_files(tmp_path, reference, way):
    assert fingerprint(load(save(tmp_path, SAVED_AGAIN[way]))) == reference


@pytest.mark.parametrize("way", ["title", "units row", "totals", "windows", "pandas index"])
def test_what_is_skipped_or_guessed_is_said(tmp_path, way):
    assert not load(save(tmp_path, CLEAN)).data.warnings
    assert len(load(save(tmp_path, SAVED_AGAIN[way])).data.warnings) == 1


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).astype(object),
        lambda columns: pd.DataFrame(columns).astype({"city": "category", "label": "category"}),
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns).cast({"city": pl.Categorical}).lazy(),
        pa.table,
        lambda columns: pd.DataFrame(columns).to_records(index=False),
        lambda columns: pd.DataFrame(columns).to_dict("records"),
    ],
)
def test_tables_in_memory(reference, make):
    assert fingerprint(load(make(COLUMNS))) == reference


def test_columnar_files(tmp_path, reference):
    table = pa.table(COLUMNS)
    pd.DataFrame(COLUMNS, index=np.arange(30)[::-1] ** 2).to_parquet(tmp_path / "a.PARQUET")
    pl.DataFrame(COLUMNS).write_ipc(tmp_path / "b.arrow")
    pl.DataFrame(COLUMNS).write_ipc_stream(tmp_path / "c")
    (tmp_path / "d").mkdir()
    pyarrow.parquet.write_table(table[:3], tmp_path / "d/part-0.parquet")
    pyarrow.parquet.write_table(
        pa.table({n: c[3:4] for n, c in COLUMNS.items()}), tmp_path / "d/part-1.parquet"
    )
    pyarrow.parquet.write_table(table[4:], tmp_path / "d/part-2.parquet")
    (tmp_path / "d/_SUCCESS").touch()
    for path in tmp_path.iterdir():
        assert fingerprint(load(path)) == reference, path.name
    assert fingerprint(load((tmp_path / "d").as_uri())) == reference


def test_partitioned_folder_gives_back_its_key(tmp_path):
    pyarrow.parquet.write_to_dataset(pa.table(COLUMNS), tmp_path, partition_cols=["label"])
    assert load(tmp_path).data.schema.classes == ("ill", "well")


def test_folder_with_differing_columns_is_refused(tmp_path):
    pyarrow.parquet.write_table(pa.table(COLUMNS).drop(["dose"]), tmp_path / "a.parquet")
    pyarrow.parquet.write_table(pa.table(COLUMNS), tmp_path / "b.parquet")
    assert "'dose'" in refusal(tmp_path)


@pytest.mark.parametrize("label", [5, -1, "column_5"])
@pytest.mark.parametrize("title", ["", "Clinic export\n\n"])
def test_no_header(tmp_path, label, title):
    problem = load(save(tmp_path, title + as_csv(ROWS)), label=label)
    assert_values(problem.data.train.values, load(COLUMNS).data.train.values)
    assert warned(problem, "no header", "--header")


def test_headers_of_numbers_and_tables_of_words(tmp_path):
    numbers = np.random.default_rng(0).integers(0, 3, (30, 4))
    for text in (
        pd.DataFrame(numbers).to_csv(index=False),
        as_csv([[400, 410, 420, "y"], *numbers.tolist()]),
    ):
        assert len(read_table(save(tmp_path, text))) == 30
    words = np.array(list("abc"))[numbers].tolist()
    assert len(read_table(save(tmp_path, as_csv(words)))) == 30
    assert len(read_table(save(tmp_path, as_csv([list("wxyz"), *words])))) == 30


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_block_may_end_anywhere(tmp_path, monkeypatch, ending):
    rows = [[str(row), f'said "{row}"{ending}{ending}then, left'[:row]] for row in range(24)]
    text = io.StringIO()
    csv.writer(text, lineterminator=ending, quoting=csv.QUOTE_ALL).writerows([["n", "note"], *rows])
    monkeypatch.setattr(delimited, "_BLOCK_PER_COLUMN", 0)
    for size in range(1, 60, 3):
        monkeypatch.setattr(delimited, "_BLOCK", size)
        table = read_table(save(tmp_path, text.getvalue()))
        assert [list(row.values()) for row in table.cells.to_pylist()] == rows
        assert table.rows.tolist() == list(range(2, 26))


def test_late_surprises_in_a_long_file(tmp_path):
    body = "x,city,label\n" + "1,Bern,a\n2,Bern,b\n\n" * 70_000
    table = read_table(save(tmp_path, (body + "3,Köln,a\n").encode("cp1252")))
    assert (table.cells["city"][-1].as_py(), table.rows[-1]) == ("Köln", 210_002)
    assert "'<3' in row 210003" in refusal(save(tmp_path, body + " \n<3,Bern,a\n"))
    assert "Row 210002 " in refusal(save(tmp_path, body + "3,Bern\n"))


@pytest.mark.parametrize(
    ("first", "options", "rows"),
    [
        ("ND,ND,a", {"missing": "ND"}, 31),
        ("ND,BDL,a", {"stray_text": "missing"}, 31),
        ("ND,BDL,c", {"missing": ["lead=ND", "BDL"]}, 31),
        ("ND,BDL,c", {"stray_text": "missing", "units_row": False}, 31),
        ("ND,BDL,c", {"stray_text": "missing", "header": True, "skip_rows": 0}, 31),
        ("mg,mg,", {"header": True, "skip_rows": 0}, 30),
        ("-,-,a", {}, 31),
        ("mg,mg,text", {}, 30),
        ("1,2,a", {"units_row": True}, 30),
    ],
)
def test_a_first_case_is_not_taken_for_units(tmp_path, first, options, rows):
    path = save(tmp_path, f"lead,zinc,label\n{first}\n" + "1.5,2,a\n2.5,3,b\n" * 15)
    data = load(path, **options).data
    assert len(data.train) + len(data.validation) + len(data.test) == rows
