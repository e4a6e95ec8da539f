import csv
import json
import shutil
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from markupsafe import escape

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.environments.gym_env import GymEnvironment
from cwcf_ray.gating.loading import load_gated
from cwcf_ray.gating.policy import layouts
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.teacher import TorchTeacher
from cwcf_ray.gating.report.headline import headlines
from cwcf_ray.gating.report.rows import chosen_rows, row_of
from cwcf_ray.gating.report.summary import summarise_gating
from cwcf_ray.gating.training.demonstrations import parse_demonstrations
from cwcf_ray.gating.training.episodes import Player, Request, totals_of
from cwcf_ray.gating.training.results import GateResult, GateTrial
from cwcf_ray.gating.training.timing import Timing
from cwcf_ray.gating.training.trials import saved_layout
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import Manifest

API = "policies/api-p0.3-r1e-05-s0.safetensors"
TINY = {"demonstration_steps": 200, "updates": 2, "rounds": 0, "episodes": 2, "timing_batch": 1}


def test_learned_gates_keep_the_teachers_score_within_their_budget(finished):
    rows = {row.method: row for row in chosen_rows(finished[1].values())}
    for method in ("random", "naive", "epi1", "epi2", "api"):
        assert rows[method].share == pytest.approx(0.3, abs=0.04)
    for method in ("epi1", "api"):
        assert rows[method].score.value > 0.95 * rows["teacher"].score.value
    assert rows["epi2"].score.low > rows["random"].score.high


def test_the_baselines_and_epi_share_one_cheap_network(finished, teacher):
    def weights(method):
        policy = load_gated(finished[0] / API.replace("api", method), teacher)
        return policy.network.policy[0].weight.tolist()

    assert weights("random") == weights("naive") == weights("epi1") != weights("api")


def test_a_loaded_policy_plays_the_episodes_that_were_reported(finished, env, teacher):
    path, results = finished
    policy = load_gated(path / API, teacher)
    request = Request("test", 0, range(10), policy.network, policy.gate)
    totals = totals_of(Player(env, teacher).play([request]))
    for name in ("score", "calls"):
        assert totals[name].tolist() == results["api-p0.3-r1e-05-s0"].episodes[name][:10]
    assert load_gated(path / API, teacher, cap=True).gate.cap and not policy.gate.cap


def test_another_teacher_is_refused(finished, teacher):
    teacher.module[0].bias.data[0] += 1e-3
    with pytest.raises(CwcfError, match="was trained beside the teacher"):
        load_gated(finished[0] / API, teacher)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-9], "damaged"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b'budget\\": 0.3', b'budget\\": 0.9'), "checksum"),
        (lambda content: content.replace(b'version\\": 3', b'version\\": 4'), "newer"),
        (lambda content: b"", "not a gated policy"),
    ],
)
def test_a_spoilt_file_is_refused(finished, teacher, tmp_path, spoil, message):
    (tmp_path / "gate").write_bytes(spoil((finished[0] / API).read_bytes()))
    with pytest.raises(CwcfError, match=message):
        load_gated(tmp_path / "gate", teacher)


def test_dagger_labels_the_gated_policys_states_with_the_teacher(finished, teacher):
    path, results = finished
    (name,) = results["cheap-r1e-05-s0"].demonstrations
    states = parse_demonstrations((path / name).read_bytes(), name)
    expected, _ = teacher.evaluate(states.views, teacher.fresh_memory(len(states)))
    assert len(states) >= 500 and states.outputs == pytest.approx(expected)


def test_a_weak_policy_plays_only_the_baselines(run_trials, env, teacher, tmp_path):
    weak = Network(layouts.dense((6,), 4, 1))
    values = {"methods": "naive,epi1", "budgets": [0], "training": {**TINY, "cheap_width": 2}}
    results = run_trials(env, teacher, tmp_path, weak, **values)
    assert results["naive-p0.0-r1e-05-s0"].cheap_cost == 6 + 1 + 5
    assert results["epi1-p0.0-r1e-05-s0"].cheap_cost == 12 + 4 + 10


