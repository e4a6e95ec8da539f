"""The cheap policy's sizes, and the recommendation among them."""

import csv

import gymnasium
import numpy as np
import pytest
import torch

from cwcf_ray.core.onnx_model import OnnxModel
from cwcf_ray.gating.environments.gym_env import GymEnvironment
from cwcf_ray.gating.loading import load_gated
from cwcf_ray.gating.policy import layouts
from cwcf_ray.gating.policy.export import gated_model
from cwcf_ray.gating.policy.gate import Gate
from cwcf_ray.gating.policy.gated import GatedPolicy
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.teacher import TorchTeacher
from cwcf_ray.gating.report.headline import headlines, recommend, recommendation
from cwcf_ray.gating.report.rows import as_table, chosen_rows
from cwcf_ray.gating.report.summary import summarise_gating
from cwcf_ray.gating.training.episodes import Player, Request, totals_of
from cwcf_ray.gating.training.results import GateResult, GateTrial, stages_of
from cwcf_ray.gating.training.timing import Timing
from cwcf_ray.settings.gate import GateSettings
from cwcf_ray.storage.folder import RunFolder
from tests.gating.test_gated_policy import column, echo

NETWORKS = ("full", "small", "tiny")


@pytest.mark.parametrize(
    "full",
    [
        *layouts.lean_images((4, 84, 84), 6),
        layouts.paper_cheap((12, 84, 84), 6),
        layouts.dense((30,), 4, 64),
    ],
)
def test_each_size_is_cheaper_than_the_last_and_learns_from_the_same_views(full):
    networks = [Network(layouts.shrunk(full, size)) for size in NETWORKS]
    costs = [network.multiplications() for network in networks]
    assert costs[0] > costs[1] > costs[2]
    observations = np.random.default_rng(0).random((2, *full.observation), np.float32)
    views = networks[0].view(observations)
    assert all((network.view(observations) == views).all() for network in networks)


def test_a_small_network_does_not_read_the_rows_that_it_skips():
    network = Network(layouts.shrunk(layouts.lean_images((4, 84, 84), 6)[-1], "small"))
    views = np.zeros((3, 2, 84, 84), np.uint8)
    views[1, :, 1::2] = views[2, :, ::2] = 255
    blank, odd, even = network.infer(views)[0]
    assert odd == pytest.approx(blank) and even != pytest.approx(blank)


def test_a_weak_network_reads_its_own_frame_of_a_lean_networks_views():
    weak = Network(layouts.paper_cheap((12, 24, 24), 3))
    lean = Network(layouts.lean_images((12, 24, 24), 3)[-1])
    frames = np.random.default_rng(0).integers(256, size=(2, 12, 24, 24), dtype=np.uint8)
    assert weak.infer(lean.view(frames))[0] == pytest.approx(weak.infer(weak.view(frames))[0])


def repeating(episodes, **gate):
    """The teacher takes the action that it observes. EPI-1 calls it unless that is over 2."""
    scores = torch.nn.Linear(1, 3)
    scores.weight.data, scores.bias.data = (
        torch.tensor([[0.0], [2], [4]]),
        -(torch.arange(3.0) ** 2),
    )
    gate = {"method": "epi1", "budget": 0.5, "threshold": -2.5, **gate}
    policy = GatedPolicy(TorchTeacher(scores, greedy=True), echo(), Gate(repeat=True, **gate))
    return policy.start(episodes, seed=0)


def test_each_episode_repeats_its_own_last_action():
    session = repeating(3)
    assert session.act(column(9, 1, 2)).actions.tolist() == [0, 1, 2]
    assert session.act(column(2, 9, 9)).actions.tolist() == [2, 1, 2]
    session.restart(2)
    assert session.act(column(9, 9, 9)).actions.tolist() == [2, 1, 0]
    session.keep(np.array([1]))
    assert [session.act(column(f)).actions[0] for f in (9, 2, 9)] == [1, 2, 2]


def test_an_illegal_action_is_not_repeated():
    session = repeating(1)
    session.act(column(2))
    assert session.act(column(9), np.array([[False, True, False]])).actions.tolist() == [1]


