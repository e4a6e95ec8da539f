"""What the library and `cwcf predict` write to a log, and what is read back."""

import asyncio
import json
import math
import os
import pickle
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import UNAVAILABLE, CwcfError, DecisionLog, FetchError
from cwcf_ray.data.cells.values import convert
from cwcf_ray.data.log.reading import is_log, read_log
from cwcf_ray.data.log.writing import LogWriter, Recent
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.serving.log.records import to_cell
from tests.log.support import marked, records
from tests.serving import clinic
from tests.serving.kinds import policy_of, with_spec

ODD = clinic.ILL | {"iron": None, "scan": {"size": 3, "shade": "pink"}}
ROWS = clinic.make_rows(60, seed=5).values
CASES = [clinic.as_answers(row) for row in ROWS]


def timeless(folder):
    every = [record | {"time": None} for record in records(folder)]
    for record in every:
        record["probabilities"] = {k: round(p, 5) for k, p in record["probabilities"].items()}
    return every


def test_a_record_keeps_apart_what_was_empty_failed_unavailable_and_not_ordered(policy, tmp_path):
    with DecisionLog(policy, tmp_path) as log:
        answers = clinic.FEVERISH | {"glucose": -999, "iron": UNAVAILABLE}
        log.classify(answers, id=17, known={"age": "61"}, hard_budget=70)
        log.classify(ODD, id="b", unavailable=["age"])
    first, second = records(tmp_path)
    assert abs(pd.Timestamp(first.pop("time")).timestamp() - time.time()) < 600
    assert first == {
        "version": 1,
        "id": "17",
        "policy": policy.fingerprint,
        "values": {"age": 61, "fever": "true", "glucose": None},
        "known": ["age"],
        "bought": ["fever", "glucose"],
        "extra": [],
        "empty": ["glucose"],
        "failed": ["iron"],
        "unavailable": [],
        "hard_budget": 70,
        "label": "healthy",
        "probabilities": pytest.approx({"healthy": 0.6, "ill": 0.4}),
        "interval": None,
        "referred": False,
        "cost": 11,
        "rounds": 3,
        "latency": None,
        "explored": False,
        "explore_chance": 0,
        "explore_cost": 0,
    }
    assert second["values"]["scan"] == {"size": 3, "shade": "pink"}
    read = read_log(tmp_path)
    assert read.values.to_pydict() == {
        "age": [61, None],
        "fever": ["true", "true"],
        "glucose": [None, 7.2],
        "iron": [None, None],
        "size": [None, 3],
        "shade": [None, "pink"],
    }
    assert marked(read, "empty") == [["glucose"], ["iron"]]
    assert marked(read, "failed") == [["iron"], []]
    assert marked(read, "unavailable") == [[], ["age"]]
    assert read.policy_file(policy.fingerprint).read_bytes() == policy.content


