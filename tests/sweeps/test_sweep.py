"""Sweeps through real actors under Tune."""

import csv
import json
import shutil
import weakref
from pathlib import Path

import pytest
import ray
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cwcf_ray.api.sweep import open_sweep, sweep
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.runs.sources import find_job as find_task
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.gate import GateSettings
from tests.cluster.support import QUICK_PAPER, ROOT, write_table

KEY = "paper-lambda0.05-seed0"


@pytest.fixture(scope="module")
def options(ray_cluster, tmp_path_factory):
    table = write_table(tmp_path_factory.mktemp("data") / "table.csv")
    recipe = {"recipe": "paper", "paper": QUICK_PAPER}
    return {"data": table, "lambdas": [0.6, 0.05], "baselines": "subset", "quiet": True, **recipe}


@pytest.fixture(scope="module")
def finished(options, tmp_path_factory):
    return sweep(**options, out=tmp_path_factory.mktemp("run"), cluster={"shards": 2})


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy")


def contents(folder, pattern="*"):
    return {path: path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


def test_it_learns_the_optimum_for_each_lambda(finished):
    with Path(finished.folder, "frontier.csv").open(encoding="utf-8") as file:
        rows = {row["lambda"]: row for row in csv.DictReader(file) if row["method"] == "paper"}
    assert (float(rows["0.05"]["test_accuracy"]), float(rows["0.05"]["test_cost"])) == (1, 2)
    assert float(rows["0.6"]["test_cost"]) == 0
    case = {"which": 1, "left": 0, "right": 1, "noise": 0}
    assert finished.policy(lam=0.05).classify(case.get).label == 1
    subsets = [row for row in finished.rows if row["method"] == "subset"]
    assert min(row["test_cost"] for row in subsets if row["test_accuracy"] == 1) == 3
    assert open_sweep(finished.folder).table.equals(finished.table)
    assert not contents(Path(finished.folder, "checkpoints"))


MODEL_FILE = """
from sklearn.tree import DecisionTreeClassifier


class Own(DecisionTreeClassifier):
    pass


def make():
    return Own(max_depth={})
"""


def test_a_users_model_is_on_the_frontier_and_resolved_settings_make_the_run_again(
    options, tmp_path, cwcf
):
    source, first, again = tmp_path / "own.py", tmp_path / "first", tmp_path / "again"
    source.write_text(MODEL_FILE.format(4))
    flags = ["sweep", "--data", options["data"], "--lambdas", 0.05, "--effort", 0.05]
    flags += ["--model", f"{source}:make", "--may-fail", "noise", "--out", first]
    status, said, _ = cwcf(*flags)
    assert status == 0 and "Your model on all features gets 100" in said
    rows = open_sweep(first).rows
    assert {row["method"] for row in rows} == {
        "fast",
        "subset",
        "waterfall",
        "model",
        "protocol",
        "nothing",
    }
    (own,) = (row for row in rows if row["method"] == "model")
    assert (own["test_cost"], own["policy"], own["detail"]) == (4, None, "Own")

    sweep(config=first / "resolved/fast-seed0.json", baselines="none", out=again, quiet=True)
    policy = "policies/fast-seed0/lambda-0.05.safetensors"
    assert (again / policy).read_bytes() == (first / policy).read_bytes()

    source.write_text(MODEL_FILE.format(40))
    status, _, message = cwcf(*flags)
    assert status and 'model was "Own(max_depth=4)" and is now "Own(max_depth=40)"' in message


def test_tune_and_tensorboard_read_the_run(finished):
    (grid,) = finished.result_grids()
    best = grid.get_best_result("lambda_0.05/validation_objective", "min")
    assert (best.config["lambda"], best.config["seed"]) == (0.05, 0)
    assert best.metrics["lambda_0.05/validation_objective"] == pytest.approx(0.1)
    events = EventAccumulator(best.path).Reload()
    assert events.Scalars("ray/tune/lambda_0.05/validation_cost")[-1].value == 2
    assert events.Scalars("ray/tune/lambda_0.05/validation_accuracy")[-1].value == 1


def test_the_replay_ratio_and_the_lag_are_exact_and_every_metric_is_documented(finished):
    result = json.loads(Path(finished.folder, "results", f"{KEY}.json").read_text())["result"]
    first, last = result["history"][0], result["history"][-1]
    steps = last["transitions"] - first["transitions"]
    assert (last["samples"] - first["samples"]) / steps == last["replay_ratio"] == 2
    # One round of 16 updates.
    assert last["policy_lag"] == 16
    page = (ROOT / "docs" / "sweeps.md").read_text(encoding="utf-8")
    assert [name for name in last if f"`{name.replace('0.05', '<λ>')}`" not in page] == []


def test_the_saved_settings_repeat_the_run_and_nothing_is_trained_again(finished, copy):
    before = contents(copy / "results")
    again = sweep(config=copy / "settings.json", out=copy, quiet=True)
    assert again.rows == finished.rows
    assert contents(copy / "results") == before
    assert [path.name for path in (copy / "tune").iterdir()] == ["start-001"]


def test_an_added_lambda_extends_the_run(options, copy):
    before = contents(copy / "results")
    extended = sweep(**options | {"lambdas": [0.05, 0.01]}, out=copy)
    lambdas = {row["lambda"] for row in extended.rows if row["method"] == "paper"}
    assert lambdas == {0.6, 0.05, 0.01}
    assert [r.config["key"] for r in extended.result_grids()[1]] == ["paper-lambda0.01-seed0"]
    assert before.items() <= contents(copy / "results").items()


def test_an_added_mean_budget_counts_though_it_needs_no_trial(options, copy):
    sweep(**options | {"baselines": "none"}, mean_budgets=[1], out=copy)
    (best,) = (row for row in open_sweep(copy).rows if row["recommended"])
    assert best["validation_cost"] <= 1


def test_the_driver_keeps_no_rows_and_a_folder_named_like_the_set_is_not_its_path(
    ray_cluster, tmp_path, monkeypatch
):
    rows = []

    def watched_load(*arguments, **options):
        problem = load_problem(*arguments, **options)
        rows.append(weakref.ref(problem.data.train.values))
        return problem

    def run_trials(folder, trials, shared, *_):
        assert rows[0]() is None and len(ray.get(shared).problem.data.train) > 100
        raise InterruptedError

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cwcf_ray.cluster.run.run_trials", run_trials)
    monkeypatch.setattr("cwcf_ray.sweeps.run.load_problem", watched_load)
    with pytest.raises(InterruptedError):
        sweep("wine", out="wine", quiet=True)
    assert json.loads(Path("wine/settings.json").read_text())["data"] == "wine"


def test_a_gate_finds_its_table_in_the_sweeps_folder_and_needs_no_price_file(copy):
    stored = json.loads((copy / "settings.json").read_text())
    (copy / "settings.json").write_text(json.dumps(stored | {"costs": "moved-away.csv"}))
    task = find_task(GateSettings(teacher=copy, lam=0.05))
    assert (task.name, task.sizes.episodes) == ("table", 200)


def test_changes_and_plans_that_cannot_fit_are_refused_and_nothing_is_touched(options, copy):
    before = contents(copy)
    for changes, message in [
        ({"paper": QUICK_PAPER | {"width": 8}}, "paper.width was 32 and is now 8"),
        ({"paper": QUICK_PAPER | {"preset": "forest"}}, "preset was cpu and is now forest"),
        ({"data": write_table(copy.parent / "other.csv", seed=1)}, "hash of the data"),
        ({"seeds": 2, "cluster": {"cpus": 3}}, "--cpus 2 would fit"),
        ({"seeds": 2, "cluster": {"gpus": 1}}, "--gpus 0 would fit"),
    ]:
        with pytest.raises(CwcfError, match=message):
            sweep(**options | changes, out=copy)
    assert contents(copy) == before


def test_a_diverged_trial_is_named_and_not_retried_and_the_other_is_kept(options, tmp_path):
    changes = {"lambdas": 0.05, "baselines": "none", "vary": {"paper.learning_rate": [0.005, 1e30]}}
    with pytest.raises(CwcfError, match="learning_rate1e30-lambda0.05-seed0 failed.*diverged"):
        sweep(**options | changes, out=tmp_path)
    kept = open_sweep(tmp_path)
    assert [row["test_accuracy"] for row in kept.rows if row["method"] == "paper"] == [1]
    assert "learning_rate1e30" in " ".join(kept.warnings)
    (errors,) = tmp_path.glob("tune/*/*/error.txt")
    assert errors.read_text().count("Failure #") == 1


def test_one_fast_trial_serves_every_lambda_and_budget_beside_its_folds(options, tmp_path):
    result = sweep(
        options["data"],
        lambdas=[0.6, 0.05],
        mean_budgets=[2.5],
        fast={"updates": 300},
        baselines="none",
        cross_validation={"folds": 2},
        out=tmp_path,
        quiet=True,
    )
    rows = {(r["lambda"], r["mean_budget"]): r for r in result.rows if r["method"] == "fast"}
    assert set(rows) == {(0.6, None), (0.05, None), (None, 2.5)}
    assert rows[0.05, None]["test_accuracy"] == 1
    assert sorted(r.config["key"] for r in result.result_grids()[0]) == [
        "fast-seed0",
        "fold0",
        "fold1",
    ]
    assert (tmp_path / "cross_validation.csv").exists()
