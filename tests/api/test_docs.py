"""The docs' code runs, their API page is the API, and a sweep's figures replay through it."""

import csv
import functools
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import cwcf_ray
from cwcf_ray import CostlyFeatureClassifier, CostlyFeatureRegressor, Policy
from cwcf_ray.cli.main import main
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings

ROOT = Path(__file__).parents[2]
# The only changes to the pages' code: less training, and one baseline in place of two.
EFFORT = 0.05
LESS = {
    "iterations = 20": "iterations = 2",
    "samples=8": "samples=4",
    "cwcf sweep": f"cwcf sweep --effort {EFFORT} --baselines subset",
}


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def run_page(page, folder, languages=("python", "bash"), sections=None):
    """Run a page's blocks in order, in `folder`, and give the names that its Python defined.

    Blocks marked `sh` name files that a reader would bring, and are not run.
    """
    names, text = {}, read(page)
    if sections:
        parts = {part.partition("\n")[0]: part for part in re.split(r"^##? ", text, flags=re.M)}
        text = "".join(parts[heading] for heading in sections)
    for full, less in LESS.items():
        text = text.replace(full, less)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(cwcf_ray, "sweep", functools.partial(cwcf_ray.sweep, effort=EFFORT))
        for estimator in (CostlyFeatureClassifier, CostlyFeatureRegressor):
            patch.setattr(cwcf_ray, estimator.__name__, functools.partial(estimator, effort=EFFORT))
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            if language == "python":
                exec(compile(code, page, "exec"), names)
            elif language in languages:
                run_shell(code)
    return names


def run_shell(code):
    """Each `cwcf` command runs in this process, so that all share its imports and its Ray."""
    for part in re.split(r"^(cwcf .*)$", code.replace("\\\n", ""), flags=re.MULTILINE):
        if part.startswith("cwcf "):
            with pytest.raises(SystemExit) as ended:
                main(shlex.split(part, comments=True)[1:])
            assert ended.value.code == 0, part
        else:
            subprocess.run(["bash", "-euc", part], check=True)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_readmes_policy_fetches_what_it_buys_and_is_right(tmp_path):
    names = run_page("README.md", tmp_path)
    decision = names["decision"]
    assert decision.label == names["y"].iloc[0]
    assert 0 < decision.cost == len(decision.bought) < names["X"].shape[1]


