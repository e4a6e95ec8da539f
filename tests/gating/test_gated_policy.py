import numpy as np
import pytest
import torch

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.policy import layouts
from cwcf_ray.gating.policy.distributions import entropy, entropy_of_one, masked, sample
from cwcf_ray.gating.policy.gate import NEVER, Gate
from cwcf_ray.gating.policy.gated import GatedPolicy
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.teacher import TorchTeacher
from cwcf_ray.gating.training.calibration import calibrate, can_be_greedy, initial_gates
from cwcf_ray.gating.training.demonstrations import Demonstrations
from cwcf_ray.gating.training.episodes import Player, Request, Rollouts
from cwcf_ray.settings.gate import METHODS


def echo():
    """A cheap network whose f is the observation, and which prefers action 0."""
    network = Network(layouts.Layout(observation=(1,), actions=3, reads=1))
    network.policy[0].weight.data.zero_()
    network.policy[0].bias.data = torch.tensor([2.0, 0, 1])
    network.number[0].weight.data.fill_(1)
    network.number[0].bias.data.zero_()
    return network


class Counter(torch.nn.Module):
    """Prefers action 1, and remembers how often it was called in each episode."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def forward(self, inputs, memory):
        self.seen += list(zip(inputs[:, 0].tolist(), memory[:, 0].tolist(), strict=True))
        return torch.tensor([[0.0, 2, 1]]).repeat(len(inputs), 1), memory + 1


def start(episodes, **gate):
    teacher = TorchTeacher(Counter(), memory=torch.zeros(1), greedy=True)
    gate = Gate(**{"method": "api", "budget": 0.5, "threshold": 0.0, **gate})
    return GatedPolicy(teacher, echo(), gate).start(episodes, seed=0), teacher.module.seen


def column(*values):
    return np.array(values, np.float32)[:, None]


def test_the_teacher_sees_only_the_steps_that_it_takes_and_keeps_each_episodes_memory():
    session, seen = start(3)
    assert session.act(column(1, -1, 2)).actions.tolist() == [1, 0, 1]
    session.act(column(-1, -1, -1))
    session.restart(0)
    session.act(column(3, 4, 5))
    session.keep(np.array([2]))
    session.act(column(6))
    assert seen == [(1, 0), (2, 0), (3, 0), (4, 0), (5, 1), (6, 2)]
    assert (session.calls, session.steps) == (6, 10)


def test_neither_policy_takes_an_illegal_action():
    legal = np.array([[True, False, True], [False, True, True]])
    assert start(2)[0].act(column(1, -1), legal).actions.tolist() == [2, 2]


@pytest.mark.parametrize("episodes", [1, 7])
def test_the_cap_holds_at_every_step_and_spends_the_budget(episodes):
    session, _ = start(episodes, budget=0.3, threshold=-NEVER, cap=True)
    for observations in np.random.default_rng(0).normal(size=(50, episodes, 1)):
        session.act(observations)
        assert 0.3 * session.steps - 1 <= session.calls <= 0.3 * session.steps


def test_the_cap_gives_its_calls_to_the_most_urgent():
    session, _ = start(4, cap=True)
    assert session.act(column(1, 4, 2, 3)).taught.tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("method", "threshold", "expected"),
    [
        ("naive", 0.5, [True, False, True, False]),
        ("epi1", -0.4, [True, True, False, False]),
        ("epi2", 0.5, [True, False, False, False]),
        ("api", 0.4, [False, False, True, True]),
    ],
)
def test_each_methods_rule(method, threshold, expected):
    unsure, sure = [0.0, 0], [9.0, 0]
    gate = Gate(method=method, budget=0.5, entropy_limit=0.4)
    logits, f = np.array([unsure, sure, unsure, sure]), np.array([0.1, 0.1, 0.7, 0.7])
    assert (gate.urgencies(logits, f, 0, entropy) > threshold).tolist() == expected


@pytest.mark.parametrize("method", METHODS)
def test_the_rule_for_one_state_is_the_rule_for_a_batch(method):
    gate, random = Gate(method=method, budget=0.5, entropy_limit=0.4), np.random.default_rng(1)
    f, legal = random.normal(size=50), (random.random((50, 4)) < 0.6) | (np.arange(4) == 2)
    logits = masked(5 * random.normal(size=(50, 4)), legal)
    noise = random.random(50)
    together = gate.urgencies(logits, f, noise, entropy)
    rows = zip(logits[:, None], f.tolist(), noise.tolist(), strict=True)
    alone = [gate.urgencies(*row, entropy_of_one) for row in rows]
    assert alone == pytest.approx(together)


def test_one_row_is_sampled_as_it_is_in_a_batch():
    logits = np.random.default_rng(1).normal(size=(200, 5)).astype(np.float32)
    logits, random = masked(logits, np.arange(5) != 3), np.random.default_rng(0)
    alone = [sample(row[None], random).item() for row in logits]
    assert alone == sample(logits, np.random.default_rng(0)).tolist()


def test_one_episode_keeps_its_mask_and_its_teachers_memory():
    (session, seen), legal = start(1), np.array([[False, False, True]])
    steps = [session.act(column(f), mask) for f in (1, -1) for mask in (None, legal)]
    assert [(s.actions[0], s.taught[0]) for s in steps] == [(1, 1), (2, 1), (0, 0), (2, 0)]
    assert seen == [(1, 0), (1, 1)] and (session.calls, session.steps) == (2, 4)


@pytest.mark.parametrize("episodes", [1, 5])
@pytest.mark.parametrize(("greedy", "cheap_actions"), [(True, {2}), (False, {1, 2})])
def test_a_greedy_gate_stops_only_the_cheap_policy_from_sampling(episodes, greedy, cheap_actions):
    teacher = TorchTeacher(Counter(), memory=torch.zeros(1))
    gate = Gate(method="api", budget=0.5, threshold=0.0, greedy=greedy)
    session = GatedPolicy(teacher, echo(), gate).start(episodes, seed=0)
    legal = np.tile([False, True, True], (episodes, 1))
    observations = np.random.default_rng(0).normal(size=(100, episodes, 1))
    steps = [session.act(each, legal) for each in observations]
    actions, taught = np.array([s.actions for s in steps]), np.array([s.taught for s in steps])
    assert set(actions[~taught]) == cheap_actions and set(actions[taught]) == {1, 2}


@pytest.mark.parametrize(
    ("leads", "expected"),
    [
        ([[0, 0], [0, 0]], True),
        ([[-3, -1], [-2, -2]], True),
        # The mean is 1, and its standard error 2.3 or 0.58.
        ([[5, -3], [5, -3]], True),
        ([[0, 0], [2, 2]], False),
        # Once it is behind, no more is played.
        ([[-1, 0], None], True),
    ],
)
def test_sampling_is_kept_where_it_leads_by_more_than_its_standard_error(leads, expected):
    def play(gates, index):
        scores = [np.array([10, 90]) + (not gate.greedy) * np.array(leads[index]) for gate in gates]
        zeros = np.zeros(2)
        return [Rollouts(np.arange(2), each, zeros, zeros, {}, None, None) for each in scores]

    assert can_be_greedy(Gate(method="api", budget=0.2), play, batches=2) == expected


def test_observations_of_another_shape_are_refused():
    with pytest.raises(CwcfError, match=r"shape \(2, 1\), not \(1,\)"):
        start(2)[0].act(np.zeros(1))


@pytest.mark.parametrize("budget", [0, 0.3, 1])
def test_a_threshold_divides_the_visits_to_one_state(budget):
    states = Demonstrations(np.ones((4000, 1), np.float32), np.zeros((4000, 3), np.float32))
    (gate,) = initial_gates("api", budget, echo(), states)
    session, _ = start(4000, **gate.model_dump())
    assert session.act(states.views).taught.mean() == pytest.approx(
        budget, abs=0.025 * (budget % 1)
    )


@pytest.mark.parametrize("feedback", [-1.5, 0.4])
def test_calibration_allows_for_the_states_that_a_threshold_brings_about(feedback):
    random = np.random.default_rng(0)

    def play(gates, _):
        urgencies = random.normal(feedback * gates[0].threshold, 1, 2000)
        taught, episodes = urgencies > gates[0].threshold, np.arange(2000) % 10
        return [Rollouts(episodes, np.zeros(2000), taught, urgencies, {}, None, None)]

    # This guess is right for the standard normal, which is what a threshold of zero would bring.
    guess = Gate(method="api", budget=0.2, threshold=0.84)
    assert abs(play([guess], 0)[0].taught.mean() - 0.2) > 0.08
    calibrated = calibrate([guess], play, max_steps=60_000)
    assert play([calibrated], 0)[0].taught.mean() == pytest.approx(0.2, abs=0.03)


def test_steering_raises_each_episodes_threshold_by_its_own_surplus():
    session, _ = start(2, steering=2.0)
    # A call puts an episode half a call ahead, which raises its threshold by 1.
    assert session.act(column(0.5, -0.5)).taught.tolist() == [True, False]
    assert session.act(column(0.9, -0.9)).taught.tolist() == [False, True]
    session.act(column(0.5, 0.5))
    session.restart(0)
    assert session.act(column(0.5, 0.5)).taught.tolist() == [True, False]
    session.keep(np.array([0]))
    assert [session.act(column(0.9)).taught[0] for _ in range(3)] == [False, True, False]


@pytest.mark.parametrize("budget", [0.1, 0.3, 0.9])
def test_long_episodes_that_differ_are_each_steered_to_the_budget(budget):
    random = np.random.default_rng(0)
    states = Demonstrations(column(*random.normal(size=2000)), np.zeros((2000, 3), np.float32))
    steps = random.normal([[-0.4], [0.4]], size=(600, 2, 1))

    def misses(episode_steps):
        (gate,) = initial_gates("api", budget, echo(), states, episode_steps)
        session, _ = start(2, **gate.model_dump())
        return abs(np.mean([session.act(each).taught for each in steps], axis=0) - budget)

    assert misses(600).sum() < misses(20).sum() / 2.5


def test_no_episode_serves_two_purposes_or_two_seeds(env, teacher):
    network = Network(layouts.dense((6,), 4, 2))

    def rewards(purpose, seed):
        request = Request(purpose, seed, range(2), network, None)
        return tuple(Player(env, teacher).play([request])[0].rewards)

    cases = [("train", 0), ("validation", 0), ("test", 0), ("test", 1)]
    assert len({rewards(*case) for case in cases}) == 4
    assert rewards("test", 0) == rewards("test", 0)


def test_preprocessing_in_place_leaves_the_demonstrations_alone(env, teacher):
    teacher = TorchTeacher(teacher.module, preprocess=lambda inputs: inputs.mul_(7))
    request = Request("train", 0, range(1), Network(layouts.dense((6,), 4, 2)), None, snapshots=50)
    (played,) = Player(env, teacher).play([request])
    assert played.demonstrations.views.max() == played.snapshots[0].max() == 1
