"""What users wrote against, and stored with, format version 1. `write_v1.py` made `v1/`."""

import csv
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cwcf_ray
from cwcf_ray import Policy, open_sweep, sweep
from cwcf_ray.cli.main import main
from cwcf_ray.core.errors import DamagedFile
from cwcf_ray.gating.report.summary import summarise_gating
from cwcf_ray.gating.training.results import check_trial
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.settings.gate import GateSettings, TeacherSettings
from cwcf_ray.storage.folder import RunFolder
from tests.released import interface
from tests.released.write_v1 import GATE, SWEEP, decisions

V1 = Path(__file__).with_name("v1")
EXPECTED = json.loads((V1 / "expected.json").read_text())
OFFERED = json.loads((V1 / "interface.json").read_text())
TABLE = pd.read_csv(V1 / "clinic.csv")
TEACHER = "sweep/policies/fast-seed0/lambda-0.03.safetensors"


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(V1, tmp_path / "v1"))
    return Path.cwd()


def assert_decisions(policy, expected):
    for made, stored in zip(decisions(policy, TABLE), expected, strict=True):
        assert made == pytest.approx(stored, abs=1e-4)


def read_csv(path):
    def number(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    with path.open(newline="", encoding="utf-8") as file:
        return [{name: number(cell) for name, cell in row.items()} for row in csv.DictReader(file)]


def assert_rebuilt(folder, *tables):
    for table in tables:
        (folder / table).unlink()
    with pytest.raises(SystemExit, match="0"):
        main(["report", str(folder)])
    assert "<img" in (folder / "report.html").read_text(encoding="utf-8")
    for table in tables:
        rows = zip(read_csv(folder / table), read_csv(V1 / folder.name / table), strict=True)
        for now, before in rows:
            assert {name: now[name] for name in before} == pytest.approx(before)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.safetensors")}


def test_every_name_and_member_is_still_listed():
    listed = interface.listed_members()
    for name, members in OFFERED["members"].items():
        assert name in cwcf_ray.__all__ and set(members) <= set(listed[name])


@pytest.mark.parametrize("name", OFFERED["signatures"])
def test_every_call_still_binds_alike(name):
    before, now = OFFERED["signatures"][name], interface.signatures()[name]
    positional = [argument for argument in before if not argument.startswith(("keyword", "**"))]
    assert now[: len(positional)] == positional and set(before) <= set(now)
    assert all("=" in argument for argument in set(now) - set(before))


@pytest.mark.parametrize("command", OFFERED["flags"])
def test_every_flag_is_still_taken(command):
    before, now = set(OFFERED["flags"][command]), set(interface.flags()[command])
    once = {flag.removesuffix(" ...") for flag in now}
    assert before <= now | once and not any("required" in flag for flag in now - before)


def test_every_setting_of_gating_is_still_taken():
    assert GateSettings.parse(OFFERED["gate_settings"]).methods[-1] == "api"
    assert TeacherSettings.parse(OFFERED["teacher_settings"]).steps == 100_000


@pytest.mark.parametrize("path", EXPECTED["policies"])
def test_a_policy_decides_as_it_did(path):
    assert_decisions(Policy.load(V1 / path), EXPECTED["policies"][path])


def test_every_policy_opens_in_a_process_that_has_imported_nothing_else():
    script = (
        "import sys, cwcf_ray;"
        "print(*sorted({cwcf_ray.Policy.load(path).facts.method for path in sys.argv[1:]}))"
    )
    said = subprocess.check_output([sys.executable, "-c", script, *EXPECTED["policies"]], cwd=V1)
    assert said.split() == [b"fast", b"paper", b"subset"]


@pytest.mark.parametrize(
    "path",
    [
        "errors.CwcfError",
        "policy.facts.Facts",
        "gating.teacher.TorchTeacher",
        "gating.atari.Atari",
        "analysis.gate_report.GateSummary",
    ],
)
def test_a_pickle_finds_a_class_under_its_released_path(path):
    module, _, name = path.rpartition(".")
    assert pickle.loads(f"ccwcf_ray.{module}\n{name}\n.".encode()).__name__ == name


def test_changing_a_results_rows_leaves_its_table_whole():
    result = open_sweep(V1 / "sweep")
    result.rows.clear()
    assert len(result.table) == len(read_csv(V1 / "sweep/frontier.csv"))


def test_a_folder_gives_the_same_policies_before_and_after_its_report_is_rebuilt(copy):
    def chosen():
        return [Path(Policy.load("sweep", **options).source) for options, _ in EXPECTED["choices"]]

    expected = [copy / path for _, path in EXPECTED["choices"]]
    assert chosen() == expected
    assert_rebuilt(copy / "sweep", "frontier.csv", "cross_validation.csv")
    assert chosen() == expected


def test_a_saved_case_goes_on():
    case = Policy.load(V1 / TEACHER).resume((V1 / "case.json").read_text())
    decision, stored = case.run({"scan": [3.5, "dark"]}.get), EXPECTED["case"]
    assert decision.probabilities == pytest.approx(stored["probabilities"], abs=1e-4)
    assert all(getattr(decision, n) == stored[n] for n in stored if n != "probabilities")


def test_pickles_open():
    policy, decision, unavailable = pickle.loads((V1 / "policy.pkl").read_bytes())
    assert_decisions(policy, EXPECTED["policies"][TEACHER])
    assert decision == cwcf_ray.Decision(**EXPECTED["case"])
    assert unavailable is cwcf_ray.UNAVAILABLE


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_pickled_estimator_predicts_as_it_did():
    model = pickle.loads((V1 / "estimator.pkl").read_bytes())
    assert isinstance(model, cwcf_ray.CostlyFeatureClassifier)
    probabilities = model.predict_proba(TABLE.head(30))[:, 0]
    assert probabilities == pytest.approx(EXPECTED["estimator"], abs=1e-4)
    assert model.get_params()["model"] is None


def test_a_gated_policy_decides_as_it_did_and_its_report_is_rebuilt(copy):
    (gated,) = (copy / "gate/policies").iterdir()
    assert_decisions(cwcf_ray.load_gated(gated, Policy.load(TEACHER)), EXPECTED["gated"])
    assert_rebuilt(copy / "gate", "gating.csv")


def test_a_gating_tables_wrapped_headers_stay_over_their_columns(copy):
    upper, lower, *_ = str(summarise_gating(RunFolder("gate"))).splitlines()
    assert upper.endswith("Time") and lower.endswith("saving") and len(upper) == len(lower)


@pytest.mark.ray
def test_an_rllib_checkpoint_gives_the_same_logits():
    teacher = cwcf_ray.load_teacher(V1 / "rllib-module")
    logits, _ = teacher.evaluate(np.eye(4, dtype=np.float32), teacher.fresh_memory(4))
    assert logits == pytest.approx(np.array(EXPECTED["rllib_logits"]), abs=1e-5)


@pytest.mark.ray
def test_tunes_experiment_opens(copy):
    (grid,) = open_sweep("sweep").result_grids()
    best = grid.get_best_result("lambda_0.03/validation_objective", "min")
    assert (len(grid), best.config["key"]) == (8, "fast-seed0")


def test_the_same_command_and_the_saved_settings_find_the_run_finished(copy, monkeypatch):
    monkeypatch.setenv("HOME", str(copy))
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("Nothing should be left to train."))
    folder = copy / "ray_results/cwcf" / EXPECTED["default_folder"]
    shutil.copytree("sweep", folder)
    again = sweep(config="sweep.toml", cross_validation={"folds": 2}, quiet=True, **SWEEP)
    assert again.folder == str(folder)
    assert sweep(config="sweep/settings.json", out="sweep", quiet=True).rows == again.rows


