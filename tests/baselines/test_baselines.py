from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from cwcf_ray.agents.policy_file import parse_policy
from cwcf_ray.agents.rollout import play
from cwcf_ray.baselines.boosted.boosting import Boosting
from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.baselines.lazy.lazy_trees import LazyTrees
from cwcf_ray.baselines.registry import BASELINES
from cwcf_ray.baselines.time_cap import TimeCap
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.thinning import thin
from cwcf_ray.problem.prices import Feature
from cwcf_ray.settings.baselines import BASELINE_NAMES, BaselineSettings, CrossValidationSettings
from tests.baselines.support import figures, run
from tests.results.support import TRAINING, make_problem, priced, switch_table
from tests.support import make_training


def test_the_fixed_subset_needs_three_features_where_cegb_needs_about_two(folder):
    problem = make_problem(*switch_table())
    subset = figures(run(folder, problem, "subset"))
    best = {cost: accuracy for accuracy, cost in sorted(subset)}
    assert sorted(best) == [1, 2, 3, 4] and best[2] < 0.8 and best[3] > 0.97
    assert any(
        accuracy > 0.7 and cost < 3 for accuracy, cost in figures(run(folder, problem, "cegb"))
    )


def test_the_network_buys_everything_and_learns(folder):
    ((accuracy, cost),) = figures(run(folder, make_problem(*switch_table()), "network"))
    assert accuracy > 0.93 and cost == 4


def test_linear_q_is_the_papers_recipe_without_hidden_layers(folder):
    values = switch_table()[0]
    paper = {"updates": 400, "learning_rate": 0.02}
    training = make_training((0.9, 0.01), paper=paper)
    dear, cheap = run(folder, make_problem(values, values[:, 1] > 0), "linear", training).points
    assert (dear.lam, dear.test.cost.value) == (0.9, 0)
    assert cheap.test.accuracy.value > 0.9
    agent, facts = parse_policy(folder.read(cheap.policy))
    assert facts.method == "linear"
    assert sum(array.ndim == 2 for array in agent.arrays().values()) == 1


def test_cegb_charges_each_row_for_the_features_on_its_own_paths():
    random = np.random.default_rng(0)
    values = random.normal(size=(800, 140)).astype(np.float32)
    features = [Feature(name="panel", columns=(0, 1), cost=7)] + [
        Feature(name=f"x{c}", columns=(c,), cost=3, group=f"g{c % 2}", discounted_cost=1)
        for c in range(2, 140)
    ]
    labels = np.digitize(values.sum(axis=1), [-5, 5])
    problem = make_problem(values, labels, features=features)
    boosting = Boosting(problem, (problem.data.train, problem.data.validation), 0, TimeCap(600))
    model = boosting.fit(np.arange(140), 60)
    rows = problem.data.test.values[:20]
    outcomes = LazyTrees(problem.spec, model).play(rows)
    assert len(np.unique(outcomes.purchases)) > 65
    np.testing.assert_allclose(outcomes.probabilities, softmax(model.outputs(rows), axis=1))

    trees = model.booster.dump_model()["tree_info"]
    for row, cost in zip(rows, outcomes.costs, strict=True):
        read = set()
        for node in (tree["tree_structure"] for tree in trees):
            while "split_feature" in node:
                read.add(node["split_feature"])
                left = float(row[node["split_feature"]]) <= node["threshold"]
                node = node["left_child" if left else "right_child"]
        single = read - {0, 1}
        assert cost == 7 * (read != single) + len(single) + 2 * len({c % 2 for c in single})


@pytest.mark.usefixtures("quickly")
def test_a_subset_of_two_holds_one_twin_where_gain_would_take_both(folder):
    random = np.random.default_rng(0)
    strong, weak = random.normal(size=(2, 4000))
    twins = strong[:, None] + 0.01 * random.normal(size=(4000, 2))
    problem = make_problem(np.column_stack([twins, weak]), strong + 0.3 * weak > 0)
    pairs = [p for p in run(folder, problem, "subset").points if p.detail == "2 features"]
    assert max(point.test.accuracy.value for point in pairs) > 0.96


@pytest.mark.usefixtures("quickly")
def test_a_mean_budget_gets_a_subset_that_fills_it(folder):
    values = switch_table()[0]
    problem = make_problem(values, values[:, :3].sum(axis=1) > 0, features=priced(3, 3, 3, 1))
    result = run(folder, problem, "subset", replace(TRAINING, mean_budgets=(4, 0.5)))
    assert 4 in [cost for _, cost in figures(result)]


def test_wild_row_weights_that_say_nothing_are_tempered(folder):
    random = np.random.default_rng(0)
    values = random.normal(size=(4000, 3))
    labels = values.sum(axis=1) + random.normal(size=4000) > 0
    weights = np.append(np.exp(3 * random.normal(size=2000)), np.ones(2000))
    result = run(folder, make_problem(values, labels, weights=weights), "subset")
    # The true odds give 0.92.
    assert result.points[-1].test.pr_auc > 0.89


@pytest.mark.usefixtures("quickly")
def test_a_trial_for_an_added_budget_makes_only_that_subset(folder):
    problem, settings = make_problem(*switch_table(200)), BaselineSettings()
    training = replace(TRAINING, mean_budgets=(3.5,))
    result = run_baseline(
        folder, "key", "subset", Job(problem, settings, training, budgets_only=True)
    )
    assert [point.detail for point in result.points] == ["3 features"]


@pytest.mark.usefixtures("quickly")
def test_class_weights_leave_the_subsets_probabilities_at_the_base_rate(folder):
    random = np.random.default_rng(0)
    values = random.normal(size=(8000, 2))
    labels = random.random(8000) < 0.05 * (1 + np.tanh(values[:, 0]))
    problem = make_problem(values, labels, loss=[[0, 0.01], [1, 0]])
    agent, _ = parse_policy(folder.read(run(folder, problem, "subset").points[0].policy))
    assert play(agent, problem.data.test.values).probabilities[:, 1].mean() == pytest.approx(
        0.05, abs=0.012
    )


def test_thinning_keeps_the_rare_class_and_the_classes_weight():
    labels = (np.arange(100_000) < 500).astype(int)
    rows, _ = thin(Rows(np.zeros((100_000, 1)), labels), 5000, seed=0)
    assert rows.labels.sum() == 500
    assert len(rows) == pytest.approx(5000, rel=0.05)
    assert np.mean(rows.weights * rows.labels) == pytest.approx(0.005, rel=0.05)


def test_baselines_are_named_in_text():
    assert BaselineSettings.parse({"methods": "none"}).methods == ()
    assert BaselineSettings.parse({"methods": "cegb, linear,cegb"}).methods == ("cegb", "linear")
    assert len(BaselineSettings.parse({"methods": "all"}).methods) == 7
    with pytest.raises(CwcfError, match="'xgboost'.*'subset', 'waterfall'"):
        BaselineSettings.parse({"methods": "xgboost"})
    with pytest.raises(CwcfError, match="at least 2 folds"):
        CrossValidationSettings.parse({"folds": 1})


def test_every_baseline_that_can_be_named_is_listed():
    assert tuple(BASELINES) == (*BASELINE_NAMES, "model")
