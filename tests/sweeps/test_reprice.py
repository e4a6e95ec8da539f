"""Two tests say the same, so the policy should follow whichever is cheaper."""

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import CwcfError, Policy, open_sweep, reprice, sweep

PRICES = {"age": 0, "first": 1, "second": 2, "noise": 4}


@pytest.fixture(scope="module")
def run(ray_cluster, tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("reprice"), np.random.default_rng(0)
    table = pd.DataFrame(random.integers(2, size=(1500, 4)), columns=[*PRICES])
    table["second"] = table["label"] = table["first"]
    table.to_csv(folder / "table.csv", index=False)
    fast = {"updates": 500, "width": 16, "members": 1, "refit": 0.2}
    settings = {
        "costs": PRICES,
        "lambdas": [0.3],
        "baselines": "subset,waterfall,cegb",
        "fast": fast,
    }
    return sweep(folder / "table.csv", out=folder / "old", quiet=True, **settings)


def bought(result):
    decision = result.policy(lam=0.3).classify(lambda name: 1)
    assert decision.label == 1
    return decision.bought[1:], decision.cost


def least_cost_of_no_mistake(result, method):
    return min(r["test_cost"] for r in result.rows if r["method"] == method and not r["test_error"])


def test_the_policy_turns_to_the_cheaper_test_and_back(run, tmp_path):
    dearer = reprice(run, costs=PRICES | {"first": 8}, out=tmp_path / "dearer")
    assert (bought(run), bought(dearer)) == ((["first"], 1), (["second"], 2))
    (row,) = (row for row in dearer.rows if row["method"] == "fast")
    assert (row["test_cost"], row["test_objective"]) == (2, pytest.approx(0.3 * 2 / 8))
    for rival in ("subset", "waterfall", "cegb"):
        assert least_cost_of_no_mistake(dearer, rival) == 2
    back = reprice(dearer, costs=PRICES, out=tmp_path / "back", baselines="none")
    assert bought(back) == (["first"], 1) and "subset" not in {row["method"] for row in back.rows}
    with pytest.raises(CwcfError, match="repriced from"):
        sweep(config=tmp_path / "dearer/settings.json", out=tmp_path / "dearer")


def test_a_feature_that_is_gone_is_never_bought_or_read(run, tmp_path, cwcf):
    (tmp_path / "prices.csv").write_text("feature,cost\nage,0\nsecond,2\nnoise,4\n")
    status, shown, _ = cwcf(
        "reprice", run.folder, "--costs", tmp_path / "prices.csv", "--out", tmp_path / "new"
    )
    assert status == 0 and "no new price for 'first'" in shown
    for rival in ("subset", "waterfall", "cegb"):
        assert least_cost_of_no_mistake(open_sweep(tmp_path / "new"), rival) == 2
    policy = Policy.load(tmp_path / "new")
    assert policy.classify(lambda name: 1).bought == ["age", "second"]
    with pytest.raises(CwcfError, match="can't be had"):
        policy.start().give("first", 1)
    (tmp_path / "rows.csv").write_text("age,second,noise\n0,1,0\n1,0,1\n")
    cwcf("predict", tmp_path / "new", tmp_path / "rows.csv", "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["label"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"costs": PRICES | {"age": 1}}, "'age' was free"),
        ({"costs": {"age": 0, "*": 1, "pair": {"cost": 1, "columns": "first;noise"}}}, "bundles"),
        ({"data": pd.DataFrame(np.eye(50, 5, dtype=int), columns=[*PRICES, "label"])}, "changed"),
    ],
)
def test_what_the_networks_cant_serve_is_refused_before_anything_is_written(
    run, tmp_path, changes, message
):
    with pytest.raises(CwcfError, match=message):
        reprice(run, **{"costs": PRICES, "out": tmp_path / "new", **changes})
    assert not (tmp_path / "new").exists()


def test_a_run_is_not_repriced_onto_itself(run):
    with pytest.raises(CwcfError, match="another --out"):
        reprice(run, costs=PRICES, out=run.folder)
