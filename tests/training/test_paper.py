import numpy as np
import pytest

from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.problem.states import States
from cwcf_ray.training.checkpoint import start_learner
from cwcf_ray.training.loop import train
from cwcf_ray.training.paper.exploration import EpsilonGreedy
from cwcf_ray.training.paper.plan import PRESETS
from cwcf_ray.training.paper.recipe import PaperRecipe
from cwcf_ray.training.registry import MethodSettings
from tests.support import make_training
from tests.training.exact import noisy_tests, objective, optimal_objective, optimal_values

LAMBDA = 0.15


def paper(lam=LAMBDA, **settings):
    small = {"layers": 2, "width": 32, "environments": 128, "learning_rate": 5e-3}
    return make_training(
        recipe="paper", lambdas=(lam,), paper=small | {"preset": "plain"} | settings
    )


@pytest.fixture(scope="module")
def solved():
    # The optimum buys the cheap test, and the dear one only after a positive. The third is noise.
    problem = noisy_tests((8, 9, 5), class_sizes=(3, 1), costs=[0.2, 1, 0.6])
    settings = paper(updates=1500, batch=1024, epsilon_end=0.7, target_rate=0.05)
    return problem, train(problem, settings)


def learned_values(agent, state):
    values, given = np.zeros((1, 3), np.float32), np.zeros((1, 3), bool)
    for feature, value in state:
        values[0, feature], given[0, feature] = value, True
    states = States.start(agent.spec.prices, np.zeros((1, 3), bool), given=given)
    return agent.values(agent.encoding.encode(values), states)[0]


def test_it_reaches_the_exact_optimum(solved):
    problem, trained = solved
    best = optimal_objective(problem, LAMBDA)
    assert objective(problem, trained.points[0]) == pytest.approx(best)


@pytest.mark.parametrize("state", [(), ((0, 1),), ((0, 0),), ((0, 1), (1, 0))])
def test_its_values_agree_with_the_papers_propositions(solved, state):
    problem, trained = solved
    values = learned_values(trained.points[0].agent, state)
    exact = optimal_values(problem, LAMBDA)(state)
    # 2.2: a prediction is worth its class's share of the rows that fit, less 1.
    assert values[3:] == pytest.approx(exact[3:], abs=0.03)
    # 2.1: no legal purchase is worth less than the best action by more than its own price.
    legal = np.isfinite(values[:3])
    assert legal.sum() == 3 - len(state)
    floor = values.max() - LAMBDA * problem.spec.prices.costs
    assert (values[:3] >= floor - 0.015)[legal].all()


def test_the_policy_kept_is_the_best_on_validation_rows():
    problem = noisy_tests((8, 7, 6), class_sizes=(1, 1))
    trained = train(problem, paper(updates=60, batch=16, learning_rate=0.3, target_rate=1))
    seen = [metrics[f"lambda_{LAMBDA}/validation_objective"] for metrics in trained.history]
    assert min(seen) < max(seen)
    assert objective(problem, trained.points[0]) == pytest.approx(min(seen))


def test_zero_hidden_layers_is_one_linear_map():
    trained = train(noisy_tests((8, 7), (1, 1)), paper(layers=0, updates=2, optimiser="rmsprop"))
    ((weights, _),) = trained.points[0].agent.layers
    assert weights.shape == (4, 4)


@pytest.mark.parametrize("dueling", [False, True])
def test_a_batch_in_chunks_is_the_same_update(monkeypatch, dueling):
    problem = noisy_tests((8, 7), (1, 1))
    settings = paper(updates=3, batch=1000, target_rate=1, dueling=dueling)
    whole = train(problem, settings).history[-1]
    monkeypatch.setattr("cwcf_ray.training.paper.learner._CPU_CHUNK", 300)
    chunked = train(problem, settings).history[-1]
    for name in ("loss/q", "initial_value/buy_best"):
        assert chunked[name] == pytest.approx(whole[name], rel=1e-3)


def test_schedules_follow_table_a1():
    forest = PRESETS["forest"]
    assert [forest.epsilon_at(u) for u in (0, 10_000, 10**6)] == pytest.approx([0.7, 0.425, 0.15])
    rates = [forest.learning_rate_at(u) for u in (9_999, 10_000, 20_000, 10**7)]
    assert rates == pytest.approx([1e-4, 9e-5, 8.1e-5, 1e-7])


@pytest.mark.parametrize("name", ["miniboone", "forest", "cifar"])
def test_the_papers_presets_add_nothing_to_its_method(name):
    plan = PRESETS[name]
    assert (plan.optimiser, plan.weight_decay, plan.patience) == ("rmsprop", 0, 1)
    training = make_training([0.1], recipe="paper", paper={"preset": name})
    learner = start_learner(noisy_tests((8, 7), (1, 1)), training, "cpu")[0]
    explorer = learner.explorer()
    assert (type(explorer), type(explorer.agent)) == (EpsilonGreedy, QAgent)
    shapes = [weights.shape for weights, _ in explorer.agent.layers]
    assert shapes == [(4, plan.width), *[(plan.width, plan.width)] * 2, (plan.width, 4)]


def test_effort_stretches_the_schedules_but_not_what_the_user_set():
    given = {"preset": "miniboone", "decay_updates": 7}
    training = make_training([0.1], recipe="paper", paper=given, effort=2)
    plan = PaperRecipe.plan(None, training, "cpu")
    assert (plan.updates, plan.epsilon_updates, plan.decay_updates) == (20_000, 4000, 7)


def test_only_a_machine_without_a_gpu_gets_the_cpu_preset():
    unset, chosen = (MethodSettings.parse({"paper": {"preset": name}}) for name in (None, "cifar"))
    assert unset.device_choices(has_gpu=False) == {"paper.preset": "cpu"}
    assert unset.device_choices(has_gpu=True) == {"paper.preset": "miniboone"}
    assert chosen.device_choices(has_gpu=False) == {"paper.preset": "cifar"}