def test_a_run_whose_table_is_now_read_otherwise_says_so_and_still_opens(copy):
    # The release took these for the same truth values as before.
    truths = next(name for name in TABLE if set(TABLE[name].dropna()) == {"yes", "no"})
    codes = TABLE[truths].replace({"yes": "T", "no": "F"})
    codes[codes.eq("F") & (codes.index % 2 == 0)] = "N"
    table = pd.read_csv("clinic.csv", dtype=str, keep_default_na=False)
    table.assign(**{truths: codes}).to_csv("clinic.csv", index=False)
    with pytest.raises(cwcf_ray.CwcfError, match=f"how it read '{truths}'.*corrects how"):
        sweep(config="sweep/settings.json", out="sweep", quiet=True)
    assert_rebuilt(copy / "sweep", "frontier.csv")
    assert Policy.load("sweep").classes


def test_a_finished_sweep_extends(ray_cluster, copy):
    before = contents(copy / "sweep")
    result = sweep(config="sweep/settings.json", lambdas=[0.1], out="sweep", quiet=True)
    made = {(row["method"], row["lambda"]) for row in result.rows if row["lambda"]}
    assert made == {(recipe, lam) for recipe in ("fast", "paper") for lam in (0.3, 0.1, 0.03)}
    assert before.items() <= contents(copy / "sweep").items()