def test_the_manuals_pandas_keeps_ids_as_they_were_and_counts_each_once(
    policy, tmp_path, monkeypatch
):
    ids = ["007", "7", str(2**63 + 1)]
    for own in (ids, ids[:1], [None, None]):
        with DecisionLog(policy, tmp_path / "wine-log") as log:
            log.classify_batch([clinic.ILL] * len(own), own)
    # A full disk leaves such a file.
    (tmp_path / "wine-log/empty.jsonl").touch()
    page = (Path(__file__).parents[2] / "docs/serving.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(page.split("### Reading a log")[1].split("```")[1].removeprefix("python"), names := {})
    cases = names["cases"]
    assert cases["id"].fillna("none").tolist() == [*ids[1:], "007", "none", "none"]
    assert cases["cost"].tolist() == [62] * 5


def test_every_route_spells_an_id_alike(policy, policy_file, tmp_path, cwcf, caplog):
    with DecisionLog(policy, tmp_path / "library") as log:
        given = [123456789012.0, Decimal(-5), " a\t", UUID(int=1)]
        log.classify_batch([clinic.WELL] * 4, given)
    ids = [record["id"] for record in records(tmp_path / "library")]
    assert ids == ["123456789012", "-5", "a", "00000000-0000-0000-0000-000000000001"]
    rows = pd.DataFrame({"key": [123456789012, None], "age": 30, "fever": "no"})
    rows.to_parquet(tmp_path / "rows.parquet")
    how = "--out", tmp_path / "out.csv", "--next", "--id", "key", "--log", tmp_path / "file"
    notes = cwcf("predict", policy_file, tmp_path / "rows.parquet", *how)[2]
    assert [record["id"] for record in records(tmp_path / "file")] == ["123456789012", None]
    assert "A case has no id" in notes + caplog.text


def test_an_unseen_category_stays_one_whatever_became_of_its_name(policy, tmp_path):
    with DecisionLog(policy, tmp_path) as log:
        log.classify(ODD | {"scan": [3, "ros\udce9"]}, id=1)
        log.resume(policy.start(known=ODD).to_json(), id=2).decision()
    assert read_log(tmp_path).values["shade"].to_pylist() == ["ros\\udce9", "(unseen)"]


@pytest.mark.parametrize(
    ("column", "raw", "cell"),
    [
        ({"date_format": "%d/%m/%Y", "clock": "days"}, "02/03/2024", "2024-03-02"),
        ({"date_format": "iso", "clock": "local"}, "2024-03-02 09:30", "2024-03-02T09:30:00"),
        (
            {"date_format": "iso", "clock": "zoned"},
            "2024-03-02T09:30+01:00",
            "2024-03-02T08:30:00Z",
        ),
        ({"quantity": "duration"}, "1 day, 5:03:10.5", "29:03:10.5"),
        ({"quantity": "duration"}, "-0:01:00", "-0:01:00"),
        ({"quantity": "period", "unit": "M"}, "2024-03", "2024-03"),
        ({"quantity": "fraction"}, "70%", 0.7),
        ({"offset": 1e9}, 1_000_000_007, 1_000_000_007),
    ],
)
def test_a_logged_value_reads_back_as_it_was_read(column, raw, cell):
    column = Column(name="x", **column)
    assert to_cell(column, convert(column, raw)) == cell
    assert math.isclose(convert(column, cell), convert(column, raw))


def test_every_route_writes_the_same_records(policy, policy_file, tmp_path, cwcf):
    cases, ids = [*CASES, ODD], range(len(CASES) + 1)
    # A table shows from the start that a scan can't be had.
    lacking = [case["scan"]["size"] is None for case in cases]
    with DecisionLog(policy, tmp_path / "one") as log:
        for at, case in enumerate(cases):
            how = {"id": at, "unavailable": ["scan"] * lacking[at]}
            asyncio.run(log.classify_async(case, **how)) if at % 2 else log.classify(case, **how)
    with DecisionLog(policy, tmp_path / "batch") as log:
        log.classify_batch(cases, np.array(ids), unavailable={"scan": lacking})
    table = pd.json_normalize(cases).rename(columns=lambda name: name.removeprefix("scan."))
    table.assign(patient=ids, glucose=[*table["glucose"][:-1], 7.2]).to_csv(tmp_path / "rows.csv")
    arguments = "predict", policy_file, tmp_path / "rows.csv", "--out", tmp_path / "out.csv"
    assert cwcf(*arguments, "--log", tmp_path / "file", "--id", "patient")[0] == 0
    one = timeless(tmp_path / "one")
    for record in one:
        for name, value in record["values"].items():
            record["values"][name] = pytest.approx(value)
    assert timeless(tmp_path / "batch") == one and timeless(tmp_path / "file") == one
    assert "--log needs one column" in cwcf(*arguments, "--log", tmp_path / "other")[2]


def test_predicting_the_next_order_logs_only_the_decided_rows(policy_file, tmp_path, cwcf):
    (rows := tmp_path / "rows.csv").write_text("patient,age,fever\na,30,no\nb,30,yes\n")
    how = "--out", tmp_path / "out.csv", "--next", "--id", "patient", "--log", tmp_path / "log"
    assert cwcf("predict", policy_file, rows, *how)[0] == 0
    (record,) = records(tmp_path / "log")
    assert (record["id"], record["bought"], record["unavailable"]) == ("a", ["age", "fever"], [])


def test_a_case_is_logged_once_and_only_when_it_has_finished(policy, tmp_path, caplog):
    with DecisionLog(policy, tmp_path) as log:
        case = log.start()
        case.give("age", 30)
        assert case.decision() and not records(tmp_path)
        with pytest.raises(FetchError) as failure:
            case.run(clinic.Fetch({"fever": OSError()}))
        assert pickle.loads(pickle.dumps(failure.value)).progress.next_feature == "fever"
        assert case.run(clinic.WELL) == case.decision() and len(records(tmp_path)) == 1
        log.classify(clinic.WELL)
    # Cases without an id are each their own, however alike.
    assert len(read_log(tmp_path)) == 2 and caplog.text.count("A case has no id") == 1


def test_a_batch_keeps_what_was_paid_for_when_a_value_is_refused(policy, tmp_path):
    cases = [clinic.FEVERISH, clinic.FEVERISH | {"glucose": "high"}]
    with DecisionLog(policy, tmp_path) as log:
        with pytest.raises(FetchError, match="Row 1: Column 'glucose'") as failure:
            log.classify_batch(clinic.BatchFetch(cases), ["a", "b"], known={"age": [1, 2]})
        fetch = clinic.BatchFetch([clinic.FEVERISH] * 2)
        assert [d.cost for d in failure.value.progress.run(fetch)] == [12, 12]
    assert fetch.calls == [("glucose", [1]), ("iron", [0, 1])]
    assert read_log(tmp_path).values["age"].to_pylist() == [1, 2]


def test_a_rows_bill_does_not_depend_on_the_rest_of_its_batch(tmp_path):
    agent = policy_of("subset").agent
    fees = [
        f.model_copy(update={"cost": 5}) if f.name == "iron" else f
        for f in agent.spec.prices.features
    ]
    policy = clinic.as_policy(*with_spec(agent, prices=PriceList(fees), limits=None))
    alone = policy.classify(clinic.WELL)
    # The first row orders only the later of the group, which the second must not pay first.
    first = next(name for name in alone.bought if name in ("glucose", "iron"))
    with DecisionLog(policy, tmp_path) as log:
        both = log.classify_batch([clinic.WELL] * 2, [1, 2], unavailable={first: [True, False]})
    assert both[1] == alone


def test_a_batchs_failure_can_be_pickled_with_the_part_of_a_round_that_came(tmp_path):
    policy = policy_of("subset")
    usual = policy.classify(ODD)
    # The second row's first purchase is refused, and its others have come.
    fetch = clinic.BatchFetch([ODD, ODD | {(first := usual.bought[1]): [1, 2, 3]}])
    with DecisionLog(policy, tmp_path) as log, pytest.raises(FetchError) as failure:
        log.classify_batch(lambda o: {f: fetch(f, o[f]) for f in o}, [1, 2], by_round=True)
    again = clinic.BatchFetch([ODD] * 2)
    assert pickle.loads(pickle.dumps(failure.value)).progress.run(again) == [usual] * 2
    assert len(usual.bought) > 2 and again.calls == [(first, [1])]


def test_of_one_id_the_last_record_counts_and_a_clash_is_named(policy, tmp_path):
    with DecisionLog(policy, tmp_path) as log, pickle.loads(pickle.dumps(log)) as replica:
        for each in (log, log, replica):
            each.classify(clinic.WELL, id=1)
        assert len(records(tmp_path)) == 2
        assert (len(read_log(tmp_path)), read_log(tmp_path).notes) == (1, [])
        replica.classify(clinic.WELL, id=2.0)
        log.classify(clinic.ILL, id="1")
    read = read_log(tmp_path)
    assert read.cases.select(["id", "cost"]).to_pydict() == {"id": ["2", "1"], "cost": [1, 62]}
    assert "different values under 1 id: '1'" in read.notes[0]


def test_threads_share_a_log_that_only_its_owner_can_read(policy, tmp_path):
    usual = os.umask(0)
    try:
        with DecisionLog(policy, tmp_path / "log") as log, ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda at: log.classify(CASES[at % 60], id=at), range(300)))
    finally:
        os.umask(usual)
    assert sorted(int(record["id"]) for record in records(tmp_path / "log")) == list(range(300))
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}


