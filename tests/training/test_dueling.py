"""The cpu preset's dueling heads."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import tensor

from cwcf_ray import CwcfError, PaperRecipe
from cwcf_ray.agents.kinds.dueling import DuelingAgent
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.rollout import play
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.states import States
from cwcf_ray.training.checkpoint import start_learner
from cwcf_ray.training.loop import train
from cwcf_ray.training.paper.dueling_loss import DuelingLoss, answer_temperature, soft_gain
from cwcf_ray.training.paper.exploration import NearGreedy
from tests.support import cube_problem, make_training, plain_problem, played_mirror
from tests.training.exact import noisy_tests, objective, optimal_objective

SMALL = {"layers": 2, "width": 32, "batch": 256, "environments": 128}
PRICED = noisy_tests((8, 9, 5), class_sizes=(3, 1), costs=[0.2, 1, 0.6])


def paper(lam, **settings):
    return make_training([lam], recipe="paper", paper=SMALL | settings)


def outputs(purchases, going_on, beliefs):
    """What a network gives for these gains and beliefs, with a shared logit of 1."""
    logits = [math.log(gain / (1 - gain)) + 5 for gain in (*purchases, going_on)]
    return np.float32([*np.subtract(logits[:-1], 1), 1, logits[-1], *np.log(beliefs)])


def constant_agent(stop_lambda):
    """Its gains for their prices are 0.5, 0.3 and 0.1."""
    layer = np.zeros((6, 7), np.float32), outputs((0.1, 0.3, 0.06), 0.2, (0.75, 0.25))
    encoding = Encoding.raw(PRICED.spec.prices)
    return DuelingAgent(PRICED.spec, encoding, (layer,), stop_lambda=stop_lambda)


def start(unavailable, rows=1):
    states = States.start(PRICED.spec.prices, np.tile(unavailable, (rows, 1)))
    return np.zeros((rows, 3), np.float32), states


def test_the_best_purchase_for_its_price_has_the_value_of_going_on():
    values = constant_agent(0.5).values(*start([False, False, False]))[0]
    best = -0.25 + 0.2 - 0.5 * 0.2
    assert values == pytest.approx([best, best - 0.2, best - 0.24, -0.25, -0.75], abs=1e-6)


def test_a_dearer_purchase_must_pay_its_own_price_when_the_best_is_barred():
    values = constant_agent(0.5).values(*start([True, False, False]))[0]
    best = -0.25 + 0.2 - 0.5 * 1
    assert values == pytest.approx([-np.inf, best, best - 0.12, -0.25, -0.75], abs=1e-6)


def test_exploring_buys_on_where_the_policy_would_answer_but_nothing_illegal():
    explorer, random = NearGreedy(constant_agent(5), epsilon=0.1), np.random.default_rng(0)
    actions, explored = explorer.move(*start([False, True, False], 4000), random)
    counts = np.bincount(actions, minlength=5)
    assert counts[1] == 0 and counts[0] > 3 * counts[2] > 0 and counts[4] > 0
    assert np.array_equal(explored, actions != 3)
    assert explorer.move(*start([True, True, True], 500), random).actions.min() == 3


def test_a_step_gains_what_a_changed_answer_saves_and_noise_gains_little():
    before = tensor([[-0.2, -0.8]] * 3)
    after = tensor([[-0.9, -0.1], [-0.05, -0.95], [-0.2, -0.8]])
    # The first changes the answer, which saves 0.9 - 0.1. The second only confirms it.
    assert soft_gain(before, after, 1e-3).flatten().tolist() == pytest.approx([0.8, 0, 0], abs=1e-4)
    # At a tie, a wobble of 0.02 would save that much by the hard choice.
    wobble = soft_gain(tensor([[-0.5, -0.5]]), tensor([[-0.49, -0.51]]), 0.5)
    assert wobble.item() == pytest.approx(0.02**2 / (8 * 0.5), rel=0.01)


def test_the_temperature_follows_the_cheaper_mistake():
    assert answer_temperature(1 - np.eye(4), 0.25) == pytest.approx(0.25 / math.log(4))
    rare = np.array([[0, 1 / 199], [1, 0]])
    assert answer_temperature(rare, 0.25) == pytest.approx(0.25 * 0.01 / math.log(2))


@pytest.mark.parametrize(
    ("stop_lambda", "was_legal", "wanted"),
    [
        # It goes on, but pays only the true λ. The cheap step earns a fifth of the dear successor.
        (0.3, 1, [0.6 + 0.2 - 0.1, 0.6 + 0.3 * 0.2 * 0.25]),
        # The online network says to stop. And what the step unlocked isn't discounted.
        (0.5, 0, [0.6, 0.6 + 0.2 * 0.25]),
    ],
)
def test_the_online_network_chooses_and_the_target_network_values(stop_lambda, was_legal, wanted):
    learner = start_learner(PRICED, paper(0.1, softness=1e-3), "cpu")[0]
    batch = learner._batches.batch(draw(learner, pretraining=False, count=1))
    batch = batch._replace(legal=tensor([[[1.0, was_legal, 1]], [[0, 1, 1]]]))
    online = tensor(outputs((0.9, 0.5, 0.1), 0.4, (0.2, 0.8)))[None]
    target = tensor(outputs((0.9, 0.25, 0.9), 0.2, (0.5, 0.5)))[None]
    before, bought = tensor([[0.9, 0.1]]).log(), tensor([[0]])
    loss = DuelingLoss(learner._rows, learner._plan, 0.1)
    found = loss._targets(
        lambda _: online, lambda _: target, batch, before, bought, tensor(stop_lambda)
    )
    assert found.flatten().tolist() == pytest.approx(wanted, abs=1e-3)


def draw(learner, pretraining, count=256):
    learner.update = 0 if pretraining else learner._plan.updates
    drawn = learner._draw(played_mirror(learner), 1)
    return drawn._make(field[0, :count] for field in drawn)


def test_pretraining_shows_answers_on_masks_of_every_size():
    learner = start_learner(cube_problem((300, 50, 50)), paper(0.01), "cpu")[0]
    steps = draw(learner, pretraining=True)
    known = learner._rows.unpack(steps.masks[:, 0]).sum(dim=1)
    assert (steps.action == 20).all() and known.min() == 0 and known.max() > 17 > known.median()
    assert (draw(learner, pretraining=False).action < 20).any()


def test_a_step_keeps_its_row_if_rows_differ_in_what_can_be_had():
    problem = cube_problem((300, 50, 50))
    problem.data.train.values[::2, 4] = np.nan
    columns = [Column(name=f"x{at}", missing_is_unavailable=True) for at in range(20)]
    spec = replace(problem.spec, schema=Schema(columns=columns, classes=range(8)))
    learner = start_learner(replace(problem, spec=spec), paper(0.01), "cpu")[0]
    steps = draw(learner, pretraining=False)
    known, _, legal, _ = learner._rows.unpack(steps.masks).unbind(1)
    assert torch.equal((known + legal)[:, 4] > 0, steps.row % 2 == 1)


def test_it_reaches_the_exact_optimum():
    # The optimum buys the cheap test, and the dear one only after a positive.
    (point,) = train(PRICED, paper(0.15, updates=600)).points
    assert objective(PRICED, point) == pytest.approx(optimal_objective(PRICED, 0.15))


def test_it_finds_a_rare_class_among_useless_features_and_stops():
    # One row in eleven has both of the first two values high, and neither alone is worth buying.
    random = np.random.default_rng(0)
    parts = [random.random((size, 30), np.float32) for size in (4000, 1000, 1000)]
    rows = [Rows(values, (values[:, :2] > 0.7).all(axis=1).astype(np.int64)) for values in parts]
    schema = Schema(columns=[Column(name=f"x{at}") for at in range(30)], classes=(0, 1))
    problem = plain_problem(Dataset(schema, *rows))
    (point,) = train(problem, paper(0.003, updates=1000, frequencies=())).points
    outcomes = play(point.agent, rows[2].values)
    assert (outcomes.predictions == rows[2].labels).mean() > 0.98
    assert outcomes.costs.mean() < 2


def test_training_ends_soon_after_validation_rows_stop_improving():
    # At this λ nothing is worth buying, so no evaluation is better than the last of pre-training.
    last = train(PRICED, paper(5, updates=200, patience=0.2)).history[-1]
    assert last["progress"] == 1 and 40 < last["update"] < 100


@pytest.mark.parametrize("hook", ["network", "loss"])
def test_a_network_or_loss_of_ones_own_gets_the_plain_preset(hook):
    own = type("Own", (PaperRecipe,), {"name": "own", hook: vars(PaperRecipe)[hook]})
    plan = own.plan(None, make_training([0.1], recipe=own, paper={"preset": "cpu"}), "cpu")
    assert (plan.preset, plan.dueling) == ("plain", False)
    # It trains as it did with the paper recipe's first version.
    assert (own.version, own.resumes_versions) == (1, ())
    assert type("Later", (own,), {"version": 2}).resumes_versions == ()
    with pytest.raises(CwcfError, match=r"can't have own\.dueling"):
        own.plan(None, make_training([0.1], recipe=own, paper={"dueling": True}), "cpu")


def with_columns(count):
    return SimpleNamespace(data=SimpleNamespace(schema=SimpleNamespace(columns=range(count))))


@pytest.mark.parametrize(
    ("columns", "given", "used"),
    [(128, {}, (1.5, 3, 6)), (129, {}, ()), (129, {"frequencies": (2,)}, (2,))],
)
def test_a_wide_table_has_sines_only_if_they_are_asked_for(columns, given, used):
    training = make_training([0.1], recipe="paper", paper=given)
    assert PaperRecipe.plan(with_columns(columns), training, "cpu").frequencies == used


@pytest.mark.parametrize("off", [{"preset": "miniboone"}, {"preset": "cpu", "dueling": False}])
def test_a_setting_of_the_dueling_heads_is_refused_without_them(off):
    def plan(**paper):
        return PaperRecipe.plan(
            with_columns(2), make_training([0.1], recipe="paper", paper=off | paper), "cpu"
        )

    with pytest.raises(CwcfError, match=r"paper\.pretraining works only with dueling heads"):
        plan(pretraining=0.1)
    assert plan(pretraining=0.1, dueling=True).is_pretraining(0)
    # The linear baseline turns these off, whatever the preset.
    assert not plan(frequencies=()).dueling
