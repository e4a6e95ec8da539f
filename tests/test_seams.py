"""Each seam takes something new without an edit to the package."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.agents.predictors.predictor import Predictor
from cwcf_ray.agents.rollout import play
from cwcf_ray.api.estimator import CostlyFeatureClassifier
from cwcf_ray.api.sweep import open_sweep, sweep
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.episodes import STOP, Episodes, round_in_order
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.states import States
from cwcf_ray.serving.policy import Policy
from cwcf_ray.settings.base import Frozen
from cwcf_ray.training.encoding.scaling import fit_encoding
from cwcf_ray.training.experience.environments import TrainingTable
from cwcf_ray.training.fast.plan import FastPlan
from cwcf_ray.training.fast.recipe import FastRecipe
from cwcf_ray.training.learner import Learner, Schedule
from cwcf_ray.training.loop import train
from cwcf_ray.training.paper.exploration import EpsilonGreedy
from cwcf_ray.training.recipe import Recipe
from tests.export import support
from tests.results.support import make_problem, switch_table
from tests.support import make_training


def toy_recipe():
    """Made in a function, so that Ray sends it to its workers by value, as from a user's script."""

    class MostTelling(Recipe, Learner):
        """Buys at random, and then keeps the one feature that told it most."""

        name = "toy"

        class Settings(Frozen):
            rounds: int = 3

        Plan = Settings

        @classmethod
        def plan(cls, problem, training, device):
            return training.settings

        @classmethod
        def learner(cls, problem, training, plan, device):
            return cls(problem, training, plan)

        def __init__(self, problem, training, plan):
            self.problem, self.lam = problem, training.lambdas[0]
            self.encoding = fit_encoding(problem, "standard")
            self.table = TrainingTable.of(problem, self.encoding)
            self.schedule = Schedule(plan.rounds, 1, 500, 1000, 500, 50, 10_000, 1)
            self.sums = np.zeros(self.encoding.features)

        def explorer(self):
            return EpsilonGreedy(self.agent(0), epsilon=1)

        def train(self, replay, updates):
            records = {name: replay.field(name).numpy() for name in ("row", "known")}
            known = np.unpackbits(records["known"], axis=1)[:, : len(self.sums)]
            signs = 2 * self.problem.data.train.labels[records["row"]] - 1
            self.sums = self.sums + signs @ (self.table.encoded[records["row"]] * known)
            self.update += 1
            return {}

        def agent(self, feature):
            """Buys `feature`, and answers by its sign."""
            count = len(self.sums)
            weights, bias = np.zeros((2 * count, count + 2), "f4"), np.full(count + 2, -9, "f4")
            weights[feature, -1], bias[[feature, -2, -1]] = np.sign(self.sums[feature]), (9, 0, 0)
            return QAgent(self.problem.spec, self.encoding, ((weights, bias),))

        def evaluate(self):
            return {}

        def finish(self):
            return [OperatingPoint(self.agent(np.abs(self.sums).argmax()), self.lam)]

        def parts(self):
            return {}

    return MostTelling


def signal_table():
    values = switch_table(600)[0]
    return values, (values[:, 2] < 0).astype(int)


def test_a_toy_recipe_trains_in_the_estimator():
    X, y = signal_table()
    model = CostlyFeatureClassifier(recipe=toy_recipe(), settings={"toy": {"rounds": 2}})
    with pytest.warns(UserWarning, match="Gives the label away"):
        model.fit(X, y)
    assert model.policy_.facts.method == "toy"
    assert model.decide(X).bought == [["x2"]] * len(X) and model.score(X, y) > 0.95
    with pytest.raises(CwcfError, match="Unknown setting 'toy.round'. Did you mean 'rounds'"):
        model.set_params(settings={"toy": {"round": 2}}).fit(X, y)


def test_a_toy_recipe_runs_on_the_actors_and_lands_on_the_frontier(ray_cluster, tmp_path):
    X, y = signal_table()
    options = {"lambdas": [0.1], "baselines": "none", "out": tmp_path, "quiet": True}
    sweep(X, labels=y, recipe=toy_recipe(), toy={"rounds": 4}, **options)

    # Neither the report nor the policy needs the recipe's code.
    row, _protocol, _nothing = open_sweep(tmp_path).rows
    assert (row["method"], row["test_cost"], row["recommended"]) == ("toy", 1, True)
    assert Policy.load(tmp_path).classify({"x2": -1.5}.get).label == 1
    assert "Adaptive (toy recipe)" in (tmp_path / "report.html").read_text(encoding="utf-8")
    result = json.loads((tmp_path / "results/toy-lambda0.1-seed0.json").read_text())["result"]
    assert (result["resolved"], result["device"]) == ({"rounds": 4}, "cpu")
    assert [entry["update"] for entry in result["history"]] == [1, 2, 3, 4]


