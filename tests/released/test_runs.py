"""Each release's sweeps and gating runs open, report, extend, resume and reprice."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import CwcfError, Policy, gate, load_gated, open_sweep, reprice, sweep
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.training.fast.stopping import grid, points
from tests.released.f3cbdc5 import write as first
from tests.released.playing import load, read_csv
from tests.released.stored import EXPECTED, FIRST, FIRST_TABLE, FIRST_TEACHER, SECOND, assert_alike
from tests.released.stored import SECOND_WRITER as second

RUNS = EXPECTED[SECOND]["runs"]
CHOICES = {(FIRST, "sweep"): EXPECTED[FIRST]["choices"]}
CHOICES |= {(SECOND, run): stored["choices"] for run, stored in RUNS.items()}
# A report takes a while to draw. These have each sort of result between them.
REPORTED = [(FIRST, "sweep"), (FIRST, "gate"), (SECOND, "gate-pole")]
REPORTED += [(SECOND, run) for run in ("plain", "regression-rounds", "floor", "referral")]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.safetensors")}


def assert_chooses_alike(release, run):
    for options, path in CHOICES.get((release, run), ()):
        assert Path(load(run, **options).source) == Path.cwd() / path


def gate_again(release, *methods):
    """The stored gating run's command, with any more methods."""
    settings = {"methods": ["epi1", *methods], "out": "gate", "quiet": not methods}
    if release == FIRST:
        rows = {"data": "clinic.csv", "label": "diagnosis"}
        return gate(FIRST_TEACHER, table=rows, **first.GATE | settings)
    return gate("budget", lam=0.02, budgets=[0.3], training=second.GATE, **settings)


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("Nothing should be left to train."))


@pytest.mark.parametrize(("release", "run"), CHOICES)
def test_a_folder_gives_the_same_policies(among, release, run):
    among(release)
    assert_chooses_alike(release, run)


@pytest.mark.parametrize("run", RUNS)
def test_a_sweep_opens_with_the_same_figures(among, run):
    among(SECOND)
    result = open_sweep(run)
    assert_alike(result.rows, RUNS[run]["rows"])
    if Path(run, "subgroups.csv").exists():
        before = read_csv(f"{run}/subgroups.csv")
        assert_alike([row["value"] for row in result.subgroups], [row["value"] for row in before])


@pytest.mark.parametrize(
    ("run", "measures"),
    [
        ("floor", ["Wrong answers", "Recall of “ill”"]),
        ("referral", ["Wrong answers", "Referred"]),
        ("referral-weights", ["Weighted error", "Wrong answers", "Referred"]),
    ],
)
def test_a_run_with_a_floor_or_referral_is_told_in_wrong_answers_unless_weighted(
    among, run, measures
):
    among(SECOND)
    analysis = analyse_run(RunFolder(run))
    assert [metric.name for metric in analysis.problem.metrics] == measures
    lead, best = analysis.problem.metrics[0], analysis.recommendation.point
    for point in analysis.points:
        gap = analysis.difference(point).gaps[0].estimate.value
        assert gap == pytest.approx(lead.value(point.live) - lead.value(best.live), abs=1e-6)


def test_changing_a_results_rows_leaves_its_table_whole(among):
    among(FIRST)
    result = open_sweep("sweep")
    result.rows.clear()
    assert len(result.table) == len(read_csv("sweep/frontier.csv"))


@pytest.mark.parametrize(("release", "run"), REPORTED)
def test_a_report_is_rebuilt_with_the_same_tables_and_choices(copy, cwcf, release, run):
    copy(release, run)
    tables = {path: read_csv(path) for path in Path(run).glob("*.csv")}
    for path in tables:
        path.unlink()
    assert cwcf("report", run)[0] == 0
    assert "<img" in Path(run, "report.html").read_text(encoding="utf-8")
    assert_alike({path: read_csv(path) for path in tables}, tables)
    assert_chooses_alike(release, run)


@pytest.mark.ray
@pytest.mark.parametrize(
    ("release", "run", "metric", "trials", "key"),
    [
        (FIRST, "sweep", "lambda_0.03", 8, "fast-seed0"),
        (SECOND, "plain", "lambda_0.02", 9, "waterfall"),
    ],
)
def test_tunes_experiment_opens(copy, release, run, metric, trials, key):
    copy(release, run)
    (grid,) = open_sweep(run).result_grids()
    best = grid.get_best_result(f"{metric}/validation_objective", "min")
    assert (len(grid), best.config["key"]) == (trials, key)


@pytest.mark.ray
def test_a_trials_tune_checkpoint_holds_its_policy(copy):
    copy(SECOND, "plain")
    best = open_sweep("plain").result_grid(lam=0.02).get_best_result()
    stored = Policy.load(f"plain/policies/{best.config['key']}/lambda-0.02.safetensors")
    assert Policy.load(best.checkpoint, lam=0.02).facts.validation == stored.facts.validation