def test_a_random_gate_over_repeating_runs_no_network():
    session = repeating(1, method="random", threshold=0.5)
    session._infer = lambda _: pytest.fail("The network ran.")
    steps = [session.act(column(n % 3)) for n in range(60)]
    assert 15 < session.calls < 45
    for n, (before, step) in enumerate(zip(steps, steps[1:], strict=False), 1):
        assert step.actions[0] == (n % 3 if step.taught[0] else before.actions[0])


def test_an_exported_gate_over_repeating_is_given_the_last_action():
    gate = Gate(method="epi1", budget=0.5, threshold=-2.5, repeat=True, greedy=True)
    model = OnnxModel(gated_model(echo(), gate, "abc"))
    logits, _, called = model(column(9, 9, 1), np.array([2, 1, 0]))
    assert logits.argmax(axis=1).tolist() == [2, 1, 0] and called.tolist() == [False, False, True]


def test_api_over_repeating_goes_by_the_chance_that_the_teacher_would_change_the_action():
    # The network's logits are 2, 0 and 1 whatever it sees.
    changes = 1 - np.array([0.66524, 0.09003, 0.24473])
    session = repeating(3, method="api", threshold=-1.0)
    assert session.act(column(0, 1, 2)).urgencies == pytest.approx([changes[0]] * 3, abs=2e-4)
    assert session.act(column(0, 1, 2)).urgencies == pytest.approx(changes, abs=2e-4)
    model = OnnxModel(gated_model(echo(), session._gate, "abc"))
    assert model(column(0, 0, 0), np.arange(3))[1] == pytest.approx(changes, abs=2e-4)
    # An action that has become illegal is sure to change.
    legal = np.tile([False, True, True], (3, 1))
    assert session.act(column(0, 1, 2), legal).urgencies[0] == pytest.approx(1, abs=2e-4)
    assert model(column(0, 0, 0), np.arange(3), legal)[1][0] == pytest.approx(1, abs=2e-4)


@pytest.mark.parametrize("cap", [False, True])
def test_the_recommendation_goes_by_the_gate_as_it_is_saved(
    run_trials, env, teacher, tmp_path, cap
):
    training = {"cheap_width": 4, "demonstration_steps": 500, "updates": 100, "rounds": 0}
    training |= {"cap": cap, "episodes": 2, "timing_batch": 1}
    *_, found = run_trials(
        env, teacher, tmp_path, methods="epi1", budgets=0.2, training=training
    ).values()
    policy = load_gated(tmp_path / found.policy, teacher)
    request = Request("validation", 0, range(10), policy.network, policy.gate)
    scores = totals_of(Player(env, teacher).play([request]))["score"]
    assert policy.gate.cap == cap and found.validation_scores[:10] == tuple(scores)


def test_sizes_share_the_teacher_and_repeating_takes_the_tiny_network():
    settings = GateSettings.parse({"sizes": "full,repeat", "methods": "epi1,epi2", "budgets": 0.1})
    assert [{trial.key for trial in stage} for stage in stages_of(settings)] == [
        {"teacher-s0"},
        {"cheap-r1e-05-s0", "cheap-tiny-r1e-05-s0"},
        {"epi1-p0.1-r1e-05-s0", "epi2-p0.1-r1e-05-s0", "epi1-repeat-p0.1-r1e-05-s0"},
    ]


def test_without_methods_only_the_cheap_policies_are_tried():
    stages = stages_of(GateSettings.parse({"sizes": "small", "methods": "none"}))
    keys = [[trial.key for trial in stage] for stage in stages]
    assert keys == [["teacher-s0"], ["cheap-small-r1e-05-s0"], []]