class Levers(gymnasium.Env):
    """Nothing can be seen. What pays is either the first lever, or a change of lever."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, pays):
        self.pays = pays

    def reset(self, *, seed=None, options=None):
        self.last = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward, self.last = action != (self.last if self.pays == "change" else 1), action
        return np.zeros(1, np.float32), float(reward), False, False, {}


@pytest.mark.parametrize(
    ("pays", "prefer_greedy", "greedy", "score"),
    [("first", True, True, 20), ("change", True, False, 8.4), ("first", False, False, 14)],
)
def test_the_cheap_policy_samples_only_where_that_pays_or_is_asked_for(
    run_trials, tmp_path, pays, prefer_greedy, greedy, score
):
    module = torch.nn.Linear(1, 2)
    module.bias.data = torch.tensor([0.7, 0.3]).log()
    teacher, env = TorchTeacher(module), GymEnvironment("levers", partial(Levers, pays), 20)
    training = TINY | {"updates": 150, "learning_rate": 0.05, "episodes": 20}
    values = {"methods": "random,api", "budgets": [0.3]}
    results = run_trials(
        env,
        teacher,
        tmp_path,
        training=training | {"prefer_greedy": prefer_greedy},
        **values,
    )
    assert np.mean(results["cheap-r1e-05-s0"].episodes["score"]) == pytest.approx(score, abs=1.5)
    for method in ("random", "api"):
        assert load_gated(tmp_path / API.replace("api", method), teacher).gate.greedy == greedy


def test_a_diverged_network_is_a_clear_failure(run_trials, env, teacher, tmp_path):
    torch.manual_seed(0)
    with pytest.raises(CwcfError, match="diverged"):
        run_trials(env, teacher, tmp_path, training={**TINY, "updates": 9, "learning_rate": 1e30})
    assert RunFolder(tmp_path).list("trials") == ["teacher-s0.json"]


def result(regularisation, seed, scores, validation_score):
    return GateResult(
        trial=GateTrial(method="api", budget=0.2, regularisation=regularisation, seed=seed),
        episodes={"score": scores, "steps": [10, 90], "calls": [10, 10]},
        teacher_cost=1000,
        cheap_cost=50,
        validation_score=validation_score,
    )


def test_the_share_counts_steps_and_the_saving_counts_both_networks():
    row = row_of([result(0, 0, [1, 3], 0)])
    assert (row.share, row.multiplication_saving) == pytest.approx((0.2, 4))
    assert (row.score.value, row.score.high) == pytest.approx((2, 2 + 12.706), abs=1e-3)


def test_calibration_episodes_choose_the_regularisation_and_seeds_are_pooled():
    better_in_calibration = [result(0.1, 0, [1, 3], -1), result(0.1, 1, [5, 7], -2)]
    (row,) = chosen_rows([result(0, 0, [90, 99], -3), *better_in_calibration])
    assert (row.regularisation, row.episodes, row.score.value) == (0.1, 4, 4)


def test_the_report_of_an_unfinished_run(finished, tmp_path):
    folder = RunFolder(shutil.copytree(finished[0], tmp_path / "run"))
    folder.remove("trials/naive-p0.3-r1e-05-s0.json")
    manifest = Manifest.load(folder)
    manifest.kept["name"] = "<script>alert(1)</script>"
    manifest.save(folder)
    summary = summarise_gating(folder)
    assert "warning: 1 of 7 trials have not finished." in str(summary)
    page = folder.read("report.html").decode()
    assert all(escape(line) in page and line in str(summary) for line in summary.headlines)
    assert "<script>" not in page and "&lt;script&gt;" in page and page.count("<img") == 4
    *_, api = csv.DictReader(folder.read("gating.csv").decode().splitlines())
    stored = json.loads(folder.read("trials/api-p0.3-r1e-05-s0.json"))
    assert float(api["score"]) == pytest.approx(np.mean(stored["episodes"]["score"]))
    assert api["policy"] == API and api["timing_batch"] == "8"


@pytest.mark.parametrize(
    ("gated_seconds", "verdict"),
    [
        (1.0, "It saves time: a step at batch 1, with both in torch, is 2.00 times as fast"),
        (1.98, "It saves no time: a step at batch 1, with both in torch, takes 0.99 times as long"),
        (3.0, "It saves no time: a step at batch 1, with both in torch, takes 1.50 times as long"),
    ],
)
def test_the_headline_is_of_calibrations_choice_at_batch_one(gated_seconds, verdict):
    def timed(method, scores, validation_score):
        timings = tuple(
            Timing(batch=n, teacher_seconds=2, gated_seconds=gated, share=0.2, runtime="torch")
            for n, gated in ((64, 0.5), (1, gated_seconds))
        )
        trial = GateTrial(method=method, budget=0.2, regularisation=0, seed=0)
        made = result(0, 0, scores, validation_score)
        return made.model_copy(update={"trial": trial, "timings": timings})

    results = [timed("teacher", [9, 9], None), timed("epi1", [2, 2], 5), timed("api", [8, 8], 4)]
    (line,) = headlines(chosen_rows(results))
    assert "chose EPI-1. Its score is 2.00 ± 0.00, and the teacher's 9.00" in line
    assert verdict in line


def test_a_run_keeps_the_shape_of_its_first_network(finished, folder):
    assert saved_layout(RunFolder(finished[0])).shared == (4, 4) and saved_layout(folder) is None