def test_the_same_command_and_the_saved_settings_find_the_run_finished(
    copy, monkeypatch, no_training
):
    home = copy(FIRST, "sweep")
    monkeypatch.setenv("HOME", str(home))
    folder = home / "ray_results/cwcf" / EXPECTED[FIRST]["default_folder"]
    shutil.copytree("sweep", folder)
    again = sweep(config="sweep.toml", cross_validation={"folds": 2}, quiet=True, **first.SWEEP)
    assert again.folder == str(folder)
    assert sweep(config="sweep/settings.json", out="sweep", quiet=True).rows == again.rows


@pytest.mark.parametrize("run", second.RUNS)
def test_a_sweep_of_each_kind_is_found_finished(copy, no_training, run):
    copy(SECOND, run)
    before = contents(run)
    result = sweep(config=f"{run}/settings.json", out=run, quiet=True)
    assert_alike(result.rows, RUNS[run]["rows"])
    assert contents(run) == before


@pytest.mark.parametrize("release", EXPECTED)
def test_a_gating_run_is_found_finished_with_its_headers_over_their_columns(
    copy, no_training, release
):
    copy(release, "gate", "sweep", "budget")
    before = contents("gate")
    upper, lower, *_ = str(gate_again(release)).splitlines()
    assert upper.endswith("Time") and lower.endswith("saving") and len(upper) == len(lower)
    assert contents("gate") == before


def test_a_run_whose_table_is_now_read_otherwise_says_so_and_still_opens(copy):
    copy(FIRST, "sweep")
    # The release took these for the same truth values as before.
    codes = FIRST_TABLE.fever.replace({"yes": "T", "no": "F"})
    codes[codes.eq("F") & (codes.index % 2 == 0)] = "N"
    table = pd.read_csv("clinic.csv", dtype=str, keep_default_na=False)
    table.assign(fever=codes).to_csv("clinic.csv", index=False)
    with pytest.raises(CwcfError, match=r"how it read 'fever'.*corrects how"):
        sweep(config="sweep/settings.json", out="sweep", quiet=True)
    assert len(open_sweep("sweep").rows) == len(read_csv("sweep/frontier.csv"))
    assert Policy.load("sweep").classes


def test_a_run_of_the_second_release_on_other_rows_names_the_release_and_still_opens(copy):
    copy(SECOND, "plain", "budget", "gate")
    table = pd.read_csv("clinic.csv", dtype=str, keep_default_na=False)
    table[10:].to_csv("clinic.csv", index=False)
    cause = "which rows it trained and tested on. An earlier release began it"
    with pytest.raises(CwcfError, match=cause):
        sweep(config="plain/settings.json", out="plain", quiet=True)
    with pytest.raises(CwcfError, match=cause):
        reprice("budget", costs="new-prices.csv", out="new")
    with pytest.raises(CwcfError, match="on other rows. An earlier release began it"):
        gate_again(SECOND)
    assert_alike(open_sweep("plain").rows, RUNS["plain"]["rows"])


@pytest.mark.parametrize("run", ["budget", *(run for run in RUNS if "repriced" in RUNS[run])])
def test_a_sweep_reprices_as_it_did_but_for_the_matching_of_stops(copy, run, monkeypatch):
    """The release stopped each member by the policy's own λ, even at a cliff, on all rows."""

    def outline(rows):
        names = "lambda", "test_cost", "test_error"
        return [[row[name] for name in names] for row in rows if row["method"] == "fast"]

    monkeypatch.setattr(grid, "closest", lambda wanted, _: np.arange(len(wanted)))
    monkeypatch.setattr(grid, "_differ", lambda one, *_: np.zeros(len(one), bool))
    monkeypatch.setattr(points, "for_stops_and_beliefs", lambda parts: (parts, parts))
    copy(SECOND, run)
    before = RUNS[run].get("repriced", RUNS["repriced"]["rows"])
    assert_alike(outline(reprice(run, costs="new-prices.csv", out="new").rows), outline(before))


def test_a_sweep_of_the_first_release_extends_and_a_new_version_is_no_further_seed(
    ray_cluster, copy
):
    copy(FIRST, "sweep")
    before = contents("sweep")
    more = {"lambdas": [0.1], "seeds": 2, "cross_validation": {"repeats": 2}}
    more["baselines"] = {"methods": ["subset"]}
    rows = sweep(config="sweep/settings.json", out="sweep", quiet=True, **more).rows
    made = {(row["method"], row["lambda"]) for row in rows if row["lambda"]}
    assert made == {(recipe, lam) for recipe in ("fast", "paper") for lam in (0.3, 0.1, 0.03)}
    assert before.items() <= contents("sweep").items()
    fast = {(r["seed"], r["recipe_version"], r["variant"]) for r in rows if r["method"] == "fast"}
    assert fast == {(0, 1, "version=1"), (0, 3, "version=3"), (1, 3, "version=3")}
    folds = read_csv("sweep/cross_validation.csv")
    assert {(row["recipe_version"], row["folds"]) for row in folds} == {(1, 2), (3, 2)}


