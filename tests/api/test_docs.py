"""The docs' code runs, their API page is the API, and a sweep's figures replay through it."""

import csv
import functools
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cwcf_ray
from cwcf_ray import Policy
from cwcf_ray.agents.rollout import play
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training import loop

ROOT = Path(__file__).parents[2]
# The only changes to the pages' code: less training, and one baseline in place of three.
EFFORT = 0.05


def run_page(page, folder, languages=("python", "bash")):
    """Run a page's blocks in order, in `folder`, and give the names that its Python defined."""
    names, train = {}, loop.train
    text = (ROOT / page).read_text(encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setattr(cwcf_ray, "sweep", functools.partial(cwcf_ray.sweep, effort=EFFORT))
        patch.setattr(
            loop,
            "train",
            lambda problem, training, device: train(
                problem, replace(training, effort=EFFORT), device
            ),
        )
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            if language == "python":
                code = code.replace("iterations = 20", "iterations = 2")
                exec(compile(code, page, "exec"), names)
            elif language in languages:
                code = code.replace(
                    "cwcf sweep", f"cwcf sweep --effort {EFFORT} --baselines subset"
                )
                subprocess.run(["bash", "-euc", code], check=True)
    return names


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    return folder, run_page("docs/tutorial.md", folder)


@pytest.mark.ray
def test_the_tutorial_ends_with_a_working_policy(tutorial):
    folder, names = tutorial
    labels = [row["label"] for row in read_csv(folder / "decisions.csv")]
    assert (names["wines"]["cultivar"] == labels).mean() > 0.8
    assert names["case"].decision().label == labels[100]


@pytest.mark.ray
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


@pytest.mark.ray
def test_the_page_on_predicting_runs(tutorial, capsys):
    folder, _ = tutorial
    names = run_page("docs/predicting.md", folder, languages=("python",))
    assert names["decision"] == names["policy"].classify(names["row"].get)
    assert "Stopped: " in capsys.readouterr().out


def bill_by_hand(calls, prices):
    groups, bill = set(), 0
    for price in map(prices.get, calls):
        bill += float(price["discounted_cost" if price["group"] in groups else "cost"])
        groups |= {price["group"]} - {""}
    return bill


def test_the_api_page_runs_and_lists_the_public_names(ray_cluster, tmp_path):
    names = run_page("docs/api.md", tmp_path)
    assert names["result"].table.num_rows >= 2
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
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


def test_asha_stops_some_samples_on_digits_and_the_analysis_finds_the_sweeps_frontier(
    ray_cluster, tmp_path
):
    names = run_page("docs/search.md", tmp_path)
    rows, best = [row for row in names["result"].rows if row["sample"] is not None], names["best"]
    assert len(rows) == 8 * 2 and 0 < sum(row["stopped_at"] is not None for row in rows) < 16
    means = pd.DataFrame(rows).groupby("sample")["validation_objective"].mean()
    assert best.metrics["validation_objective"] == pytest.approx(means.min())
    chosen = tmp_path / "digits-search/policies" / best.config["key"] / "lambda-0.01.safetensors"
    assert Path(names["policy"].source).read_bytes() == chosen.read_bytes()

    frontier = run_page("docs/analysis.md", tmp_path)["frontier"]
    marked = {
        (r["validation_cost"], r["validation_error"]) for r in rows if r["on_method_frontier"]
    }
    assert set(zip(frontier.cost, frontier.error, strict=True)) == marked


def test_rllibs_ppo_trains_and_lands_on_the_frontier(ray_cluster, tmp_path):
    names = run_page("docs/own-agent.md", tmp_path)
    (ppo,) = (row for row in names["result"].rows if row["method"] == "ppo")
    assert ppo["lambda"] == 0.03 and ppo["test_cost"] > 0


def test_the_page_on_a_users_model_runs(tmp_path):
    names = run_page("docs/own-model.md", tmp_path, languages=("python",))
    assert names["policy"].classify(names["X"].iloc[0].get).label == names["y"].iloc[0]


def test_the_readmes_policy_fetches_what_it_buys_and_is_right(tmp_path):
    names = run_page("README.md", tmp_path, languages=("python",))
    decision = names["decision"]
    assert decision.label == names["y"].iloc[0]
    assert 0 < decision.cost == len(decision.bought) < names["X"].shape[1]


@pytest.mark.ray
def test_the_clinics_policies_keep_the_floor_and_refer(tmp_path):
    names = run_page("docs/clinic.md", tmp_path)
    assert names["decision"].label == "malignant"
    assert 0 < len(names["for_a_person"]) < len(names["patients"])
    # The 42 such test rows are too few to judge a floor. It may miss none of the 53 set aside.
    floor = {"min_recall": {"malignant": 0.95}, "validation_share": 0.25}
    sick = load_problem(ProblemSettings(data="breast-cancer", **floor)).data.floor_rows
    paths = list(tmp_path.glob("floor-run/policies/*/*"))
    assert len(sick) == 53 and len(paths) > 10
    for path in paths:
        answers = play(cwcf_ray.Policy.load(path).agent, sick.values).predictions
        assert (answers == sick.labels).all()


@pytest.mark.ray
def test_the_fraud_teams_policies_keep_the_deadline_at_both_prices(tmp_path):
    names = run_page("docs/fraud.md", tmp_path)
    assert 0 < names["decision"].latency <= 1300
    for run in ("fraud-run", "fraud-run-2"):
        rows = read_csv(tmp_path / run / "frontier.csv")
        assert max(int(row["test_largest_rounds"]) for row in rows) == 2
        assert max(float(row["test_largest_latency"]) for row in rows) <= 1300
