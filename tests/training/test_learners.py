"""What holds for both recipes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch._dynamo
from torch.utils._python_dispatch import TorchDispatchMode

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.training.checkpoint import dump_learner, start_learner
from cwcf_ray.training.device.capture import tf32_products
from cwcf_ray.training.loop import train
from tests.support import cube_problem, make_training, played_mirror
from tests.training.exact import noisy_tests

PROBLEM = cube_problem((300, 60, 60))
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", "plain", "fast"])
def training(request):
    small = {"updates": 40, "width": 16}
    if request.param == "fast":
        return make_training([0.01], fast=small)
    return make_training([0.01], recipe="paper", paper=small | {"preset": request.param})


def weights(points):
    return {name: array.tobytes() for name, array in points[0].agent.arrays().items()}


def test_one_seed_gives_one_result_whatever_the_test_rows_hold(training):
    first = weights(train(PROBLEM, training).points)
    other_rows = replace(PROBLEM, data=replace(PROBLEM.data, test=PROBLEM.data.train))
    assert weights(train(other_rows, training).points) == first
    assert weights(train(PROBLEM, replace(training, seed=1)).points) != first


def test_a_resumed_learner_goes_on_exactly_as_the_original(training):
    original, plan = start_learner(PROBLEM, training, "cpu")
    replay = played_mirror(original)
    original.train(replay, 30)
    original.evaluate()
    resumed, kept = start_learner(PROBLEM, training, "cpu", dump_learner(original, plan))
    assert resumed.train(replay, 10) == original.train(replay, 10)
    assert resumed.evaluate() == original.evaluate()
    assert (resumed.update, kept) == (40, plan)
    assert weights(resumed.finish()) == weights(original.finish())


def test_a_diverged_loss_is_a_clear_failure(training):
    learner = start_learner(PROBLEM, training, "cpu")[0]
    replay = played_mirror(learner)
    learner.table.encoded[:] = np.nan
    with pytest.raises(CwcfError, match="diverged by update 8"):
        learner.train(replay, 8)


def test_an_update_stays_on_its_device_and_never_reads_from_it(training, monkeypatch):
    # Meta tensors hold no values, so reading one raises, as does mixing in a host tensor.
    replay = played_mirror(start_learner(PROBLEM, training, "cpu")[0], "meta")
    monkeypatch.setattr(torch, "Generator", lambda *_, make=torch.Generator: make())
    learner = start_learner(PROBLEM, training, "meta")[0]
    monkeypatch.setattr(learner, "_read_losses", lambda _: {})
    learner.train(replay, 8)
    assert learner.update == 8 and learner.losses.is_meta


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("paper", {"preset": "plain", "optimiser": "rmsprop"}),
        ("paper", {"preset": "plain", "optimiser": "adam"}),
        ("paper", {"preset": "cpu"}),
        ("fast", {"all_targets": True, "refit": 0.5}),
    ],
)
def test_an_update_is_one_graph_that_serves_all_of_training(recipe, settings):
    settings = {recipe: {"updates": 12, "width": 16, "layers": 1} | settings}
    training = make_training(recipe=recipe, lambdas=(0.01,), **settings)
    eager, compiled = (start_learner(PROBLEM, training, "cpu")[0] for _ in range(2))
    replay = played_mirror(eager)
    compiled._step = torch.compile(
        compiled.step, fullgraph=True, backend="aot_eager", dynamic=False
    )
    torch.compiler.reset()
    with torch._dynamo.config.patch(trace_autograd_ops=True, error_on_recompile=True):
        for _ in range(3):
            assert compiled.train(replay, 4) == pytest.approx(eager.train(replay, 4), rel=1e-2)


def test_a_fast_update_takes_under_171_operator_calls():
    calls = []

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            calls.append(operator)
            return operator(*arguments, **(options or {}))

    # As on a GPU, where each call is a launch and nothing is cast.
    learner = start_learner(PROBLEM, make_training([0.01], fast={"bfloat16": False}), "cpu")[0]
    replay = played_mirror(learner)
    with Counting():
        for _ in range(2):
            learner.train(replay, learner.schedule.updates_per_iteration)
    assert learner.update == 32
    assert sum(not operator.is_view for operator in calls) / 32 < 171


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_not_replaced_by_the_cpu(training):
    with pytest.raises(CwcfError, match="GPU was asked for"):
        start_learner(PROBLEM, training, "cuda")[0]


@needs_gpu
def test_a_gpu_learns_as_the_cpu_does(training):
    on_cpu, on_gpu = (train(PROBLEM, training, device).history[-1] for device in ("cpu", "cuda"))
    for name in (name for name in on_cpu if name.startswith("loss/")):
        assert on_gpu[name] == pytest.approx(on_cpu[name], rel=0.3)


@needs_gpu
@pytest.mark.parametrize("speed_up", ["tf32", "cuda_graph"])
def test_a_gpus_speed_ups_change_no_loss(training, speed_up):
    settings = training.settings.model_copy(update={speed_up: True})
    faster = replace(training, sections={training.recipe.name: settings})
    plain, found = (train(PROBLEM, each, "cuda").history[-1] for each in (training, faster))
    for name in (name for name in plain if name.startswith("loss/")):
        assert found[name] == pytest.approx(plain[name], rel=0.1)


def test_torchs_own_choice_of_precision_is_left_as_it_was(training):
    before = torch.backends.cuda.matmul.fp32_precision
    with tf32_products(True):
        train(PROBLEM, training)
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    assert torch.backends.cuda.matmul.fp32_precision == before != "tf32"


def test_the_default_grid_scales_with_what_is_at_stake():
    even = noisy_tests((8, 7), (1, 1))
    assert even.default_lambdas(fine=False) == (0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
    # Never raising the alarm loses 1/200, and the cheaper test costs a tenth of the dearer.
    rare = noisy_tests((8, 7), (199, 1), costs=[10, 1], loss=[[0, 1], [200, 0]])
    grid = rare.default_lambdas(fine=False)
    assert (grid[0], grid[-1]) == (0.03, 1e-5)