@pytest.fixture(scope="module")
def trained():
    problem = make_problem(*switch_table())
    return problem, train(problem, make_training([0.01], fast={"updates": 100})).points[0].agent


class Sharpened(Predictor):
    """Another predictor's logits, multiplied."""

    key = "sharpness"

    def __init__(self, inner, sharpness):
        self.inner, self.sharpness = inner, sharpness

    def outputs(self, masked, known):
        return self.sharpness * self.inner.outputs(masked, known)

    def arrays(self):
        inner = {f"inner.{name}": array for name, array in self.inner.arrays().items()}
        return inner | {"sharpness": self.sharpness}

    @classmethod
    def from_arrays(cls, encoding, arrays):
        inner = {k.removeprefix("inner."): a for k, a in arrays.items() if k.startswith("inner.")}
        return cls(Predictor.from_arrays(encoding, inner), arrays["sharpness"])


def test_a_new_predictor_is_saved_and_served(trained):
    problem, agent = trained
    agent = replace(agent, predictor=Sharpened(agent.predictor, np.float32([3])))
    policy, values = Policy(dump_policy(agent, Facts(method="fast"))), problem.data.test.values
    outcomes = play(agent, values)
    assert outcomes.probabilities.std() > play(trained[1], values).probabilities.std()
    for row, probabilities in zip(values[:20], outcomes.probabilities, strict=False):
        decision = policy.classify(lambda name, row=row: row[int(name[1])])
        assert list(decision.probabilities.values()) == pytest.approx(probabilities, abs=1e-5)


def test_a_new_predictor_is_exported_with_no_code_of_its_own(trained):
    problem, agent = trained
    policy = support.saved(replace(agent, predictor=Sharpened(agent.predictor, np.float32([3]))))
    table = pd.DataFrame(problem.data.test.values[:20], columns=list(policy.prices))
    nothing = np.zeros(table.shape, int)
    support.check(policy, table, support.exported(policy), nothing, nothing)


def test_a_predictor_from_a_later_version_asks_for_an_upgrade(trained):
    with pytest.raises(CwcfError, match="unknown kind. Upgrade"):
        Predictor.from_arrays(trained[1].encoding, {"attention": np.zeros(1)})


def test_rounds_of_several_purchases_are_charged_in_order():
    blood = {"group": "blood", "discounted_cost": 1}
    features = [Feature(name=str(at), columns=(at,), cost=at + 5, **blood) for at in range(3)]
    episodes = Episodes(States.start(PriceList(features), np.zeros((3, 3), bool)))
    episodes.step(np.array([[2, 0], [STOP, STOP], [1, STOP]]))
    assert episodes.running.tolist() == [0, 2]
    episodes.until_done(lambda rows: round_in_order(np.arange(3), episodes.states.legal()[rows]))
    assert episodes.purchases.tolist() == [[2, 0, 1], [STOP] * 3, [1, 0, 2]]
    assert episodes.states.spent.tolist() == [7 + 1 + 1, 0, 6 + 1 + 1]


def test_a_row_that_has_stopped_stays_so_when_another_rows_purchase_fails():
    prices = PriceList([Feature(name="x", columns=(0,), cost=1)])
    episodes = Episodes(States.start(prices, np.zeros((2, 1), bool)))
    with pytest.raises(ZeroDivisionError):
        episodes.step(np.array([[STOP], [0]]), buy=lambda *_: 1 / 0)
    assert episodes.running.tolist() == [1]


def test_a_stored_plan_builds_the_same_learner_without_being_settled_again():
    problem, training = make_problem(*switch_table()), make_training([0.01], fast={"updates": 20})
    first = train(problem, training)
    stored = TypeAdapter(FastPlan).validate_json(json.dumps(first.plan))

    class Planned(FastRecipe):
        plan = classmethod(lambda *_: stored)

    second = train(problem, replace(training, recipe=Planned))
    files = (dump_policy(each.points[0].agent, Facts(method="fast")) for each in (first, second))
    assert len(set(files)) == 1
