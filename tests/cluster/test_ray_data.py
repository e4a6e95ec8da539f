"""`predict` and `evaluate` give the same on Ray Data as on one machine."""

import os
import pickle

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ray.data._internal.usage import UsageCallback, collector

from cwcf_ray import CwcfError
from cwcf_ray.cluster.ray_data import on_ray_data
from cwcf_ray.data.cells.table import join
from cwcf_ray.data.io.reading import read_table, split_parquet
from cwcf_ray.serving.files import batches
from cwcf_ray.settings.problem import FileSettings
from tests.cluster.support import CWCF, ROOT, run, users_environment
from tests.serving import clinic

BATCH = 70


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "batch_rows", lambda policy: BATCH)


def patients(count=400):
    rows = clinic.make_rows(count, seed=5)
    table = pd.DataFrame(map(clinic.as_cells, rows.values))
    table["diagnosis"] = np.array(["healthy", "ill"], object)[rows.labels]
    table.loc[::50, "diagnosis"], table.loc[::30, "shade"] = None, "purple"
    return table.assign(patient=[f"={row}" for row in range(count)], age=table["age"] + 30)


def as_folder(table, folder, ends=(100, 100, 130)):
    """Files of uneven sizes, one of them empty, in two subfolders that add a column."""
    whole = pa.Table.from_pandas(table, preserve_index=False)
    for at, (start, end) in enumerate(zip((0, *ends), (*ends, len(table)), strict=True)):
        (inner := folder / f"site={'north' if at < 2 else 'south'}").mkdir(
            parents=True, exist_ok=True
        )
        pyarrow.parquet.write_table(whole[start:end], inner / f"{at}.parquet", row_group_size=45)
    (folder / "notes.txt").write_text("Not a table.")
    return folder


@pytest.mark.parametrize(
    ("name", "options"),
    [("out.csv", ("--hard-budget", 20)), ("out.parquet", ("--next", "--withhold", "iron"))],
)
def test_predict_writes_the_same_bytes(ray_cluster, cwcf, policy_file, tmp_path, name, options):
    folder, out = as_folder(patients(), tmp_path / "rows"), tmp_path / name
    command = "predict", policy_file, folder, "--out", out, "--id", "patient,site", *options
    alone, expected = cwcf(*command), out.read_bytes()
    out.unlink()
    assert alone[0] == 0 and "400 rows" in alone[1] and alone[2].count("notes.txt") == 1
    assert cwcf(*command, "--address", "auto") == alone
    assert out.read_bytes() == expected


def test_evaluate_gives_the_same_scores_and_warnings(ray_cluster, cwcf, policy_file, tmp_path):
    folder = as_folder(patients(), tmp_path / "rows")
    command = "evaluate", policy_file, folder, "--where=site=south", "--weight-column=age", "--json"
    alone = cwcf(*command, "--subgroup=fever")
    assert '"subgroups": []' not in alone[1]
    assert '"rows": 294' in alone[1] and "'age' have drifted" in alone[2]
    assert cwcf(*command, "--subgroup=fever", "--address", "auto") == alone


def test_evaluate_gives_the_same_estimate(ray_cluster, cwcf, policy_file, tmp_path):
    table = patients()
    table.loc[::3, "glucose"] = None
    command = "evaluate", policy_file, as_folder(table, tmp_path / "rows"), "--json"
    alone = cwcf(*command)
    assert '"unrecorded"' in alone[1] and cwcf(*command, "--address", "auto") == alone


def test_the_first_bad_cell_is_named_by_its_row_in_the_folder(
    ray_cluster, cwcf, policy_file, tmp_path
):
    table, out = patients().astype({"glucose": str}), tmp_path / "out.csv"
    table.loc[[222, 399], "glucose"] = "high"
    command = "predict", policy_file, as_folder(table, tmp_path / "rows"), "--out", out
    alone = cwcf(*command)
    assert alone[0] == 1 and "'high' in row 223" in alone[2]
    assert cwcf(*command, "--address", "auto") == alone and not out.exists()


