from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.policy_file import dump_policy, parse_policy
from cwcf_ray.agents.rollout import play
from cwcf_ray.baselines.fixed_order import fixed_subset
from cwcf_ray.baselines.job import Job
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.prices import Feature
from cwcf_ray.settings.baselines import BaselineSettings
from tests.results.support import TRAINING, make_problem, priced, switch_table
from tests.trees.test_trees import messy_table

pytestmark = pytest.mark.usefixtures("quickly")


def subsets(problem):
    return list(fixed_subset.operating_points(Job(problem, BaselineSettings(), TRAINING)))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_saved_subset_does_what_was_scored(classes):
    columns = [
        Column(name="gappy", missing_is_unavailable=True),
        Column(name="whole"),
        Column(name="kind", kind="categorical", categories=tuple(map(str, range(70)))),
        Column(name="noise"),
    ]
    features = [
        Feature(name="gappy", columns=(0,), cost=5, group="blood", discounted_cost=3),
        Feature(name="panel", columns=(1, 2), cost=4, group="blood", discounted_cost=2),
        Feature(name="noise", columns=(3,), cost=0),
    ]
    loss = (1 - np.eye(classes)) * np.linspace(0.2, 1, classes)[:, None]
    problem = make_problem(*messy_table(classes), columns=columns, features=features, loss=loss)
    values = problem.data.test.values
    for candidate in subsets(problem):
        agent, _ = parse_policy(dump_policy(candidate.agent, Facts(method="subset")))
        loaded, scored = play(agent, values), candidate.play(values)
        np.testing.assert_allclose(loaded.probabilities, scored.probabilities, atol=1e-5)
        np.testing.assert_array_equal(loaded.predictions, scored.predictions)
        np.testing.assert_array_equal(loaded.purchases, scored.purchases)
        np.testing.assert_array_equal(loaded.costs, scored.costs)
    # The last buys both, and pays the shared fee once.
    np.testing.assert_array_equal(loaded.costs, np.where(np.isnan(values[:, 0]), 4, 7))


def test_a_withheld_feature_is_neither_read_nor_charged():
    problem = make_problem(*switch_table())
    agent, values = subsets(problem)[-1].agent, problem.data.test.values
    withheld = np.arange(4) == 1
    outcomes = play(agent, values, withheld)
    changed = play(agent, np.where(withheld, -values, values), withheld)
    np.testing.assert_array_equal(outcomes.probabilities, changed.probabilities)
    assert (outcomes.costs == 3).all()


def test_a_subset_is_one_round_unless_a_purchase_can_put_the_next_out_of_reach():
    problem = make_problem(*switch_table(), features=priced(3, 2, 2, 1))
    agent = replace(subsets(problem)[-1].agent, order=np.array([0, 1, 2, 3]))
    values = problem.data.test.values[:1]
    assert agent.choose(values, problem.spec.start(values)).purchases.tolist() == [[0, 1, 2, 3]]
    assert play(agent, values, hard_budget=6).purchases.tolist() == [[0, 1, 3]]
