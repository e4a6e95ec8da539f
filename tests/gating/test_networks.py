import gymnasium
import numpy as np
import pytest
import torch

from cwcf_ray.gating.environments.atari import Atari
from cwcf_ray.gating.environments.gym_env import GymEnvironment
from cwcf_ray.gating.policy import layouts
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.runtimes import in_runtime
from cwcf_ray.gating.policy.teacher import TorchTeacher, count_multiplications

PAPER_GAMES = [
    "assault",
    "breakout",
    "carnival",
    "demon_attack",
    "pong",
    "seaquest",
    "space_invaders",
]
STACK = (12, 84, 84)


def test_the_presets_cost_what_the_paper_says():
    teacher, cheap = (Network(n(STACK, 6)) for n in (layouts.paper_teacher, layouts.paper_cheap))
    assert teacher.multiplications() == pytest.approx(132e6, rel=0.02)
    assert 15e6 < cheap.multiplications() < 20e6


@pytest.mark.parametrize(
    "layout",
    [
        layouts.paper_teacher(STACK, 6),
        layouts.paper_cheap(STACK, 6),
        *layouts.lean_images((4, 84, 84), 4),
        *layouts.lean_images((30, 40, 3), 4),
        *layouts.lean_images((20, 20), 2),
        layouts.shrunk(layouts.lean_images((4, 84, 84), 4)[-1], "small"),
        layouts.shrunk(layouts.lean_images((31, 45, 6), 4)[-1], "tiny"),
        layouts.dense((3, 5), 4, 7, reads=9),
        layouts.shrunk(layouts.dense((3, 5), 4, 7), "tiny"),
    ],
)
def test_a_network_is_counted_as_torch_counts_it_and_every_runtime_agrees(layout):
    network = Network(layout)
    observations = np.random.default_rng(0).integers(256, size=(3, *layout.observation))
    views = network.view(torch.from_numpy(observations))
    network.standardise(views.numpy())
    assert count_multiplications(lambda: network(views[:1])) == network.multiplications()
    # Step by step, with nothing folded.
    inputs = network._unscaled(network.inputs(views)) - network.centre
    hidden = network.trunk(inputs * network.scale)
    expected = torch.cat([network.policy(hidden), network.number(hidden)], dim=1).detach().numpy()
    for runtime in ["onnxruntime", "torch"] + ["numpy"] * (not layout.convolutions):
        infer = in_runtime(network, runtime)
        for dtype in (np.uint8, np.float32, np.float64, np.int64):
            found = np.column_stack(infer(observations.astype(dtype)))
            assert found == pytest.approx(expected, abs=1e-4)


def test_a_network_plays_with_the_weights_that_it_has_now():
    network, observations = Network(layouts.dense((6,), 4, 8)), np.ones((2, 6), np.float32)
    before, _ = in_runtime(network, "onnxruntime")(observations)
    network.policy[-1].bias.data += 1
    after, _ = in_runtime(network, "onnxruntime")(observations)
    assert after == pytest.approx(before + 1, abs=1e-5)


@pytest.mark.parametrize(("cell", "gates"), [(torch.nn.GRU, 3), (torch.nn.LSTM, 4)])
def test_recurrent_layers_are_counted(cell, gates):
    module = cell(5, 7)
    assert count_multiplications(lambda: module(torch.zeros(1, 1, 5))) == gates * 7 * (5 + 7)


def test_the_papers_cheap_network_reads_the_last_frame():
    observations = torch.arange(12.0)[None, :, None, None].expand(1, *STACK)
    views = Network(layouts.paper_cheap(STACK, 6)).view(observations)
    assert views[0, :, 0, 0].tolist() == [9, 10, 11]


def test_a_q_teacher_is_greedy_after_its_own_preprocessing():
    teacher = TorchTeacher(torch.nn.Identity(), outputs="q_values", preprocess=lambda x: -x / 1000)
    values, _ = teacher.evaluate(np.tile([3, 1, 2], (50, 1)), teacher.fresh_memory(50))
    assert set(teacher.pick(values, np.random.default_rng(0))) == {1}


def test_a_discrete_observation_is_one_hot_and_an_action_mask_is_read():
    environment = GymEnvironment("taxi", lambda: gymnasium.make("Taxi-v3"), max_steps=2)
    episodes = environment.start("train", 0, range(3))
    observations, legal = episodes.observe()
    assert observations.shape == (3, 500) and observations.sum() == 3
    assert legal.shape == (3, 6) and not legal.all()
    assert [episodes.step(legal.argmax(axis=1))[1].any() for _ in range(2)] == [True, False]


@pytest.mark.parametrize("game", PAPER_GAMES)
def test_each_of_the_papers_games_gives_four_colour_frames(game):
    pytest.importorskip("ale_py")
    environment = Atari(game)
    first, _ = environment.reset(seed=0)
    second, *_ = environment.step(1)
    assert first.shape == STACK and not first[:9].any() and first[9:].any()
    assert (second[6:9] == first[9:]).all()


def test_an_atari_episode_depends_only_on_its_seed():
    pytest.importorskip("ale_py")
    environment = Atari("space_invaders", idle=30, merge=True)

    def last_frames(seed):
        environment.reset(seed=seed)
        return [environment.step(step % 6)[0] for step in range(60)][-1].tobytes()

    assert last_frames(1) != last_frames(2) == last_frames(2)


@pytest.mark.parametrize(("sticky", "games"), [(0, 1), (0.25, 4)])
def test_sticky_actions_vary_a_game_by_its_seed(sticky, games):
    pytest.importorskip("ale_py")
    environment = Atari("seaquest", hold=(4,), opening=(1, 2), sticky=sticky)

    def last_frames(seed):
        first, _ = environment.reset(seed=seed)
        assert not first[:9].any()
        return [environment.step(2 + step % 7)[0] for step in range(90)][-1].tobytes()

    assert len({last_frames(seed) for seed in (1, 2, 3, 4, 1)}) == games