def test_a_decimal_mark_that_earlier_rows_showed_holds_for_later_ones(
    ray_cluster, cwcf, policy_file, tmp_path
):
    table, out = patients(210).assign(fever="yes"), tmp_path / "out.csv"
    table["glucose"] = ["5"] * BATCH + ["5,5"] * BATCH + ["5,125"] * BATCH
    command = "predict", policy_file, as_folder(table, tmp_path / "rows"), "--out", out
    assert cwcf(*command, "--address", "auto")[0] == 0
    # As 5125 it would be flagged, and the scan bought.
    decided = pd.read_csv(out, keep_default_na=False)
    assert not decided["flags"].str.contains("glucose").any() and decided["cost"].max() == 12


def test_calls_run_in_other_processes_and_a_crash_is_one_error(ray_cluster):
    with on_ray_data("auto") as spread:
        numbers, processes = zip(*spread(lambda n: (n, os.getpid()), range(9)), strict=True)
        assert numbers == tuple(range(9)) and os.getpid() not in processes
        with pytest.raises(CwcfError, match="cluster failed: ZeroDivisionError: division by zero"):
            list(spread(lambda n: 1 / n, [0]))


def test_a_lost_workers_part_is_done_again(ray_cluster, tmp_path):
    def work(number):
        if number == 2 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return number

    with on_ray_data("auto") as spread:
        assert list(spread(work, range(4))) == [0, 1, 2, 3] and (tmp_path / "died").exists()


@pytest.mark.skipif(not psutil.LINUX, reason="needs /proc")
def test_a_folder_that_a_node_cannot_see_is_named_as_the_cause(
    ray_cluster, cwcf, policy_file, tmp_path, monkeypatch
):
    # Like a local disk's, this path leads to a different place in each process.
    as_folder(patients(), tmp_path / "rows")
    monkeypatch.chdir(tmp_path)
    status, _, said = cwcf("evaluate", policy_file, "/proc/self/cwd/rows", "--address", "auto")
    assert status == 1 and "Not every node can read '/proc/self/cwd/rows'" in said


@pytest.mark.ray
def test_a_private_ray_reads_a_bucket_with_the_keys_in_the_users_home(
    cwcf, policy_file, bucket, tmp_path
):
    filesystem, folder = pa.fs.FileSystem.from_uri(bucket)
    for part in range(2):
        # Otherwise this server would give the file to anyone.
        private = {"ACL": "private"}
        with filesystem.open_output_stream(f"{folder}/{part}.parquet", metadata=private) as file:
            patients().to_parquet(file)
    environment = users_environment(tmp_path / "home")
    keys = {name: environment.pop(name) for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    (tmp_path / "home/.aws").mkdir()
    lines = ["[default]", *(f"{name.lower()} = {key}" for name, key in keys.items())]
    (tmp_path / "home/.aws/credentials").write_text("\n".join(lines))

    command = "evaluate", policy_file, bucket, "--json"
    done = run([*CWCF, *command, "--address", "local"], env=environment, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    assert (0, done.stdout, done.stderr) == cwcf(*command)


def test_no_usage_is_collected_even_where_ray_reports_it(ray_cluster, monkeypatch):
    collected = []
    monkeypatch.setattr(collector, "usage_stats_enabled", lambda: True)
    for name in ("on_collection_start", "on_collection_end"):
        monkeypatch.setattr(UsageCallback, name, lambda *_: collected.append(True))
    monkeypatch.delenv("RAY_DATA_USAGE_DISABLED", raising=False)
    with on_ray_data("auto") as spread:
        abandoned = spread(abs, range(50))
        assert next(abandoned) == 0
    assert list(abandoned) == [] and not collected


def test_only_a_folder_can_be_shared_out(cwcf, policy_file, tmp_path):
    patients(5).to_csv(rows := tmp_path / "rows.csv")
    status, _, said = cwcf("evaluate", policy_file, rows, "--address", "local")
    assert status == 1 and "is not a folder" in said


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 200), max_size=4).map(sorted), st.integers(1, 250))
def test_spans_hold_each_row_once_and_start_where_batches_do(tmp_path_factory, ends, batch):
    table = pd.DataFrame({"row": range(200), "kind": pd.Categorical([1, 2] * 100)})
    folder = str(as_folder(table, tmp_path_factory.mktemp("rows"), ends))
    spans = pickle.loads(pickle.dumps(split_parquet(folder, FileSettings(), batch)))
    parts, whole = [read_table(span) for span in spans], read_table(folder)
    assert all(part.rows[0] % batch == 1 % batch for part in parts)
    assert join(parts).cells.to_pylist() == whole.cells.to_pylist()
    assert join(parts).rows.tolist() == whole.rows.tolist()
