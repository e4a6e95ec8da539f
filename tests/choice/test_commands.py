"""A sweep for a choice, and every command that takes its policies."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cwcf_ray
from cwcf_ray import CwcfError, Policy
from cwcf_ray.serving.service.app import make_app
from cwcf_ray.storage.folder import RunFolder
from tests.api.test_docs import run_page
from tests.choice.voyages import COST, COSTS, LOSS, PROBLEM, best_answers, voyages
from tests.report.test_screen import screen
from tests.serving.served import serving

# Every answer earns this, so that all the figures are gains.
FARE = 10
ORACLE = 0.525 - FARE
FOG = {"water": "fog", "pilot": "clear", "rumour": 0}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows, path = voyages(), tmp_path_factory.mktemp("voyages") / "voyages.csv"
    rows.assign(**(rows.filter(like="loss:") - FARE)).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def run(ray_cluster, table):
    options = {"lambdas": [1], "effort": 0.3, "subgroup": "water", "quiet": True}
    return cwcf_ray.sweep(table, **PROBLEM, **options, out=table.parent / "run")


@pytest.fixture(scope="module")
def fast(run):
    return Path(run.folder, next(row["policy"] for row in run.rows if row["method"] == "fast"))


def test_it_recommends_the_least_total_and_speaks_in_the_users_unit(run, cwcf):
    best = next(row for row in run.rows if row["recommended"])
    assert best["test_error"] == pytest.approx(LOSS - FARE)
    assert best["test_error_low"] < best["test_error"] < best["test_error_high"]
    assert best["test_total"] == pytest.approx(LOSS - FARE + COST)
    assert (best["best_single_answer"], best["test_single_loss"]) == ("safe", 3 - FARE)
    assert best["test_oracle_loss"] == pytest.approx(ORACLE)
    assert best["test_accuracy"] == pytest.approx((3 - LOSS) / 2.475)
    assert best["test_net_gap_closed"] == pytest.approx((3 - LOSS - COST) / 2.475)
    said = " ".join(cwcf("report", run.folder)[1].split())
    assert "closes 64.0% of the gap" in said
    assert "a row costs -8.20 in total" in said
    assert "-7.00 for the best single answer, “safe”, to -9.47 for an oracle" in said
    page = Path(run.folder, "report.html").read_text("utf-8")
    assert "<td>48.5%</td>" in page
    assert "It chooses among 3 answers." in page
    assert "likely -8.79 to -8.38" in page
    for word in (
        "Accuracy",
        "% accuracy",
        "accurate",
        "classes",
        "Confusion",
        "mistakes",
        "loss:*",
    ):
        assert word not in page + said


def test_its_screen_and_its_pages_speak_of_losses(run):
    said = screen(RunFolder(run.folder))
    assert "Total per case -8.20" in said and "Wrong" not in said
    assert "Mean loss" in run._repr_html_() and "Mean loss" in run.policy()._repr_html_()


def test_a_subgroups_mean_loss_may_be_a_gain(run):
    page = " ".join(Path(run.folder, "report.html").read_text("utf-8").split())
    assert "the mean loss is -9.50, against -8.12 elsewhere" in page


@pytest.mark.parametrize("method", ["fast", "subset", "waterfall", "protocol"])
def test_each_kind_of_policy_repeats_its_figures_from_its_file(run, table, method):
    own = min((row for row in run.rows if row["method"] == method), key=lambda r: r["test_total"])
    scores = cwcf_ray.evaluate(Path(run.folder, own["policy"]), table, where="split=test")
    assert scores["total"] == pytest.approx(own["test_total"])
    assert scores["intervals"]["total"][0] < scores["total"] < scores["intervals"]["total"][1] < 0
    assert scores["choice"]["oracle_loss"]["value"] == pytest.approx(ORACLE)
    # At the least, each buys the water and takes the bold way where it is calm.
    assert scores["total"] <= (0.5 + 3 + 3) / 3 + 0.05 - FARE + 1e-9


def test_every_route_states_each_answers_expected_loss(fast, table, cwcf, tmp_path):
    policy, rows = Policy.load(fast), pd.read_csv(table)
    decision = policy.classify(FOG)
    assert (decision.label, decision.bought, decision.probabilities) == ("safe", ["water"], {})
    losses = decision.expected_losses
    assert [losses["bold"], losses["safe"]] == pytest.approx([5 - FARE, 3 - FARE], abs=0.6)
    assert losses["wild"] == pytest.approx(550 - FARE, rel=0.1)
    assert policy.classify_batch(pd.DataFrame([FOG]))[0].expected_losses == pytest.approx(losses)

    assert cwcf("predict", fast, table, "--out", tmp_path / "out.csv")[0] == 0
    # It knows its own output, and so may replace it.
    assert cwcf("predict", fast, table, "--out", tmp_path / "out.csv")[0] == 0
    out = pd.read_csv(tmp_path / "out.csv")
    assert list(out) == [
        "label",
        *(f"expected_loss_{a}" for a in losses),
        "cost",
        "bought",
        "flags",
    ]
    assert out["label"].tolist() == best_answers(rows)
    assert out.iloc[2, 1:4].tolist() == pytest.approx(list(losses.values()), rel=1e-5)

    with serving(make_app(policy, log=tmp_path / "log")) as client:
        reply = client.classify(FOG)[0]
        explained = client.ask("/explain", values={"water": "fog"})
    assert (reply["label"], reply["expected_losses"]) == ("safe", pytest.approx(losses))
    assert "loss(safe)" in explained["text"]


def test_ask_ends_with_the_least_expected_loss_first(fast, cwcf, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("fog\n"))
    assert "Decision: safe\n  safe: an expected loss of -" in cwcf("ask", fast)[1]


def test_evaluate_reads_losses_by_name_and_compares_policies(run, fast, table, cwcf, tmp_path):
    rows = pd.read_csv(table).iloc[:, ::-1].rename(columns=lambda n: n.replace("loss:", "hours "))
    rows.to_csv(new := tmp_path / "new.csv", index=False)
    assert "No column" in cwcf("evaluate", fast, new)[2]
    subset = next(row["policy"] for row in run.rows if row["method"] == "subset")
    options = "--loss-columns", "hours *", "--against", Path(run.folder, subset)
    scores = json.loads(cwcf("evaluate", fast, new, *options, "--json")[1])
    assert scores["error"] == pytest.approx(LOSS - FARE)
    assert scores["against"]["verdict"] == "better"
    assert "it closes 48.5% of the gap" in " ".join(
        cwcf("evaluate", fast, new, *options)[1].split()
    )
    with pytest.raises(CwcfError, match="no loss column 'loss:bold'"):
        cwcf_ray.evaluate(fast, pd.read_csv(table).drop(columns="loss:bold"))


def test_repricing_stops_buying_what_no_longer_pays(run, tmp_path):
    dearer = cwcf_ray.reprice(run, costs=COSTS | {"pilot": 10}, out=tmp_path, lambdas=[10])
    own = next(row for row in dearer.rows if row["method"] == "fast")
    assert own["test_cost"] == pytest.approx(COSTS["water"])


def test_lucky_validation_rows_do_not_overrule_the_policy_for_the_total(ray_cluster, tmp_path):
    rows = voyages((6, 0, 1))
    # In these the safe way, which needs no purchase, happens to be no worse.
    lucky = rows[rows["water"] == "fog"][:20]
    rows = pd.concat([rows, lucky.assign(split="validation")])
    options = {"lambdas": [30, 1], "effort": 0.3, "baselines": "none", "quiet": True}
    run = cwcf_ray.sweep(rows, **PROBLEM, **options, out=tmp_path)
    best = next(row for row in run.rows if row["recommended"])
    assert best["test_total"] == pytest.approx(LOSS + COST)
    assert not best["least_total"]


def test_past_records_and_cross_validation(ray_cluster, table, tmp_path):
    rows = pd.read_csv(table).drop(columns="split")[:960]
    rows["pilot"] = rows["pilot"].where(np.random.default_rng(0).random(len(rows)) < 0.7)
    rows.loc[rows["water"] == "fog", "pilot"] = None
    options = {"lambdas": [1], "effort": 0.05, "cross_validation": {"folds": 2}, "quiet": True}
    problem = PROBLEM | {"split_column": None, "baselines": "subset,network"}
    run = cwcf_ray.sweep(rows, **problem, **options, out=tmp_path)
    whole = min(row["test_error"] for row in run.rows if row["method"] == "subset")
    assert whole == pytest.approx(LOSS - FARE, abs=0.8)
    # Fog has nearly all of the regret, or about half if no pilot is bought.
    page = (tmp_path / "report.html").read_text("utf-8")
    assert 40 < int(re.search(r"These cases make (-?\d+)%", page)[1]) <= 100
    nothing = pd.read_csv(tmp_path / "cross_validation.csv").set_index("method").loc["nothing"]
    assert nothing["error_low"] <= nothing["error"] <= nothing["error_high"]
    assert nothing["error"] == pytest.approx(3 - FARE, abs=0.6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "paper"}, "The paper recipe can't use --loss-columns"),
        ({"baselines": "subset,cegb"}, "--loss-columns can't be combined with the baseline cegb"),
        ({"labels": "late.csv"}, "--loss-columns can't be combined with --labels"),
        ({"labels": np.zeros(2400)}, "needs a table that holds them"),
    ],
)
def test_what_cant_choose_is_refused_before_any_work(table, tmp_path, options, message):
    with pytest.raises(CwcfError, match=message):
        cwcf_ray.sweep(table, **PROBLEM, **options, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_it_is_neither_exported_nor_scored_on_late_labels(fast, table, cwcf, tmp_path):
    assert (
        "--loss-columns can't be exported" in cwcf("export", fast, "--out", tmp_path / "a.onnx")[2]
    )
    assert "not --labels" in cwcf("evaluate", fast, table, "--labels", table)[2]


def test_the_pages_policy_sends_an_unsure_review_to_the_model_for_its_language(run, tmp_path):
    decision = run_page("docs/choosing.md", tmp_path, languages=("python",))["decision"]
    assert (decision.label, "language" in decision.bought) == ("east", True)
