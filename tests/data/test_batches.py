import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.prepare.new_rows import column_names, read_batches, read_values
from cwcf_ray.tasks.classification.task import Classification
from tests.data.tables import HEADER, ROWS, as_csv, assert_values, load, save

FRAME = pd.DataFrame(ROWS, columns=HEADER)
LABEL = ("label", Classification.label_reader())


@pytest.fixture(scope="module")
def schema():
    return load(FRAME).data.schema


def test_columns_are_matched_by_name_and_ids_keep_their_text(tmp_path, schema):
    path = save(
        tmp_path,
        "Export\nid;Smoker;dose;CITY;age;label\n"
        "007;yes;7,5;Köln;30;ill\n\n"
        "1e5;no;1,234;Bern;40;\n"
        "12345678901234567890;;NA;zürich;50;WELL\n",
    )
    batches = list(read_batches(path, schema, keep=["id"], label=LABEL, batch_rows=1))
    assert_values(
        np.vstack([batch.values for batch in batches]),
        [[30, 7.5, 0, 1], [40, 1.234, -1, 0], [50, np.nan, 2, np.nan]],
    )
    assert [b.kept["id"][0].as_py() for b in batches] == ["007", "1e5", "12345678901234567890"]
    assert [b.labels[0] for b in batches] == [0, -1, 1]
    assert [len(batch.warnings) for batch in batches] == [1, 1, 0]
    assert "row 4" in batches[1].warnings[0]
    assert column_names(path, None, schema)[:2] == ["id", "Smoker"]


def test_empty_rows_are_reported_only_if_they_shift_later_ones(tmp_path, schema):
    for rows, warnings in (([HEADER, [""] * 5, *ROWS], 1), ([HEADER, *ROWS, [""] * 5, []], 0)):
        [batch] = read_batches(save(tmp_path, as_csv(rows)), schema)
        assert (len(batch.values), len(batch.warnings)) == (30, warnings)


def test_a_long_file_is_streamed(tmp_path, schema):
    path = save(tmp_path, as_csv() + as_csv(ROWS) * 6_000 + "broken row\n")
    batches = read_batches(path, schema, batch_rows=3_000)
    assert_values(next(batches).values, np.tile(read_values(FRAME, schema), (100, 1)))
    with pytest.raises(CwcfError, match="Row 180032 "):
        list(batches)


def test_a_bad_row_early_in_a_long_file_ends_the_process(tmp_path):
    text = as_csv() + as_csv(ROWS) * 3_000 + "broken row\n" + as_csv(ROWS) * 30_000
    command = [sys.executable, "-m", "cwcf_ray", "inspect", save(tmp_path, text.encode("utf-16"))]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)


def test_absent_columns_bad_cells_and_unknown_labels(schema):
    with pytest.raises(CwcfError, match="no column 'dose'.*Did you mean 'doses'"):
        read_values(FRAME.rename(columns={"dose": "doses"}), schema)
    for frame in (FRAME.drop(columns="dose"), FRAME.assign(dose="broken")):
        assert np.isnan(next(read_batches(frame, schema, optional=["dose"])).values[:, 1]).all()
    with pytest.raises(CwcfError, match="'old' in row 1"):
        read_values(FRAME.assign(age="old"), schema)
    with pytest.raises(CwcfError, match="'dead' in row 1"):
        list(read_batches(FRAME.assign(label="dead"), schema, label=LABEL))


def test_no_rows_give_one_empty_batch(tmp_path, schema):
    [batch] = read_batches(save(tmp_path, as_csv([HEADER])), schema, keep=["city"], label=LABEL)
    assert batch.values.shape == (0, 4) and len(batch.kept["city"]) == len(batch.labels) == 0


def test_files_without_a_header_match_by_position(tmp_path, schema):
    label_first = [[row[-1], *row[:-1]] for row in ROWS]
    unnamed = load(save(tmp_path, as_csv(label_first)), label=1).data.schema
    expected = read_values(FRAME, schema)
    assert_values(read_values(save(tmp_path, as_csv(label_first)), unnamed), expected)
    for trained in (unnamed, schema):
        assert_values(
            read_values(save(tmp_path, as_csv([r[:-1] for r in ROWS])), trained), expected
        )
    assert_values(read_values(FRAME.to_numpy()[:, :4], schema), expected)
    with pytest.raises(CwcfError, match="3 columns, not the 4"):
        read_values(np.zeros((2, 3)), schema)


def test_converting_a_live_value_imports_nothing_heavy():
    code = "import sys, cwcf_ray.data.cells.values; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