def assert_split_as_it_was(rows):
    """A fixed subset draws nothing at random, so on the same rows it comes out the same."""

    def subsets(rows):
        names = "policy", "validation_error", "validation_cost", "test_error"
        return [[row[name] for name in names] for row in rows if row["method"] == "subset"]

    assert_alike(subsets(rows), subsets(RUNS["floor-time"]["rows"]))


def test_a_sweep_with_a_floor_and_a_time_column_extends_on_its_own_split(ray_cluster, copy):
    run = "floor-time"
    copy(SECOND, run)
    shutil.rmtree(f"{run}/policies/subset")
    for path in Path(run).glob("results/subset.*"):
        path.unlink()
    before = contents(f"{run}/policies/fast-seed0")
    more = {"lambdas": [0.05], "baselines": "subset"}
    rows = sweep(config=f"{run}/settings.json", out=run, quiet=True, **more).rows
    assert {row["lambda"] for row in rows if row["method"] == "fast"} == {0.2, 0.05, 0.02}
    assert before.items() <= contents(run).items()
    assert_split_as_it_was(rows)


def test_a_sweep_with_a_floor_and_a_time_column_reprices_on_its_own_split(copy):
    def subsets(rows):
        names = "validation_error", "validation_cost"
        return {tuple(round(r[name], 4) for name in names) for r in rows if r["method"] == "subset"}

    copy(SECOND, "floor-time")
    dearer = reprice("floor-time", costs="new-prices.csv", out="dearer")
    assert any(row["method"] == "fast" for row in dearer.rows)
    same = reprice("floor-time", costs="prices.csv", out="same")
    assert subsets(same.rows) == subsets(RUNS["floor-time"]["rows"])


def results_of_resuming(run, **changes):
    """By recipe."""
    rows = sweep(config=f"{run}/settings.json", out=run, **changes).rows
    assert any(row["method"] == "protocol" for row in rows)
    records = [json.loads(path.read_text())["result"] for path in Path(run).glob("results/*.json")]
    accuracies = {row["method"]: row["test_accuracy"] for row in rows}
    return {r["method"]: r | {"accuracy": accuracies[r["method"]]} for r in records}


def assert_went_on(result, updates, accuracy):
    start, *_, last = result["history"]
    assert start["resumed_at_update"] == 0 < last["resumed_at_update"] < last["update"] == updates
    assert result["accuracy"] > accuracy


def test_interrupted_trials_go_on_from_their_checkpoints(ray_cluster, copy):
    copy(SECOND, "interrupted")
    results = results_of_resuming("interrupted")
    assert_went_on(results["fast"], 300, 0.75)
    assert_went_on(results["paper"], 400, 0.65)


def test_a_sweep_with_a_floor_and_a_time_column_resumes_on_its_own_split(ray_cluster, copy):
    run = "interrupted-floor-time"
    copy(SECOND, run)
    assert_went_on(results_of_resuming(run, baselines="subset")["fast"], 300, 0.6)
    assert_split_as_it_was(open_sweep(run).rows)


def test_an_interrupted_trial_of_the_first_release_goes_on(ray_cluster, copy):
    copy(FIRST)
    shutil.unpack_archive("interrupted-paper.tar.xz", filter="data")
    assert_went_on(results_of_resuming("interrupted-paper")["paper"], 300, 0.85)


def test_a_trial_that_an_older_version_began_starts_again(ray_cluster, copy, capsys):
    copy(FIRST)
    shutil.unpack_archive("interrupted-fast.tar.xz", filter="data")
    result = results_of_resuming("interrupted-fast")["fast"]
    assert (result["recipe_version"], result["history"][-1]["resumed_at_update"]) == (3, 0)
    assert result["accuracy"] > 0.85
    assert "fast-seed0 was begun by version 1 of the fast recipe" in capsys.readouterr().out


@pytest.mark.parametrize("release", EXPECTED)
def test_a_gating_run_extends_and_mends_a_policy_that_was_cut_short(
    ray_cluster, copy, capsys, release
):
    copy(release, "gate", "sweep", "budget")
    before, (gated,) = contents("gate/shared"), Path("gate/policies").iterdir()
    gated.write_bytes(gated.read_bytes()[:-1])
    gate_again(release, "api")
    assert f"{gated.stem} is trained again" in capsys.readouterr().out
    methods = {row["method"] for row in read_csv("gate/gating.csv")}
    assert methods == {"teacher", "cheap", "epi1", "api"}
    assert before.items() <= contents("gate/shared").items()
    assert load_gated(gated, Policy.load(FIRST_TEACHER if release == FIRST else second.TEACHER))
