"""A regression sweep, and every command that takes its policies."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

import cwcf_ray
from cwcf_ray import CwcfError
from cwcf_ray.gating.environments.table import TableTeacher
from cwcf_ray.storage.folder import RunFolder
from tests.api.test_docs import run_page
from tests.regression.houses import COSTS, QUICK, houses
from tests.report.test_screen import screen

PROBLEM = {"label": "price", "task": "regression", "split_column": "split", "costs": COSTS}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    X, y = houses(1500)
    path = tmp_path_factory.mktemp("houses") / "houses.csv"
    parts = ["train"] * 900 + ["validation"] * 300 + ["test"] * 300
    X.assign(price=y.round(2), split=parts).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def run(ray_cluster, table):
    options = {"lambdas": [0.1], "fast": QUICK | {"updates": 250}, "coverage": 0.8, "quiet": True}
    folds = {"folds": 2}
    return cwcf_ray.sweep(
        table, **PROBLEM, **options, cross_validation=folds, out=table.parent / "run"
    )


def recommended(run):
    return next(row for row in run.rows if row["recommended"])


def test_the_report_speaks_of_a_number(run, cwcf):
    own = next(row for row in run.rows if row["method"] == "fast")
    assert own["test_error"] < 0.09
    assert own["test_cost"] == pytest.approx(5.5, abs=1)
    assert own["test_coverage"] == pytest.approx(0.8, abs=0.08)
    assert "of the variance" in run.headline
    assert "80% intervals" in run.headline
    page, said = Path(run.folder, "report.html").read_text("utf-8"), cwcf("report", run.folder)[1]
    assert "(mean absolute error)" in page
    for word in ("Accuracy", "% accuracy", "classes", "Confusion"):
        assert word not in page + said
    folds = pd.read_csv(Path(run.folder, "cross_validation.csv")).set_index("method")
    assert folds.error["nothing"] == pytest.approx(1, abs=0.1)
    assert folds.error_high["nothing"] > 1


def test_its_screen_and_its_pages_speak_of_a_number(run):
    said = screen(RunFolder(run.folder))
    assert f"Typical miss {recommended(run)['test_rmse']:#.3g}" in said
    assert "In cross-validation" in said and "Wrong" not in said
    ring = run.plot_frontier(Figure().subplots()).lines[-1]
    assert ring.get_ydata()[0] == pytest.approx(recommended(run)["test_rmse"])
    assert "Share of variance unexplained" in run.policy()._repr_html_()


def test_predict_and_evaluate_repeat_the_sweeps_figures(run, table, cwcf, tmp_path):
    assert cwcf("predict", run.folder, table, "--out", tmp_path / "out.csv")[0] == 0
    out, y = pd.read_csv(tmp_path / "out.csv")[1200:], pd.read_csv(table).price
    assert list(out) == ["label", "low", "high", "cost", "bought", "flags"]
    expected = recommended(run)
    error = ((out.label - y[1200:]) ** 2).mean() / y[:900].var(ddof=0)
    assert error == pytest.approx(expected["test_error"], rel=1e-4)
    assert y[1200:].between(out.low, out.high).mean() == pytest.approx(expected["test_coverage"])
    scores = json.loads(cwcf("evaluate", run.folder, table, "--where", "split=test", "--json")[1])
    assert scores["error"] == pytest.approx(error, rel=1e-4)
    assert scores["number"]["coverage"]["value"] == pytest.approx(expected["test_coverage"])


def test_evaluate_notices_intervals_that_no_longer_hold(run, table, cwcf, tmp_path):
    rows = pd.read_csv(table)
    rows.assign(price=(rows.price - 250).where(rows.index > 0)).to_csv(tmp_path / "new.csv")
    _, said, warned = cwcf("evaluate", run.folder, tmp_path / "new.csv")
    assert "1,499 rows" in said
    assert "The 80% intervals cover only 0.0%" in warned
    assert "Left out 1 row with no label" in warned


def test_next_leaves_an_undecided_rows_number_blank(run, cwcf, tmp_path):
    (tmp_path / "waiting.csv").write_text("kind,cheap,dear,noise\nflat,,,\nflat,1,,\n")
    options = "--next", "--lambda", 0.1, "--out", tmp_path / "out.csv"
    assert cwcf("predict", run.folder, tmp_path / "waiting.csv", *options)[0] == 0
    waiting, decided = pd.read_csv(tmp_path / "out.csv").itertuples()
    assert waiting.next == "cheap"
    assert pd.isna([waiting.label, waiting.low, waiting.high]).all()
    assert 210 < decided.low < 220 < decided.high < 230


def test_ask_ends_with_the_number_and_its_interval(run, cwcf, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("flat\n1\n"))
    said = cwcf("ask", run.folder)[1]
    decision = run.policy().classify({"kind": "flat", "cheap": 1}.get)
    number, ends = said.split("Decision: ")[1].splitlines()[:2]
    assert float(number) == pytest.approx(decision.label, abs=0.06)
    ends = map(float, ends.removeprefix("  80% interval: ").split(" to "))
    assert tuple(ends) == pytest.approx(decision.interval, abs=0.06)


def test_repricing_stops_buying_what_no_longer_pays(run, tmp_path):
    dearer = cwcf_ray.reprice(run, costs=COSTS | {"dear": 1000}, out=tmp_path, lambdas=[10])
    own = next(row for row in dearer.rows if row["method"] == "fast")
    assert own["test_cost"] < 5
    assert own["test_coverage"] == pytest.approx(0.8, abs=0.08)


def test_it_cant_teach_a_gate(run):
    with pytest.raises(CwcfError, match="regression policy can't teach"):
        TableTeacher(run.policy(lam=0.1).agent)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "paper"}, "The paper recipe can't use --task regression"),
        ({"baselines": "subset,linear,budget-prune"}, "the baseline linear or budget-prune"),
    ],
)
def test_what_cant_predict_a_number_is_refused_before_any_work(table, tmp_path, options, message):
    with pytest.raises(CwcfError, match=message):
        cwcf_ray.sweep(table, **PROBLEM, **options, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_pages_python_runs(tmp_path):
    names = run_page("docs/regression.md", tmp_path, languages=("python",))
    assert names["decision"].interval[0] < names["decision"].label < names["decision"].interval[1]
