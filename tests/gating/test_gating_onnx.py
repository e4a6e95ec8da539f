import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import scipy.special
import torch

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.onnx_model import OnnxModel
from cwcf_ray.gating.loading import load_gated
from cwcf_ray.gating.policy import gated, layouts
from cwcf_ray.gating.policy.distributions import entropy, masked
from cwcf_ray.gating.policy.export import gated_model
from cwcf_ray.gating.policy.gate import Gate
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.onnx_teacher import OnnxTeacher
from cwcf_ray.gating.policy.runtimes import in_runtime
from cwcf_ray.gating.policy.teacher import TorchTeacher
from cwcf_ray.gating.training.job import make_job
from cwcf_ray.gating.training.layout_choice import first_fast_enough
from cwcf_ray.settings.gate import GateTraining

API = "policies/api-p0.3-r1e-05-s0.safetensors"
ROWS = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32)


@pytest.mark.parametrize("method", ["naive", "epi1", "epi2", "api"])
@pytest.mark.parametrize("has_mask", [False, True])
def test_an_exported_rule_is_the_gates_own(method, has_mask):
    torch.manual_seed(0)
    network, random = Network(layouts.dense((6,), 4, 8)), np.random.default_rng(0)
    legal = (random.random((200, 4)) < 0.6) | (np.arange(4) == 0) if has_mask else None
    logits, f = network.infer(10 * ROWS)
    gate = Gate(method=method, budget=0.5, entropy_limit=float(np.quantile(f, 0.7)))
    expected = gate.urgencies(masked(logits, legal), f, 0, entropy)
    gate = gate.model_copy(update={"threshold": float(np.median(expected))})
    inputs = [10 * ROWS, legal] if has_mask else [10 * ROWS]
    found, urgencies, called = OnnxModel(gated_model(network, gate, "abc"))(*inputs)
    assert found == pytest.approx(masked(logits, legal), abs=1e-5)
    assert urgencies == pytest.approx(expected, abs=2e-4)
    assert (called == (urgencies > gate.threshold)).all() and 95 <= called.sum() <= 105


@pytest.mark.parametrize(
    "layout",
    [layouts.lean_images(shape, 3)[-1] for shape in [(4, 30, 30), (20, 30, 6), (20, 20)]]
    + [layouts.dense((3, 5), 4, 7, reads=9)]
    + [
        layouts.shrunk(layouts.lean_images(shape, 3)[-1], size)
        for shape in [(4, 61, 84), (21, 30, 6), (20, 20)]
        for size in ("small", "tiny")
    ]
    + [make((6, 24, 27), 4) for make in (layouts.paper_cheap, layouts.paper_teacher)],
)
def test_an_exported_model_reads_whole_observations(layout):
    network = Network(layout.model_copy(update={"dtype": "uint8"}))
    frames = np.random.default_rng(0).integers(256, size=(3, *layout.observation), dtype=np.uint8)
    network.standardise(network.view(frames))
    logits, *_ = OnnxModel(gated_model(network, Gate(method="api", budget=0), "abc"))(frames)
    expected, _ = network.infer(network.view(frames))
    assert logits == pytest.approx(expected, abs=1e-4)


def test_an_exported_gate_steers_by_the_surplus_that_it_is_given():
    network = Network(layouts.dense((6,), 4, 2))
    f = network.infer(np.zeros((1, 6)))[1].item()
    gate = Gate(method="api", budget=0.3, threshold=f - 1, steering=0.5)
    model, rows = OnnxModel(gated_model(network, gate, "abc")), np.zeros((3, 6), np.float32)
    assert model(rows)[2].all()
    called = model(rows, np.ones((3, 4), bool), np.float32([-1, 1.9, 2.1]))[2]
    assert called.tolist() == [True, True, False]


def test_an_exported_random_gate_draws_afresh_for_each_row_and_call():
    gate = Gate(method="random", budget=0.3, threshold=0.7)
    model = OnnxModel(gated_model(Network(layouts.dense((6,), 4, 2)), gate, "abc"))
    first, second = (model(np.zeros((9000, 6), np.float32))[2] for _ in "12")
    assert first.mean() == pytest.approx(0.3, abs=0.03) and (first != second).any()