def test_a_new_day_or_a_removed_folder_begins_another_file(policy, tmp_path, monkeypatch):
    def classify_at(seconds):
        monkeypatch.setattr(time, "time_ns", lambda: seconds * 10**9)
        log.classify(clinic.WELL, id=seconds)

    with DecisionLog(policy, folder := tmp_path / "log") as log:
        for seconds in (5, 86_399, 86_400):
            classify_at(seconds)
        assert sorted(f.name[:10] for f in folder.glob("*.jsonl")) == ["1970-01-01", "1970-01-02"]
        shutil.rmtree(folder)
        classify_at(86_401)
    assert [record["time"] for record in records(folder)] == ["1970-01-02T00:00:01.000000Z"]
    assert read_log(folder).policy_file(policy.fingerprint)


def test_what_is_remembered_of_past_cases_is_bounded():
    recent = Recent()
    for number in range(30_000):
        recent.add(number)
    assert [number in recent for number in (9_999, 10_000, 29_999)] == [False, True, True]


def test_damage_is_named_and_costs_only_its_own_records(policy, policy_file, tmp_path, cwcf):
    with DecisionLog(policy, folder := tmp_path / "log") as log:
        log.classify_batch(CASES[:4], range(4))
    (file,) = folder.glob("*.jsonl")
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(damaged := b"".join([lines[0], b"\0\xff\n", b"[1]\n", *lines[2:]])[:-40])
    with DecisionLog(policy, folder) as log:
        log.classify(clinic.WELL, id="later")
    shutil.rmtree(folder / "policies")
    assert read_log(folder).cases["id"].to_pylist() == ["0", "2", "later"]
    status, shown, notes = cwcf("evaluate", policy_file, folder)
    assert status == 0 and "3 cases" in shown and file.read_bytes() == damaged
    assert "is half written" in notes and "Left out 2 lines" in notes and "record: 2, 3." in notes
    file.write_text(json.dumps({"version": 2}) + "\n")
    assert "written by a newer cwcf-ray" in cwcf("evaluate", policy_file, folder)[2]


