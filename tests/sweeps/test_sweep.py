"""One sweep of the paper's recipe through real actors under Tune, and its reruns."""

import csv
import io
import json
import pickle
import shutil
import weakref
from pathlib import Path

import pytest
import ray
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cwcf_ray.api.sweep import open_sweep, sweep
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.runs.sources import find_job
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.gate import GateSettings
from tests.cluster.support import QUICK_PAPER, ROOT, write_table

KEY = "paper-lambda0.05-seed0"
# `which` says nothing alone, and the preset's own discount would put it last.
PAPER = QUICK_PAPER | {"ranking_discount": 0.7}


@pytest.fixture(scope="module")
def options(ray_cluster, tmp_path_factory):
    table = write_table(tmp_path_factory.mktemp("data") / "table.csv")
    recipe = {"recipe": "paper", "paper": PAPER}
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


def test_tune_and_tensorboard_read_the_run(finished):
    (grid,) = finished.result_grids()
    best = grid.get_best_result("lambda_0.05/validation_objective", "min")
    assert (best.config["lambda"], best.config["seed"]) == (0.05, 0)
    assert best.metrics["lambda_0.05/validation_objective"] == pytest.approx(0.1)
    events = EventAccumulator(best.path).Reload()
    assert events.Scalars("ray/tune/lambda_0.05/validation_cost")[-1].value == 2
    assert events.Scalars("ray/tune/lambda_0.05/validation_accuracy")[-1].value == 1


def test_its_pickle_names_no_class_but_its_own(finished):
    class OnlyPublic(pickle.Unpickler):
        def find_class(self, module, name):
            assert name == "SweepResult"
            return super().find_class(module, name)

    again = OnlyPublic(io.BytesIO(pickle.dumps(finished))).load()
    assert again.table.equals(finished.table) and again.policy(lam=0.05).facts.lam == 0.05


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
    monkeypatch.setattr("cwcf_ray.sweeps.logs.source.load_problem", watched_load)
    with pytest.raises(InterruptedError):
        sweep("wine", out="wine", quiet=True)
    assert json.loads(Path("wine/settings.json").read_text())["data"] == "wine"


def test_a_gate_finds_its_table_in_the_sweeps_folder_and_needs_no_price_file(copy):
    stored = json.loads((copy / "settings.json").read_text())
    (copy / "settings.json").write_text(json.dumps(stored | {"costs": "moved-away.csv"}))
    job = find_job(GateSettings(teacher=copy, lam=0.05))
    assert (job.name, job.sizes.episodes) == ("table", 200)


def test_changes_and_plans_that_cannot_fit_are_refused_and_nothing_is_touched(options, copy):
    before = contents(copy)
    for changes, message in [
        ({"paper": PAPER | {"width": 8}}, "paper.width was 32 and is now 8"),
        ({"paper": PAPER | {"preset": "forest"}}, "preset was cpu and is now forest"),
        ({"data": write_table(copy.parent / "other.csv", seed=1)}, "hash of the data"),
        ({"seeds": 2, "cluster": {"cpus": 3}}, "--cpus 2 would fit"),
        ({"seeds": 2, "cluster": {"gpus": 1}}, "--gpus 0 would fit"),
    ]:
        with pytest.raises(CwcfError, match=message):
            sweep(**options | changes, out=copy)
    assert contents(copy) == before