def test_a_new_version_of_the_recipe_is_no_further_seed_of_the_old(ray_cluster, copy):
    more = {"lambdas": [0.3], "seeds": 2, "cross_validation": {"repeats": 2}}
    rows = sweep(config="sweep/settings.json", out="sweep", quiet=True, **more).rows
    fast = {(r["seed"], r["recipe_version"], r["variant"]) for r in rows if r["method"] == "fast"}
    assert fast == {(0, 1, "version=1"), (1, 2, "version=2")}
    findings = analyse_run(RunFolder("sweep"))
    seeds = [c.seeds for c in findings.comparisons if c.adaptive.method == "fast"]
    assert seeds and all(len(same) == 1 for same in seeds)
    assert {(e.recipe_version, e.count) for e in findings.cross_validation} == {(1, 2), (2, 2)}


def resumed(copy, recipe):
    out = copy / f"interrupted-{recipe}"
    shutil.unpack_archive(f"{out}.tar.xz", filter="data")
    row, protocol, _ = sweep(config=out / "settings.json", out=out).rows
    assert row["test_accuracy"] > 0.85 and protocol["method"] == "protocol"
    (record,) = out.glob(f"results/{recipe}*.json")
    return json.loads(record.read_text())["result"]


def test_an_interrupted_sweep_goes_on_from_its_checkpoint(ray_cluster, copy):
    first, *_, last = resumed(copy, "paper")["history"]
    assert first["resumed_at_update"] == 0 < last["resumed_at_update"] < last["update"] == 300


def test_a_trial_that_an_older_version_began_starts_again(ray_cluster, copy, capsys):
    result = resumed(copy, "fast")
    assert (result["recipe_version"], result["history"][-1]["resumed_at_update"]) == (2, 0)
    assert "fast-seed0 was begun by version 1 of the fast recipe" in capsys.readouterr().out


def test_a_gating_run_extends(ray_cluster, copy):
    before, rows = contents(copy / "gate"), {"data": "clinic.csv", "label": "diagnosis"}
    settings = GATE | {"methods": ["epi1", "api"]}
    summary = cwcf_ray.gate(TEACHER, table=rows, out="gate", quiet=True, **settings)
    assert [row.method for row in summary.rows] == ["teacher", "cheap", "epi1", "api"]
    assert before.items() <= contents(copy / "gate").items()


def test_a_gate_run_finds_that_its_policy_was_cut_short(copy):
    (gated,) = (copy / "gate/policies").iterdir()
    check_trial(RunFolder("gate"), gated.stem)
    gated.write_bytes(gated.read_bytes()[:-1])
    with pytest.raises(DamagedFile, match=gated.name):
        check_trial(RunFolder("gate"), gated.stem)
