"""One sweep of the default recipe, with a user's model, a budget and folds, and its reruns."""

import io
import json
import shlex
import shutil
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest

from cwcf_ray import open_sweep, sweep
from cwcf_ray.cli.main import main
from tests.cluster.support import write_table
from tests.report.test_screen import height

MODEL_FILE = """
from sklearn.tree import DecisionTreeClassifier


class Own(DecisionTreeClassifier):
    pass


def make():
    return Own(max_depth={})
"""
SMALL = "fast={members = 1, width = 16, planner_width = 16, batch = 128, windows = 32}"
POLICY = "policies/fast-seed0/lambda-0.05.safetensors"


class Swept(NamedTuple):
    folder: Path
    # The command, without its model and its folder, and what it printed.
    command: list[str]
    said: str


def model_in(folder, depth=4):
    (folder / "own.py").write_text(MODEL_FILE.format(depth))
    return f"{folder / 'own.py'}:make"


@pytest.fixture(scope="module")
def swept(ray_cluster, tmp_path_factory):
    home = tmp_path_factory.mktemp("fast")
    command = ["sweep", "--data", str(write_table(home / "table.csv")), "--may-fail", "noise"]
    command += ["--lambdas", "0.6,0.05", "--mean-budgets", "2.5", "--folds", "2"]
    command += ["--effort", "0.05", "--set", SMALL]
    with redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit) as ended:
        main([*command, "--model", model_in(home), "--out", str(home / "run")])
    assert ended.value.code == 0
    return Swept(home / "run", command, output.getvalue())


def test_one_trial_serves_every_lambda_and_budget_beside_its_folds(swept):
    result = open_sweep(swept.folder)
    rows = {(r["lambda"], r["mean_budget"]): r for r in result.rows if r["method"] == "fast"}
    assert set(rows) == {(0.6, None), (0.05, None), (None, 2.5)}
    assert rows[0.05, None]["test_accuracy"] == 1
    keys = sorted(trial.config["key"] for trial in result.result_grids()[0])
    assert keys == ["fast-seed0", "fold0", "fold1", "model", "waterfall"]
    assert (swept.folder / "cross_validation.csv").exists()


def test_it_ends_with_one_screen_whose_command_runs(swept, cwcf, tmp_path, monkeypatch):
    last = swept.said[swept.said.index("Recommended: ") :].splitlines()
    assert height(last) <= 23 and "──" not in swept.said
    monkeypatch.chdir(tmp_path)
    assert cwcf(*shlex.split(last[-1].removeprefix("Next: cwcf ")))[0] == 0
    assert list(tmp_path.glob("predictions*.csv"))


def test_a_users_model_is_on_the_frontier_and_may_not_change(swept, cwcf, tmp_path):
    said = " ".join(cwcf("report", swept.folder)[1].split())
    assert "Your model on all features gets 100" in said
    rows = open_sweep(swept.folder).rows
    methods = {"fast", "subset", "waterfall", "model", "protocol", "nothing"}
    assert {row["method"] for row in rows} == methods
    (own,) = (row for row in rows if row["method"] == "model")
    assert (own["test_cost"], own["policy"], own["detail"]) == (4, None, "Own")

    other = model_in(tmp_path, depth=40)
    status, _, message = cwcf(*swept.command, "--model", other, "--out", swept.folder)
    assert status and 'model was "Own(max_depth=4)" and is now "Own(max_depth=40)"' in message


def test_resolved_settings_make_the_trial_again(swept, tmp_path):
    alone = {"baselines": "none", "cross_validation": {"folds": 0}, "protocol_questions": 0}
    sweep(config=swept.folder / "resolved/fast-seed0.json", out=tmp_path, quiet=True, **alone)
    assert (tmp_path / POLICY).read_bytes() == (swept.folder / POLICY).read_bytes()


def test_a_rerun_trains_again_only_the_trials_that_lost_a_file(swept, tmp_path, capsys):
    run = shutil.copytree(swept.folder, tmp_path / "run")
    policies = {path: path.read_bytes() for path in run.glob("policies/*/*")}
    kept = (run / "results/waterfall.json").stat().st_mtime_ns
    (run / POLICY).unlink()
    next(run.glob("policies/subset/*")).write_bytes(b"half")
    (run / "checkpoints").mkdir(exist_ok=True)
    (run / "checkpoints/waterfall.safetensors").write_bytes(b"of a finished trial")

    # The subset is no longer asked for, but the results still show it.
    sweep(config=run / "settings.json", baselines="waterfall", out=run)
    said = " ".join(capsys.readouterr().out.split())
    assert "fast-seed0 is trained again" in said and "subset is trained again" in said
    assert {path: path.read_bytes() for path in policies} == policies
    assert (run / "results/waterfall.json").stat().st_mtime_ns == kept
    assert not list(run.glob("checkpoints/*"))
    assert len(json.loads((run / "policies.json").read_text())["policies"]) == len(policies)