def test_a_log_of_other_features_is_refused_and_left_alone(policy, policy_file, tmp_path, cwcf):
    with DecisionLog(policy, tmp_path / "log") as log:
        assert "no finished case yet" in cwcf("evaluate", policy_file, tmp_path / "log")[2]
        log.classify(clinic.ILL, id=1)
    read = read_log(tmp_path / "log")
    fewer = read.for_features({"iron": ["iron"], "age": ["age"]})
    assert fewer.values.to_pydict() == {"iron": [20], "age": [30]}
    assert "new" not in marked(read.for_features({**policy.columns, "new": ["new"]}), "bought")[0]
    with pytest.raises(CwcfError, match="other features: it has 'fever', .* the policy has 'hue'"):
        read.for_features({"age": ["age"], "hue": ["hue"]})
    with pytest.raises(CwcfError, match="its 'scan' has the columns 'size', 'shade'"):
        read.for_features({**policy.columns, "scan": ["size"]})
    LogWriter(tmp_path / "wine", "0" * 16, b"", {"hue": ["hue"]})
    with pytest.raises(CwcfError, match="a log of other features.* Name a new folder"):
        DecisionLog(policy, tmp_path / "wine")
    assert len(list((tmp_path / "wine").rglob("*.*"))) == 2
    assert is_log(tmp_path / "wine") and not is_log(tmp_path) and not is_log(policy_file)


def test_other_files_of_json_make_no_log(policy, tmp_path):
    (tmp_path / "policies").mkdir()
    for name in ("notes.jsonl", "policies/motor.json"):
        (tmp_path / name).write_text('{"version": 1}\n')
    assert not is_log(tmp_path)
    DecisionLog(policy, tmp_path).close()
    assert is_log(tmp_path)


def test_a_mistake_is_named(policy, policy_file, tmp_path):
    for folder, explore, words in (
        (policy_file, 0, "it is a file"),
        ("s3://bucket/log", 0, "a local or mounted folder"),
        (tmp_path, 3, "from 0 to 1"),
        (tmp_path, math.nan, "from 0 to 1"),
    ):
        with pytest.raises(CwcfError, match=words):
            DecisionLog(policy, folder, explore=explore)
    for bad in (True, 1.5, 2.0**53, Decimal("1.5"), math.nan, "", "a\nb", "\ud800", ["a"]):
        with pytest.raises(CwcfError, match="An id is"):
            DecisionLog(policy, tmp_path).start(id=bad)