@pytest.fixture(scope="module")
def tutorial(ray_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    return folder, run_page("docs/tutorial.md", folder)


def test_the_tutorial_ends_with_a_working_policy(tutorial):
    folder, names = tutorial
    labels = [row["label"] for row in read_csv(folder / "decisions.csv")]
    assert (names["wines"]["cultivar"] == labels).mean() > 0.8
    assert names["case"].decision().label == labels[100]
    assert names["decision"].cost <= 40


def test_replaying_test_rows_one_by_one_gives_the_frontiers_figures(tutorial):
    folder, _ = tutorial
    settings = {"data": folder / "wines.csv", "label": "cultivar", "ignore": "sample"}
    data = load_problem(ProblemSettings.parse(settings)).data
    wines = pd.read_csv(folder / "wines.csv", dtype=str).set_index("sample")
    numbers = wines.drop(columns="cultivar").astype(np.float32).to_numpy()
    # The test rows, as the text that the file holds.
    rows = [wines[(numbers == row).all(axis=1)].iloc[0] for row in data.test.values]
    prices = {row["feature"]: row for row in read_csv(folder / "prices.csv")}
    points = [point for point in read_csv(folder / "wine-run" / "frontier.csv") if point["policy"]]
    assert {point["method"] for point in points} == {"fast", "subset", "protocol"}
    for point in points:
        policy, right, bill = Policy.load(folder / "wine-run" / point["policy"]), 0, 0
        for row in rows:
            calls = []
            decision = policy.classify(lambda name: calls.append(name) or row[name])  # noqa: B023
            assert calls == decision.bought
            right += decision.label == row["cultivar"]
            bill += bill_by_hand(calls, prices)
        assert right / len(rows) == pytest.approx(float(point["test_accuracy"]), abs=1e-6)
        assert bill / len(rows) == pytest.approx(float(point["test_cost"]), rel=1e-6)


def bill_by_hand(calls, prices):
    groups, bill = set(), 0
    for price in map(prices.get, calls):
        bill += float(price["discounted_cost" if price["group"] in groups else "cost"])
        groups |= {price["group"]} - {""}
    return bill


def test_the_page_on_predicting_runs(tutorial, capsys):
    names = run_page("docs/predicting.md", tutorial[0])
    assert names["decision"] == names["policy"].classify(names["row"])
    assert "Stopped: Going on was worth" in capsys.readouterr().out


def test_the_page_on_stakes_runs(tutorial):
    names = run_page("docs/stakes.md", tutorial[0])
    assert (
        names["decisions"].costs[::2].mean()
        > names["policy"].classify_batch(names["wines"]).costs[::2].mean()
    )


def test_the_page_on_formats_opens_a_policy_and_gives_its_version(tutorial):
    version = run_page("docs/formats.md", tutorial[0])["header"]["version"]
    assert f"| A `.safetensors` file | {version} | `POLICY` |" in read("docs/formats.md")


@pytest.mark.parametrize(
    ("page", "section", "shown"),
    [
        ("docs/tables.md", "Tables", "0.9 to 7.1"),
        ("docs/prices.md", "Prices", "12 (2 later in phenols)"),
    ],
)
def test_inspect_prints_what_the_page_shows(page, section, shown, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    run_page(page, tmp_path, sections=[section])
    assert shown in capsys.readouterr().out and shown in read(page)


def test_the_wines_policy_buys_a_prerequisite_for_what_it_opens(tmp_path):
    names = run_page("docs/prices.md", tmp_path, sections=["Prerequisites"])
    assert names["usual"].bought[:2] == ["ash", "flavanoids"]
    assert "flavanoids" not in names["without"].bought


def test_the_clinics_policies_keep_the_floor_and_refer(ray_cluster, tmp_path):
    names = run_page("docs/prices.md", tmp_path, sections=["Floors and referral"])
    assert names["decision"].label == "malignant"
    assert 0 < len(names["for_a_person"]) < len(names["patients"])
    # The 42 such test rows are too few to judge a floor. It may miss none of the 53 set aside.
    floor = {"min_recall": {"malignant": 0.95}, "validation_share": 0.25}
    values = load_problem(ProblemSettings(data="breast-cancer", **floor)).data.floor_rows.values
    sick = pd.DataFrame(values, columns=names["patients"].columns)
    paths = list(tmp_path.glob("floor-run/policies/*/*"))
    assert len(sick) == 53 and len(paths) > 10
    for path in paths:
        decisions = Policy.load(path).classify_batch(lambda name, rows: sick[name].iloc[rows], 53)
        assert set(decisions.labels) == {"malignant"}


def test_the_policy_from_the_clinics_records_does_on_new_patients_as_stated(ray_cluster, tmp_path):
    new = run_page("docs/records.md", tmp_path)["patients"](4000, seed=2)
    (stated,) = (
        r for r in read_csv(tmp_path / "clinic-run/frontier.csv") if r["recommended"] == "true"
    )
    policy = Policy.load(tmp_path / "clinic-run")
    made = policy.classify_batch(lambda name, rows: new[name].iloc[rows], len(new))
    assert (made.labels[new["diagnosis"] == "sick"] == "sick").mean() >= 0.9
    assert made.costs.mean() == pytest.approx(float(stated["test_cost"]), rel=0.07)


def test_the_second_month_ends_with_a_better_policy_that_shuns_the_broken_vendor(
    ray_cluster, tmp_path, capsys
):
    names = run_page("docs/production.md", tmp_path)
    found, truth, said = names["found"], names["truth"], " ".join(capsys.readouterr())
    assert "The values of 'device' have drifted since case 3,00" in said
    assert "Labels are still awaited for 300 of 6,000 cases" in said
    assert found["against"]["verdict"] == "better" and "device" not in found["bought"]
    assert found["intervals"]["total"][0] < truth["total"] < found["intervals"]["total"][1]
    late = {"labels": tmp_path / "february-labels.csv", "id": "payment"}
    own_log = cwcf_ray.evaluate(tmp_path / "challenger", tmp_path / "february", **late)
    assert own_log["rows"] == 5700 // 5
    rows = read_csv(tmp_path / "challenger/frontier.csv")
    [running] = (row for row in rows if row["method"] == "running")
    assert float(running["test_total"]) == pytest.approx(found["against"]["total"], rel=0.35)
    page = (tmp_path / "challenger/report.html").read_text()
    assert "The recommended policy is ahead of it" in page
    for first_screen in (page.partition("</section>")[0], " ".join(said.split())):
        assert "own goal, the recommended policy is ahead of it." in first_screen
    costs = {"amount": 0, "device": 0.05, "phone": 0.2, "bureau": 0.4}
    again = cwcf_ray.reprice(
        tmp_path / "challenger", costs=costs, out=tmp_path / "dearer", baselines="none"
    )
    [dearer] = (row for row in again.rows if row["method"] == "running")
    assert dearer["test_cost"] > float(running["test_cost"])


def test_the_fraud_teams_policies_keep_the_deadline_at_both_prices(ray_cluster, tmp_path):
    names = run_page("docs/prices.md", tmp_path, sections=["Rounds and latency", "Repricing"])
    assert 0 < names["decision"].latency <= 1300
    for run in ("fraud-run", "fraud-run-2"):
        rows = read_csv(tmp_path / run / "frontier.csv")
        assert max(int(row["test_largest_rounds"]) for row in rows) == 2
        assert max(float(row["test_largest_latency"]) for row in rows) <= 1300


def test_the_first_sweep_has_the_metrics_and_results_that_the_pages_read(ray_cluster, tmp_path):
    result = run_page("docs/sweeps.md", tmp_path, sections=["Sweeps", "Metrics"])["result"]
    points = run_page("docs/results.md", tmp_path)["points"]
    assert result["history"][0]["update"] < result["history"][-1]["update"]
    assert {"fast", "subset"} <= set(points["method"]) and points["recommended"].sum() == 1


def test_asha_stops_some_samples_on_digits_and_the_analysis_finds_the_sweeps_frontier(
    ray_cluster, tmp_path
):
    names = run_page("docs/sweeps.md", tmp_path, sections=["Searching settings"])
    rows, best = [row for row in names["result"].rows if row["sample"] is not None], names["best"]
    assert len(rows) == 4 * 2 and 0 < sum(row["stopped_at"] is not None for row in rows) < 8
    means = pd.DataFrame(rows).groupby("sample")["validation_objective"].mean()
    assert best.metrics["validation_objective"] == pytest.approx(means.min())
    chosen = tmp_path / "digits-search/policies" / best.config["key"] / "lambda-0.01.safetensors"
    assert Path(names["policy"].source).read_bytes() == chosen.read_bytes()

    names = run_page("docs/sweeps.md", tmp_path, sections=["Analysing a search"])
    marked = {
        (r["validation_cost"], r["validation_error"]) for r in rows if r["on_method_frontier"]
    }
    reported = {
        tuple(trial.metrics[f"lambda_{lam}/validation_{name}"] for name in ("cost", "error"))
        for trial in names["grid"]
        for lam in (0.01, 0.003)
    }
    beaten = {a for a in reported for b in reported - {a} if b[0] <= a[0] and b[1] <= a[1]}
    assert reported - beaten == marked


def test_the_users_model_helps_to_train_a_policy_that_is_right(tmp_path):
    names = run_page("docs/extending.md", tmp_path, sections=["Your own model"])
    assert names["decision"].label == names["y"].iloc[0]


def test_rllibs_ppo_trains_and_lands_on_the_frontier(ray_cluster, tmp_path):
    names = run_page("docs/extending.md", tmp_path, sections=["An agent trained elsewhere"])
    (ppo,) = (row for row in names["result"].rows if row["method"] == "ppo")
    env, endings = cwcf_ray.make_environment("wine", lam=0.03, split="test"), []
    for row in range(env.row_count):
        observation, ended = env.reset(options={"row": row})[0], False
        while not ended:
            observation, _, ended, _, info = env.step(int(names["act"](observation)))
        endings.append((info["correct"], info["cost"]))
    assert ppo["lambda"] == 0.03 and ppo["test_cost"] > 0
    assert [ppo["test_accuracy"], ppo["test_cost"]] == pytest.approx(np.mean(endings, axis=0))


def test_the_api_page_runs_and_lists_the_public_names(ray_cluster, tmp_path):
    names = run_page("docs/api.md", tmp_path)
    assert names["result"].table.num_rows >= 2
    text = read("docs/api.md")
    sections = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^##|\Z)", text, re.DOTALL | re.MULTILINE))
    assert sorted(sections) == sorted(cwcf_ray.__all__)
    examples = {type(value): value for value in names.values()}
    for name, section in sections.items():
        exported = getattr(cwcf_ray, name)
        table = section.partition("| Member |")[2]
        declared = {
            *dir(examples.get(exported, exported)),
            *getattr(exported, "__annotations__", ()),
        }
        assert set(re.findall(r"^\| `(\w+)", table, re.MULTILINE)) <= declared, name


def test_the_notebooks_sweep_resumes_from_its_stored_price_table(
    ray_cluster, tmp_path, capsys, monkeypatch
):
    # Tune's own reporter would wipe a notebook's cell.
    monkeypatch.setattr("ray.tune.progress_reporter.IS_NOTEBOOK", True)
    monkeypatch.setattr("ray.tune.progress_reporter.JupyterNotebookReporter", None)
    # Tune then imports these, and would fail if it called them.
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(HTML=None, display=None))
    names = run_page("docs/notebooks.md", tmp_path)
    names["pyplot"].close(names["figure"])
    assert names["cheap"].policy_.prices == names["result"].policy().prices
    assert names["cheap"].policy_.prices["flavanoids"] == 12
    run = tmp_path / "notebook-run"
    cwcf_ray.sweep(names["X"], labels=names["y"], config=run / "settings.json", out=run)
    assert "(3 already finished)" in capsys.readouterr().out


def test_the_page_on_charges_prints_what_it_shows(tmp_path, capsys):
    run_page("docs/charges.md", tmp_path)
    assert f"```text\n{capsys.readouterr().out}```" in read("docs/charges.md")