def test_the_command_writes_a_valid_model_that_needs_no_teacher(finished, teacher, tmp_path, cwcf):
    out = tmp_path / "new folder" / "gate.onnx"
    assert cwcf("export", finished[0] / API, "--out", out)[0] == 0
    onnx.checker.check_model(out, full_check=True)
    facts = {entry.key: entry.value for entry in onnx.load(out).metadata_props}
    assert (facts["teacher"], facts["budget"]) == (teacher.fingerprint(), "0.3")
    policy = load_gated(finished[0] / API, teacher)
    assert facts["greedy"] == str(policy.gate.greedy)
    step = policy.start(200).act(ROWS)
    logits, urgencies, _ = OnnxModel(out.read_bytes())(ROWS)
    assert urgencies == pytest.approx(step.urgencies, abs=2e-4)
    assert logits[~step.taught] == pytest.approx(step.logits[~step.taught], abs=1e-5)


def test_a_released_policy_exports(tmp_path, cwcf):
    (file,) = (Path(__file__).parents[1] / "released/f3cbdc5/gate/policies").iterdir()
    assert cwcf("export", file, "--out", tmp_path / "gate.onnx")[0] == 0
    onnx.checker.check_model(tmp_path / "gate.onnx", full_check=True)


@pytest.mark.parametrize(
    ("policy", "out", "message"),
    [
        ("", "gate.onnx", "is a run's folder"),
        ("absent", "gate.onnx", "absent"),
        ("manifest.json", "gate.onnx", "is not a cwcf-ray policy file"),
        ("shared/cheap-r1e-05-s0/network.safetensors", "gate.onnx", "without a gate"),
        (API, "gate.safetensors", "ends in .onnx"),
    ],
)
def test_what_cannot_be_exported(finished, tmp_path, cwcf, policy, out, message):
    status, _, said = cwcf("export", finished[0] / policy, "--out", tmp_path / out)
    assert status == 1 and message in said and not list(tmp_path.iterdir())


def test_torchs_deprecated_exporter_is_not_used(env, teacher, monkeypatch):
    monkeypatch.setattr("torch.jit._get_trace_graph", lambda *_, **__: pytest.fail("It was used."))
    job = make_job("test", env, teacher, GateTraining())
    assert job.teacher.runtime == "onnxruntime"
    network = Network(job.layout)
    assert in_runtime(network, "onnxruntime")(ROWS) and gated_model(
        network, Gate(method="api", budget=0), ""
    )


def test_a_loaded_teacher_is_traced_only_if_asked(finished, teacher):
    calls = []
    counted = TorchTeacher(teacher.module, preprocess=lambda rows: calls.append(1) or rows)
    plain, traced = (
        load_gated(finished[0] / API, counted, onnx=asked).start(200, seed=0)
        for asked in (False, True)
    )
    assert traced.act(ROWS).logits == pytest.approx(plain.act(ROWS).logits, abs=1e-4)
    calls.clear()
    assert traced.act(ROWS).taught.any() and not calls
    assert plain.act(ROWS).taught.any() and calls


def test_a_pickled_teacher_is_traced_unless_it_said_not(env, teacher):
    def runtime(stored):
        opened = pickle.loads(pickle.dumps(stored))
        return make_job("test", env, opened, GateTraining()).teacher.runtime

    assert runtime(TorchTeacher(teacher.module, onnx=False)) == "torch"
    # As the first release pickled it.
    del teacher.onnx
    assert runtime(teacher) == "onnxruntime"


def test_a_session_in_play_can_be_pickled(finished, teacher):
    session = load_gated(finished[0] / API, teacher, onnx=True).start(200, seed=0)
    session.act(ROWS)
    copy = pickle.loads(pickle.dumps(session))
    assert (copy.act(ROWS).actions == session.act(ROWS).actions).all()


