"""An exported file asks for what the library asks for, and concludes as it does."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cwcf_ray.agents.encoding import ColumnCode, Encoding
from cwcf_ray.agents.protocol_agent import Nodes, ProtocolAgent
from cwcf_ray.agents.rollout import OperatingPoint
from cwcf_ray.baselines import fixed_subset, waterfall
from cwcf_ray.baselines.baseline import Job
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.results.finishing import Finishing
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.training.loop import train
from tests.export import support
from tests.export.support import PRICES, make_problem
from tests.support import make_training

TABLE = support.new_rows(250)
PLAIN = PriceList(
    [
        f.model_copy(update={"group": None, "discounted_cost": None, "latency": None, "cost": 1})
        for f in PRICES.features
    ]
)
WEIGHTED = {"weight_column": "weight", "refer_cost": 0.15}
FLOOR = {"classes": 2, "min_recall": "mid=0.9"}
WAVES = {"members": 1, "frequencies": (1.5, 3), "cuts": 0}
# The method, the problem and the recipe's settings.
CASES = {
    "ensemble": ("fast", WEIGHTED | {"hard_budget": 1.6}, {}),
    "sines and a shortlist": ("fast", FLOOR | {"prices": PLAIN}, WAVES | {"shortlist": 5}),
    "regression": ("fast", {"classes": 0}, {"members": 1}),
    "rounds": ("fast", {"limits": RoundLimits(2), "class_weights": "balanced"}, WAVES),
    "latency": ("fast", {"classes": 0, "limits": RoundLimits(3, 0.3), "hard_budget": 1.6}, WAVES),
    "paper": ("paper", {"hard_budget": 1.6}, {}),
    "subset": (fixed_subset, FLOOR | WEIGHTED, {}),
    "waterfall": (waterfall, {"limits": RoundLimits(3, 0.6)}, {}),
    "waterfall of numbers": (waterfall, {"classes": 0}, {}),
    "protocol": ("protocol", {"limits": RoundLimits(3)}, {}),
}


@pytest.fixture(scope="module", params=CASES)
def trained(request):
    method, posed, settings = CASES[request.param]
    problem = make_problem(**posed)
    if method == "protocol":
        point = OperatingPoint(random_protocol(problem.spec))
    elif isinstance(method, str):
        quick = {method: {"updates": 100, "width": 24} | settings}
        lambdas = [0.003] if method == "paper" else [0.05, 0.01]
        point = train(problem, make_training(lambdas, recipe=method, **quick)).points[-1]
    else:
        job = Job(problem, BaselineSettings(seconds=2), make_training([0.03]))
        point = max(method.operating_points(job), key=lambda point: len(point.agent.order))
    return support.saved(Finishing(problem)(point).agent)


def random_protocol(spec, questions=31):
    random, count = np.random.default_rng(0), 2 * questions + 1
    own, columns = np.arange(count)[:, None], random.integers(0, 9, count)
    is_category = np.isin(columns, (3, 4, 8))
    # Some of the new rows lie right on these.
    thresholds = np.float32([50, 1000, 2, 0, 0, 0, 1, 0, 0])[columns]
    thresholds[columns == 1] = support.SERIAL - spec.schema.columns[1].offset
    rounds = random.random((count, len(PRICES))) < 0.2
    rounds[own[:, 0], PRICES.feature_of_column[columns]] = True
    beliefs = random.dirichlet(np.ones(3), count).astype(np.float32)
    nodes = Nodes(
        columns,
        np.where(is_category, np.float32("nan"), thresholds),
        np.where(is_category[:, None], np.float32([1, 3]), np.float32("nan")),
        random.random(count) < 0.5,
        np.where(own < questions, 2 * own + [1, 2], own),
        rounds & (own < questions),
        beliefs.argmax(axis=1),
        beliefs,
    )
    return ProtocolAgent(spec, Encoding([ColumnCode()] * 9, PRICES), nodes)


def check(policy, status, fails, *limits):
    content = support.exported(policy, *limits)
    asked = support.check(policy, TABLE, content, status, fails, *limits)
    assert len({tuple(each) for each in asked}) > 2, "The rows hardly differ."


def accidents():
    """Some features are given, some are known to be unavailable, and some fail when asked for."""
    random, shape = np.random.default_rng(0), (len(TABLE), len(PRICES))
    status, fails = random.choice([0, 2, 3], shape, p=[0.8, 0.1, 0.1]), random.random(shape) < 0.1
    status[::2], fails[::2] = 0, False
    return status, fails


def test_the_file_decides_as_the_library_does(trained):
    check(trained, *accidents())


@pytest.mark.parametrize("budget", [0.3, 1.3])
def test_a_budget_and_withheld_features_are_inside_the_file(trained, budget):
    status, fails = accidents()
    status[:, PRICES.names.index("ward")] = 0
    check(trained, status, fails, ["ward"], budget)


def test_a_feature_that_is_no_longer_sold_is_never_asked_for(trained):
    features = [
        f.model_copy(update={"gone": f.name == "dose"}) for f in trained.agent.spec.prices.features
    ]
    spec = replace(trained.agent.spec, prices=PriceList(features))
    agent = type(trained.agent).from_arrays(spec, trained.agent.encoding, trained.agent.arrays())
    check(support.saved(agent), *accidents())


@pytest.mark.node
@pytest.mark.parametrize("trained", ["ensemble", "latency", "subset"], indirect=True)
def test_the_docs_loop_drives_the_file_from_node(trained, tmp_path):
    node, page = Path(__file__).with_name("node"), Path(__file__).parents[2] / "docs/export.md"
    loop = re.findall(r"```js\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)[0]
    (tmp_path / "decide.js").write_text(loop)
    for name in ("package.json", "play.js"):
        shutil.copy(node / name, tmp_path)
    assert (node / "node_modules").exists(), f"Run `npm ci` in {node}."
    (tmp_path / "node_modules").symlink_to(node / "node_modules")
    (tmp_path / "policy.onnx").write_bytes(support.exported(trained))
    table, fails = TABLE[:60], accidents()[1]
    rows = json.loads(table.to_json(orient="records", double_precision=15))
    failing = [np.array(PRICES.names)[own].tolist() for own in fails]
    cases = [{"cells": cells, "fails": failing[row]} for row, cells in enumerate(rows)]
    (tmp_path / "cases.json").write_text(json.dumps(cases))

    printed = json.loads(subprocess.check_output(["node", "play.js"], cwd=tmp_path))
    asked = [case.pop("asked") for case in printed]
    result = {name: np.array([case[name] for case in printed]).squeeze() for name in printed[0]}
    support.compare(trained, result, asked, support.play_library(trained, table, 0 * fails, fails))