class Hold(gymnasium.Env):
    """The right action is shown, and changes on every tenth step. Any other scores -1."""

    observation_space = gymnasium.spaces.Box(0, 1, (4,))
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.steps = 0
        return np.eye(4, dtype=np.float32)[0], {}

    def step(self, action):
        reward = -float(action != self.steps // 10 % 4)
        self.steps += 1
        shown = np.eye(4, dtype=np.float32)[self.steps // 10 % 4]
        return shown, reward, self.steps == 100, False, {}


def test_the_floor_is_a_random_players_score_only_if_that_is_negative(env):
    assert GymEnvironment("hold", Hold, 3000).floor_score(0, 50) == pytest.approx(-75, abs=2)
    assert env.floor_score(0, 50) == 0


def test_a_gate_over_repeating_is_timed_at_its_share_in_play(run_trials, tmp_path):
    module = torch.nn.Linear(4, 4, bias=False)
    module.weight.data = 6 * torch.eye(4)
    teacher = TorchTeacher(module, greedy=True, onnx=False)
    env = GymEnvironment("hold", Hold, 3000)
    training = {"cheap_width": 64, "demonstration_steps": 1000, "updates": 200, "rounds": 0}
    training |= {"learning_rate": 0.02, "timing_batch": 4, "episodes": 4}
    values = {"sizes": "repeat", "methods": "api", "budgets": 0.15, "training": training}
    *_, found = run_trials(env, teacher, tmp_path, **values).values()
    assert [timing.share for timing in found.timings] == pytest.approx([0.15] * 2, abs=0.04)


def result(method, calibrated, reported=(100, 100), speed=2, size="full", seed=0, **fields):
    budget = {"teacher": 1, "cheap": 0}.get(method, 0.1)
    regularisation = None if method == "teacher" else 0
    trial = GateTrial(
        method=method, budget=budget, regularisation=regularisation, seed=seed, size=size
    )
    timing = Timing(batch=1, teacher_seconds=speed, gated_seconds=1, share=budget)
    count = len(reported)
    return GateResult(
        trial=trial,
        episodes={"score": reported, "steps": [10] * count, "calls": [10 * budget] * count},
        teacher_cost=1000,
        cheap_cost=50,
        validation_score=float(np.mean(calibrated)) if calibrated else None,
        validation_scores=calibrated,
        timings=() if method == "teacher" else (timing,),
        policy=None if method == "teacher" else trial.key,
        **fields,
    )


LADDER = [
    result("teacher", (90, 110)),
    result("api", (90, 110), speed=3),
    # It keeps 98%, give or take 2.
    result("api", (90, 106), (80, 80), speed=5, size="small"),
    result("cheap", (80, 100), speed=8, size="small"),
    result("random", (10, 30), speed=9, size="repeat"),
]


@pytest.mark.parametrize(
    ("keep", "said"),
    [
        (1, "Recommended: API at a budget of 0.1."),
        # Its reported episodes have no say, and nor have those of the faster one.
        (0.95, "Recommended: API with the small cheap policy at a budget of 0.1"),
        (0.95, "it keeps 80% (80% to 80%), which falls short."),
        (0.97, "Recommended: API at a budget of 0.1."),
        (0.97, "More calibration episodes may favour API with the small cheap policy at"),
        (0.9, "the small cheap policy alone, with no gate and no teacher"),
        (0.2, "Random with repeating"),
    ],
)
def test_the_fastest_that_keeps_the_score_in_calibration_is_recommended(keep, said):
    assert said in recommendation(chosen_rows(LADDER), keep)


@pytest.mark.parametrize("other", [result("api", (94, 94)), result("api", (90, 110), speed=1.02)])
def test_the_teacher_is_recommended_if_nothing_is_both_good_and_faster(other):
    said = recommendation(chosen_rows([LADDER[0], other]), 0.95)
    assert said.startswith("Recommended: the teacher alone.") and "More" not in said


def test_a_run_whose_teacher_played_no_calibration_episodes_recommends_nothing():
    assert recommend(chosen_rows([result("teacher", ()), LADDER[1]]), 0.95) is None


@pytest.mark.parametrize(
    ("teacher", "own", "floor", "kept"),
    [(4, 3, -21, 0.96), (-100, -140, -500, 0.9), (200, 150, 0, 0.75), (0.99, 0.975, 0.97, 0.25)],
)
def test_a_score_counts_from_the_floor(teacher, own, floor, kept):
    taught = result("teacher", (teacher,) * 2, (teacher,) * 2, floor_score=floor)
    rows = chosen_rows([taught, result("api", (own,) * 2, (own,) * 2)])
    assert (rows[1].kept.value, rows[1].validation_kept.value) == pytest.approx((kept, kept))
    assert f"{kept:.0%}" in as_table(rows).rows[1]


def test_a_seed_of_an_earlier_release_leaves_its_row_unjudged():
    old = [result("teacher", ()), result("cheap", ()).model_copy(update={"timings": ()})]
    new = [result("teacher", (9, 9), seed=1), result("cheap", (9, 9), seed=1)]
    assert recommendation(chosen_rows(old + new), 0.95) == ""


def test_the_file_named_is_that_of_the_best_seed_in_calibration():
    teachers = [result("teacher", (100, 100), seed=seed) for seed in range(3)]
    gates = [result("api", (score,) * 2, seed=seed) for seed, score in enumerate((85, 101, 100))]
    assert recommendation(chosen_rows(teachers + gates), 0.9).endswith("api-p0.1-r0.0-s1.")


def test_more_seeds_on_the_same_rows_leave_their_error_as_it_is():
    def low(seeds):
        scores = {"teacher": (1,) * 100, "api": (1, 0) * 50}
        found = [result(name, scores[name], seed=s) for name in scores for s in range(seeds)]
        for each in found:
            each.episodes.update(accuracy=[1, 1], cost=[1, 1])
        return chosen_rows(found)[1].validation_kept.low

    assert (low(1), low(4)) == pytest.approx((0.45, 0.45), abs=0.001)


def test_only_the_calibration_episodes_that_both_played_are_compared():
    _, row = chosen_rows([result("teacher", (90, 110)), result("api", (90, 110, 0, 0))])
    assert row.validation_kept.value == 1


def test_the_lead_over_the_random_gate_is_paired_and_of_the_same_size():
    rows = chosen_rows(
        [
            result("teacher", (9, 9), (200, 200, 200)),
            result("random", (1, 1), (0, 50, 100)),
            result("epi1", (5, 5), (9, 60, 111)),
            result("epi1", (4, 4), (0, 0, 0), size="tiny"),
        ]
    )
    # The differences are 9, 10 and 11, and Student's quantile for three is 4.303.
    lead = rows[2].over_random
    assert (lead.value, lead.low) == pytest.approx((10, 10 - 4.303 / 3**0.5), abs=1e-3)
    assert rows[1].over_random is None and rows[3].over_random is None
    assert (
        "It is ahead of the random gate: the difference in score is 10.0 ± 2.5."
        in headlines(rows)[0]
    )


def test_a_run_tries_every_size_and_reports_score_against_time(run_trials, env, teacher, tmp_path):
    training = {"cheap_width": 64, "demonstration_steps": 1500, "updates": 300, "rounds": 0}
    training |= {"learning_rate": 0.02, "timing_batch": 1}
    values = {"sizes": "all", "methods": "random,epi1", "budgets": 0.3, "training": training}
    results = run_trials(env, teacher, tmp_path, **values)
    summary = summarise_gating(folder := RunFolder(tmp_path))
    rows = {(row.size, row.method): row for row in summary.rows}
    assert len(rows) == len(results) == 1 + 3 * 3 + 2
    # The full network learns every sign by heart, and repeating knows none.
    assert rows["full", "cheap"].validation_kept.low > 0.95 > rows["repeat", "random"].kept.high
    assert rows["repeat", "epi1"].over_random.low > 0
    unaided = rows["repeat", "random"]
    assert unaided.multiplication_saving == pytest.approx(1 / unaided.share)

    alone = load_gated(tmp_path / results["cheap-small-r1e-05-s0"].policy, teacher)
    assert not alone.start(50).act(np.ones((50, 6), np.float32)).taught.any()
    assert load_gated(tmp_path / rows["repeat", "epi1"].results[0].policy, teacher).gate.repeat
    page = folder.read("report.html").decode()
    assert "Score against time" in page and str(summary).endswith(summary.recommendation)
    *_, last = csv.DictReader(folder.read("gating.csv").decode().splitlines())
    assert last["size"] == "repeat"
    assert float(last["over_random_low"]) == rows["repeat", "epi1"].over_random.low