def test_rows_one_at_a_time_get_the_batchs_answers_and_keep_them():
    teacher = OnnxTeacher(TorchTeacher(Remembering(6, 4), memory=torch.zeros(4)))
    alone = [teacher.evaluate(row[None], row[None, ::-1][:, :4]) for row in ROWS[:5]]
    together = teacher.evaluate(ROWS[:5], ROWS[:5, ::-1][:, :4].copy())
    for found, expected in zip(zip(*alone, strict=True), together, strict=True):
        assert np.concatenate(found) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "layout", [layouts.dense((6,), 4, 8), layouts.paper_teacher((3, 24, 24), 4)]
)
def test_the_networks_of_cwcf_teacher_can_be_traced(layout):
    network = Network(layout)
    teacher = TorchTeacher(
        network.policy, preprocess=lambda rows: network.embed(network.view(rows))
    )
    network.requires_grad_(False)
    rows = np.random.default_rng(0).random((3, *layout.observation), np.float32)
    found, _ = OnnxTeacher(teacher).evaluate(rows, teacher.fresh_memory(3))
    assert found == pytest.approx(network.infer(network.view(rows))[0], abs=1e-5)


class Remembering(torch.nn.GRUCell):
    def forward(self, inputs, memory):
        memory = super().forward(inputs, memory)
        return 2 * memory, memory


def test_a_traced_teacher_keeps_its_memory():
    teacher = TorchTeacher(Remembering(6, 4), memory=torch.zeros(4))
    pairs = (each.evaluate(ROWS, ROWS[:, :4]) for each in (OnnxTeacher(teacher), teacher))
    for found, expected in zip(*pairs, strict=True):
        assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "preprocess",
    [
        lambda rows: rows if rows.sum() < 1e9 else -rows,
        lambda rows: torch.from_numpy(scipy.special.erf(rows.numpy())),
        lambda rows: rows + torch.rand(1),
        lambda rows: torch.special.bessel_j0(rows),
    ],
)
def test_a_teacher_that_a_trace_would_change_stays_in_torch(env, preprocess):
    teacher = TorchTeacher(torch.nn.Linear(6, 4), preprocess=preprocess)
    job = make_job("test", env, teacher, GateTraining())
    assert job.teacher is teacher and "can't run in onnxruntime" in job.tracing_error
    with pytest.raises(CwcfError, match="can't run in onnxruntime"):
        OnnxTeacher(teacher).evaluate(ROWS, teacher.fresh_memory(200))


@pytest.mark.parametrize(("allowed", "runtime"), [(True, "onnxruntime"), (False, "torch")])
def test_the_teacher_and_the_cheap_network_are_timed_in_one_runtime(
    run_trials, env, teacher, tmp_path, monkeypatch, allowed, runtime
):
    used = []

    def noting(network, runtime):
        used.append(runtime)
        return in_runtime(network, runtime)

    monkeypatch.setattr(gated, "in_runtime", noting)
    training = {"demonstration_steps": 200, "updates": 2, "rounds": 0, "episodes": 2}
    teacher = TorchTeacher(teacher.module, onnx=allowed)
    results = run_trials(env, teacher, tmp_path, methods="api", budgets=[0.3], training=training)
    assert {each.runtime for each in results["api-p0.3-r1e-05-s0"].timings} == {runtime}
    # The last sessions are those of the two timings.
    assert used[-2:] == [runtime, runtime]


@pytest.mark.parametrize(
    ("seconds", "teacher_seconds", "chosen"),
    [([90, 40, 20], 600, 0), ([90, 40, 20], 300, 1), ([90, 40, 20], 30, 2), ([11, 10, 9], 9, 0)],
)
def test_the_largest_network_that_is_fast_enough_is_chosen(seconds, teacher_seconds, chosen):
    assert first_fast_enough(seconds, teacher_seconds) == chosen


def test_onnxruntime_is_told_to_report_nothing_before_it_is_imported():
    # A stand-in for the library, which shows what the real one would have found.
    program = """
import os, sys
class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            sys.exit(os.environ.get("ORT_DISABLE_TELEMETRY", "unset"))
sys.meta_path.insert(0, Watcher())
import cwcf_ray.core.onnx_model
"""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    ended = subprocess.run([sys.executable, "-c", program], env=plain, capture_output=True)
    assert ended.stderr.strip() == b"1"
