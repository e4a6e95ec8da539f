"""Gating on a GPU. None of these needs Ray."""

import numpy as np
import pytest
import torch

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.loading import load_gated
from cwcf_ray.gating.policy import layouts
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.onnx_teacher import OnnxTeacher
from cwcf_ray.gating.policy.teacher import TorchTeacher
from cwcf_ray.gating.report.rows import chosen_rows
from cwcf_ray.gating.training.demonstrations import DemonstrationPool, Demonstrations
from cwcf_ray.gating.training.episodes import Player
from cwcf_ray.gating.training.fitting import Fitter
from cwcf_ray.gating.training.objectives import api_loss, epi_loss

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def device_of(module):
    (device,) = {tensor.device.type for tensor in module.state_dict().values()}
    return device


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.devices = torch.nn.GRUCell(6, 4), []

    def forward(self, inputs, memory):
        self.devices += [inputs["scaled"].device.type, memory.device.type]
        memory = self.cell(inputs["scaled"], memory)
        return 2 * memory, memory


def recurrent_teacher():
    scale = torch.linspace(1, 2, 6)
    return TorchTeacher(
        Recurrent(), preprocess=lambda rows: {"scaled": rows * scale}, memory=torch.zeros(4)
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_not_replaced_by_the_cpu(env, teacher):
    with pytest.raises(CwcfError, match="GPU was asked for"):
        Player(env, teacher, "cuda")


def test_a_copy_of_the_teacher_moves_and_its_inputs_follow():
    teacher = recurrent_teacher()
    # torch's "meta" device holds no numbers, but refuses to mix with the CPU as a GPU does.
    moved = OnnxTeacher(teacher).on("meta")
    moved.forward(torch.ones(3, 6), torch.zeros(3, 4))
    assert moved.module.devices == ["meta", "meta"] and device_of(teacher.module) == "cpu"


@needs_gpu
def test_a_teacher_answers_on_a_gpu_as_on_the_cpu(env):
    teacher = recurrent_teacher()
    moved = Player(env, OnnxTeacher(teacher), "cuda").teacher
    inputs = [np.random.default_rng(0).normal(size=(5, n)).astype(np.float32) for n in (6, 4)]
    for found, expected in zip(moved.evaluate(*inputs), teacher.evaluate(*inputs), strict=True):
        assert found == pytest.approx(expected, abs=1e-4)
    assert set(moved.module.devices) == {"cuda"} and moved.fingerprint() == teacher.fingerprint()


@needs_gpu
@pytest.mark.parametrize("loss", [epi_loss, lambda *outputs: api_loss(*outputs, budget=0.3)])
def test_a_gpu_fits_images_as_the_cpu_does(loss):
    random = np.random.default_rng(0)
    views = random.integers(256, size=(500, 2, 40, 40), dtype=np.uint8)
    states = DemonstrationPool([Demonstrations(views, views[:, 1, 0, :3] / np.float32(50))])

    def fit(device):
        torch.manual_seed(0)
        network, losses = Network(layouts.lean_images((4, 40, 40), 3)[-1]), []
        network.standardise(views)

        def recorded(*outputs):
            losses.append(loss(*outputs))
            return losses[-1]

        Fitter(states, 1, 64, 1e-3, 1e-5, np.random.default_rng(0), device).fit(
            network, recorded, 60
        )
        assert losses[0].device.type == device and device_of(network) == "cpu"
        return [each.item() for each in losses]

    on_gpu = fit("cuda")
    assert on_gpu == pytest.approx(fit("cpu"), rel=0.05) and np.mean(on_gpu[-10:]) < on_gpu[0]


@needs_gpu
def test_a_run_on_a_gpu_gives_gates_that_a_cpu_plays(run_trials, env, teacher, tmp_path):
    training = {"cheap_width": 4, "demonstration_steps": 1500, "updates": 200, "rounds": 1}
    values = {"methods": "random,api", "budgets": [0.3]}
    values["training"] = training | {"learning_rate": 0.02, "episodes": 40}
    results = run_trials(env, teacher, tmp_path, device="cuda", **values)
    alone, _, random, api = chosen_rows(results.values())
    assert api.score.value > 0.95 * alone.score.value > random.score.high
    assert api.results[0].timings[-1].runtime == "onnxruntime"
    policy = load_gated(tmp_path / api.results[0].policy, teacher)
    assert policy.start(1).act(np.ones((1, 6), np.float32)).taught[0]
