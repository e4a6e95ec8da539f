"""An exported file asks for what the library asks for, and concludes as it does."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits
from tests.export import agents, support
from tests.export.support import PRICES, make_problem

TABLE = support.new_rows(150)
PLAIN = PriceList(
    [
        f.model_copy(update={"group": None, "discounted_cost": None, "latency": None, "cost": 0.3})
        for f in PRICES.features
    ]
)
WEIGHTED = {"weight_column": "weight", "refer_cost": 0.3}
FLOOR = {"classes": 2, "min_recall": "mid=0.7"}
WAVES = {"members": 1, "frequencies": (1.5, 3), "cuts": 0}
# How the agent is made, the problem's settings, and the agent's.
CASES = {
    "ensemble": (agents.fast, WEIGHTED | {"hard_budget": 1.6}, {}),
    "sines and a shortlist": (agents.fast, FLOOR | {"prices": PLAIN}, WAVES | {"shortlist": 5}),
    "regression": (agents.fast, {"classes": 0}, {"members": 1}),
    "rounds": (agents.fast, {"limits": RoundLimits(2), "class_weights": "balanced"}, WAVES),
    "latency": (agents.fast, {"classes": 0, "limits": RoundLimits(3, 0.3), "hard_budget": 1.6}, {}),
    "floor with referral": (agents.fast, WEIGHTED | {"min_recall": "mid=0.7"}, {"members": 1}),
    "mean budget": (agents.for_a_budget, {"hard_budget": 1.6}, {"members": 1, "shortlist": 5}),
    "mean budget in rounds": (agents.for_a_budget, {"limits": RoundLimits(3)}, {"members": 1}),
    "paper": (agents.paper, {"hard_budget": 1.6}, {}),
    "plain": (agents.paper, {"hard_budget": 1.6}, {"preset": "plain"}),
    "linear": (agents.paper, {}, {"layers": 0}),
    "subset": (agents.subset, FLOOR | {"weight_column": "weight"}, {}),
    "waterfall": (
        agents.waterfall,
        WEIGHTED | {"limits": RoundLimits(3, 0.6)},
        {"sizes": (0, 2, 5, 7)},
    ),
    "waterfall of numbers": (agents.waterfall, {"classes": 0}, {"sizes": (2, 5)}),
    "protocol": (agents.protocol, {"limits": RoundLimits(3)}, {}),
    "protocol with referral": (agents.protocol, WEIGHTED | {"hard_budget": 1.6}, {}),
    "protocol of numbers": (agents.protocol, {"classes": 0}, {}),
}


@pytest.fixture(scope="module", params=CASES)
def trained(request):
    make, posed, settings = CASES[request.param]
    problem = make_problem(**posed)
    return support.saved(OperatingPoint(make(problem, **settings)).with_fitted_rule(problem).agent)


def check(policy, status, fails, *limits):
    content = support.exported(policy, *limits)
    asked = support.check(policy, TABLE, content, status, fails, *limits)
    assert len({tuple(each) for each in asked}) > 5, "The rows hardly differ."


def accidents():
    """Some features are given, some are known to be unavailable, and some fail when asked for."""
    random, shape = np.random.default_rng(0), (len(TABLE), len(PRICES))
    status, fails = random.choice([0, 2, 3], shape, p=[0.8, 0.1, 0.1]), random.random(shape) < 0.1
    status[::2], fails[::2] = 0, False
    return status, fails


def test_the_file_decides_as_the_library_does(trained):
    check(trained, *accidents())


def test_a_budget_and_withheld_features_are_inside_the_file(trained):
    status, fails = accidents()
    status[:, PRICES.names.index("ward")] = 0
    check(trained, status, fails, ["ward"], 1.1)


@pytest.mark.parametrize("trained", ["regression", "rounds", "subset"], indirect=True)
def test_a_feature_that_is_no_longer_sold_is_never_asked_for(trained):
    old = trained.agent
    features = [f.model_copy(update={"gone": f.name == "dose"}) for f in PRICES.features]
    spec = replace(old.spec, prices=PriceList(features))
    check(support.saved(type(old).from_arrays(spec, old.encoding, old.arrays())), *accidents())


@pytest.mark.parametrize("trained", ["subset"], indirect=True)
def test_prices_that_add_up_to_the_budget_fit_it(trained):
    nothing = np.zeros((len(TABLE), len(PRICES)), int)
    content = support.exported(trained, hard_budget=0.3)
    result, asked = support.play_file(content, TABLE, nothing, nothing)
    assert (asked[0], result["cost"][0]) == (["age", "serial", "dose"], 0.3)


def test_dates_and_durations_are_given_in_the_units_that_the_metadata_states():
    random = np.random.default_rng(0)
    numbers = pd.DataFrame(random.integers(19_000, 20_000, (400, 3)), columns=["a", "b", "c"])
    table = numbers.assign(
        a=pd.to_datetime(numbers["a"], unit="D"),
        b=pd.to_timedelta(numbers["b"], unit="s"),
        c=pd.PeriodIndex.from_ordinals(numbers["c"], freq="M"),
    )
    policy = agents.on_all_of(table, numbers.sum(axis=1) > 58_500, numeric="a,c")
    content, nothing = support.exported(policy), np.zeros(table.shape, int)
    units = [column["unit"] for column in support.description(content)["numbers"]]
    assert units == ["days since 1970", "seconds", "M since 1970"]
    result, asked = support.play_file(content, numbers, nothing, nothing)
    assert 0.3 < result["label"].mean() < 0.7
    support.compare(policy, result, asked, support.play_library(policy, table, nothing, nothing))


@pytest.mark.node
@pytest.mark.parametrize(
    "trained", ["ensemble", "latency", "waterfall", "protocol with referral"], indirect=True
)
def test_the_docs_loop_drives_the_file_from_node(trained, tmp_path):
    check_from_node(trained, TABLE[:60], accidents()[1], tmp_path)


@pytest.mark.node
@pytest.mark.parametrize("cells", [[0.5, 1.5, 2.5], ["a", "b", "c"]])
def test_node_runs_a_file_with_only_numbers_or_only_categories(cells, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).choice(cells, (200, 2)), columns=["a", "b"])
    policy = agents.on_all_of(table, table["a"] > table["b"])
    check_from_node(policy, table[:20], np.zeros((20, 2), bool), tmp_path)


def check_from_node(policy, table, fails, tmp_path):
    node, page = Path(__file__).with_name("node"), Path(__file__).parents[2] / "docs/serving.md"
    loop = re.findall(r"```js\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)[0]
    (tmp_path / "decide.js").write_text(loop)
    for name in ("package.json", "play.js"):
        shutil.copy(node / name, tmp_path)
    assert (node / "node_modules").exists(), f"Run `npm ci` in {node}."
    (tmp_path / "node_modules").symlink_to(node / "node_modules")
    (tmp_path / "policy.onnx").write_bytes(support.exported(policy))
    rows = json.loads(table.to_json(orient="records", double_precision=15))
    failing = [np.array(list(policy.prices))[own].tolist() for own in fails]
    cases = [{"cells": cells, "fails": failing[row]} for row, cells in enumerate(rows)]
    (tmp_path / "cases.json").write_text(json.dumps(cases))

    # Optimising the runtime's WebAssembly would take longer than the test.
    printed = json.loads(
        subprocess.check_output(["node", "--liftoff-only", "play.js"], cwd=tmp_path)
    )
    asked = [case.pop("asked") for case in printed]
    result = {name: np.array([case[name] for case in printed]).squeeze() for name in printed[0]}
    support.compare(policy, result, asked, support.play_library(policy, table, 0 * fails, fails))
