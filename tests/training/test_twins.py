"""The torch form, which learns, and the numpy form, which acts, compute the same values."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from cwcf_ray.agents.kinds.dueling import head_logits
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.training.checkpoint import start_learner
from cwcf_ray.training.device.double_dqn import best_legal
from cwcf_ray.training.paper.dueling_batches import NoisySteps
from cwcf_ray.training.paper.transitions import Transitions
from cwcf_ray.training.torch_learner import by_update
from tests.rules import class_rule
from tests.support import cube_problem, make_training, played_mirror

FEATURES = [
    Feature(name=f"f{i}", columns=(i, i + 10), cost=i, group="g", discounted_cost=i / 3)
    if i % 2
    else Feature(name=f"f{i}", columns=(i, i + 10), cost=i)
    for i in range(10)
]


def priced_cube(hard_budget):
    """Bundles, a free feature, a group's discounts, uneven mistakes and unavailable values."""
    problem = cube_problem((300, 50, 50))
    problem.data.train.values[::3, [4, 14]] = np.nan
    columns = [Column(name=f"x{at}", missing_is_unavailable=True) for at in range(20)]
    schema = Schema(columns=columns, classes=range(8))
    rule = class_rule(schema, (1 - np.eye(8)) * np.linspace(0.1, 1, 8)[:, None])
    return replace(problem, spec=ProblemSpec(schema, PriceList(FEATURES), rule, hard_budget))


def trained_with_states(problem, shape, **method):
    """A learner, some of its records, and their states as `States` itself would have them."""
    learner, _ = start_learner(problem, make_training([0.01], **method), "cpu")
    replay = played_mirror(learner)
    learner.train(replay, 30)
    steps = replay.take(replay.draw(shape, learner.random))
    records = {
        name: field.flatten(0, len(shape) - 1).numpy() for name, field in steps._asdict().items()
    }

    spec = problem.spec
    states = spec.start(problem.data.train.values[records["row"]])
    known = np.unpackbits(records["known"], axis=1)[:, :10] > 0
    states.known, states.bought = known, known & ~spec.prices.free
    # Records keep it in float32, and every price is a whole number of thirds.
    states.spent = np.round(records["spent"].astype(float) * 9 * 3) / 3
    return learner, steps, states


@pytest.mark.parametrize("hard_budget", [None, 12])
def test_the_fast_recipe(hard_budget):
    fast = {"updates": 450, "width": 32, "frequencies": (1, 4), "random_starts": False}
    # With more members, the planner is shown another one's beliefs for each group of windows.
    fast |= {"members": 1, "bfloat16": False}
    learner, steps, states = trained_with_states(priced_cube(hard_budget), (1, 5, 128), fast=fast)
    planner, agent = learner._planner, learner.explorer().agent
    ((view,),) = by_update(learner._planner_batches(steps))
    values, continuations = planner.values(planner.target, view)
    ranked = values / view.ranking_prices
    found = agent.action_values(learner.table.encoded[steps.row.flatten()], states)

    def flat(tensor):
        return tensor.flatten(0, 1).numpy()

    legal = states.legal()
    assert np.array_equal(legal, flat(view.legal) > 0)
    barred = ~(legal | states.known)
    assert barred[:, 4].any() and barred[:, 9].any() == (hard_budget is not None)
    assert flat(view.prices)[legal] * 9 == pytest.approx(states.asking()[legal])
    assert found.continuations == pytest.approx(flat(continuations), abs=1e-5)
    assert found.scores[legal] == pytest.approx(flat(ranked / view.value_scale)[legal], rel=1e-4)

    can_buy, best = legal.any(axis=1), flat(ranked).argmax(axis=1)
    assert np.array_equal(found.best[can_buy], best[can_buy])
    # Without a budget, prices must really have changed the choice. With one they have no say.
    by_value_alone = flat(best_legal(values, view.legal))[:, 0]
    assert (by_value_alone != best).any() == (hard_budget is None)


