"""What holds for both recipes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.training.checkpoint import dump_learner, start_learner
from cwcf_ray.training.loop import train
from cwcf_ray.training.replay import Replay
from cwcf_ray.training.shard import Shard
from tests.support import cube_problem, make_training
from tests.training.exact import noisy_tests

PROBLEM = cube_problem((300, 60, 60))
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["paper", "fast"])
def training(request):
    small = {"updates": 40, "width": 16}
    return make_training(recipe=request.param, lambdas=(0.01,), paper=small, fast=small)


def weights(points):
    return {name: array.tobytes() for name, array in points[0].agent.arrays().items()}


def some_batches(learner, updates):
    replay = Replay(10_000, learner.sampler, seed=0)
    replay.add(Shard(learner.table, 64, seed=0).play(learner.explorer(), 5000))
    return replay.sample(updates)


def test_one_seed_gives_one_result_whatever_the_test_rows_hold(training):
    first = weights(train(PROBLEM, training).points)
    other_rows = replace(PROBLEM, data=replace(PROBLEM.data, test=PROBLEM.data.train))
    assert weights(train(other_rows, training).points) == first
    assert weights(train(PROBLEM, replace(training, seed=1)).points) != first


def test_a_resumed_learner_goes_on_exactly_as_the_original(training):
    original, plan = start_learner(PROBLEM, training, "cpu")
    batches = some_batches(original, 12)
    original.train(batches)
    original.evaluate()
    resumed, kept = start_learner(PROBLEM, training, "cpu", dump_learner(original, plan))
    assert resumed.train(batches) == original.train(batches)
    assert resumed.evaluate() == original.evaluate()
    assert (resumed.update, kept) == (24, plan)
    assert weights(resumed.finish()) == weights(original.finish())


def test_a_diverged_loss_is_a_clear_failure(training):
    learner = start_learner(PROBLEM, training, "cpu")[0]
    batches = some_batches(learner, 8)
    learner.table.encoded[:] = np.nan
    with pytest.raises(CwcfError, match="diverged by update 8"):
        learner.train(batches)


def test_an_update_stays_on_its_device_and_never_reads_from_it(training, monkeypatch):
    # Meta tensors hold no values, so reading one raises, as does mixing in a host tensor.
    on_host = start_learner(PROBLEM, training, "cpu")[0]
    recipe = training.recipe.name
    monkeypatch.setattr(f"cwcf_ray.training.{recipe}.learner.read_losses", lambda losses, _: losses)
    monkeypatch.setattr(torch, "Generator", lambda *_, make=torch.Generator: make())
    if recipe == "paper":
        rmsprop = training.settings.model_copy(update={"optimiser": "rmsprop"})
        training = replace(training, sections={"paper": rmsprop})
    losses = start_learner(PROBLEM, training, "meta")[0].train(some_batches(on_host, 8))
    assert {loss.device.type for loss in losses.values()} == {"meta"}


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_not_replaced_by_the_cpu(training):
    with pytest.raises(CwcfError, match="GPU was asked for"):
        start_learner(PROBLEM, training, "cuda")[0]


@needs_gpu
def test_a_gpu_learns_as_the_cpu_does(training):
    on_cpu, on_gpu = (train(PROBLEM, training, device).history[-1] for device in ("cpu", "cuda"))
    for name in (name for name in on_cpu if name.startswith("loss/")):
        assert on_gpu[name] == pytest.approx(on_cpu[name], rel=0.3)


def test_the_default_grid_scales_with_what_is_at_stake():
    even = noisy_tests((8, 7), (1, 1))
    assert even.default_lambdas(fine=False) == (0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
    # Never raising the alarm loses 1/200, and the cheaper test costs a tenth of the dearer.
    rare = noisy_tests((8, 7), (199, 1), costs=[10, 1], loss=[[0, 1], [200, 0]])
    grid = rare.default_lambdas(fine=False)
    assert (grid[0], grid[-1]) == (0.03, 1e-5)