def test_the_fast_recipe_with_prerequisites():
    problem = priced_cube(None)
    requires = {2: ("f4",), 3: ("f1",), 5: ("f0", "f3", "f6"), 7: ("f5",)}
    features = [
        f.model_copy(update={"requires": requires.get(i, ())}) for i, f in enumerate(FEATURES)
    ]
    problem = replace(problem, spec=replace(problem.spec, prices=PriceList(features)))
    fast = {"updates": 450, "width": 32, "members": 1, "random_starts": False}
    learner, steps, states = trained_with_states(problem, (1, 5, 128), fast=fast)
    planner, agent = learner._planner, learner.explorer().agent
    ((view,),) = by_update(learner._planner_batches(steps))
    found = agent.action_values(learner.table.encoded[steps.row.flatten()], states)

    goals, paths = states.goals(), states.prices.of_paths(states.asking(), states.known)
    assert np.array_equal(goals, view.legal.flatten(0, 1) > 0)
    assert view.ranking_prices.flatten(0, 1).numpy()[goals] * 9 == pytest.approx(paths[goals])
    best = (planner.values(planner.target, view)[0] / view.ranking_prices).argmax(-1, keepdim=True)
    first, can_buy = planner._paths.first_steps(best, view.known), goals.any(axis=1)
    assert np.array_equal(found.best[can_buy], first.flatten()[can_buy])
    # So short a training favours what is cheap, so the walk is tried from the deepest goal too.
    first = planner._paths.first_steps(torch.full_like(best, 7), view.known).flatten().numpy()
    own = states.prices.prerequisites.first_steps(np.full(len(states), 7), states.known)
    assert np.array_equal(own, first) and len(set(own)) > 3


@pytest.mark.parametrize("hard_budget", [None, 12])
def test_the_papers_recipe(hard_budget):
    method = {"recipe": "paper", "paper": {"preset": "plain", "width": 32}}
    learner, steps, states = trained_with_states(priced_cube(hard_budget), (512,), **method)
    masks = torch.stack([steps.known, steps.known, steps.legal, steps.legal], dim=1)
    drawn = Transitions(steps.row, None, None, None, torch.stack([steps.spent] * 2, dim=1), masks)
    expected = learner._online(learner._transitions.batch(drawn).states).detach()
    found = learner.explorer().agent.values(learner.table.encoded[steps.row.flatten()], states)
    legal = np.isfinite(found)
    assert np.array_equal(legal[:, :10], learner._rows.unpack(steps.legal) > 0)
    assert found[legal] == pytest.approx(expected.numpy()[legal], abs=1e-5)


@pytest.mark.parametrize("hard_budget", [None, 12])
def test_the_papers_recipe_with_dueling_heads(hard_budget):
    method = {"recipe": "paper", "paper": {"width": 32, "batch": 64, "bfloat16": False}}
    problem = priced_cube(hard_budget)
    learner, steps, states = trained_with_states(problem, (512,), **method)
    masks = torch.stack([steps.known, steps.known, steps.legal, steps.legal], dim=1)
    spent, noise = torch.stack([steps.spent] * 2, dim=1), torch.zeros(512, 20)
    batch = learner._batches.batch(NoisySteps(steps.row, steps.action, spent, masks, noise))
    classes, _, purchases = head_logits(learner._online(batch.inputs[0]).detach(), problem.spec)
    found = learner.explorer().agent.values(learner.table.encoded[steps.row], states)
    assert found[:, 10:] == pytest.approx(
        -classes.softmax(1).numpy() @ problem.spec.task.loss, 1e-4
    )
    best = best_legal(purchases.sigmoid() / batch.prices[0], batch.legal[0])[:, 0].numpy()
    can_buy = states.legal().any(axis=1)
    assert np.array_equal(found[:, :10].argmax(axis=1)[can_buy], best[can_buy])
