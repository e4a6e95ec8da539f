"""What makes a training quick changes none of its results, or hardly."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.agents.rollout import play
from cwcf_ray.core.spare_cores import borrowing
from cwcf_ray.data.dataset import Rows
from cwcf_ray.tasks.classification.task import Classification
from cwcf_ray.training.device.networks import Ensemble
from cwcf_ray.training.device.precision import precision_on
from cwcf_ray.training.fast.stopping.points import calibration_rows
from cwcf_ray.training.loop import train
from tests.baselines.test_waterfall import messy_problem
from tests.support import make_training

TRAINING = make_training([0.3, 0.05, 0.01, 0.001], [3], fast={"updates": 150, "width": 16})


@pytest.fixture(scope="module")
def problem():
    return messy_problem(2, classes=3)


@pytest.fixture(scope="module")
def points(problem):
    return train(problem, TRAINING).points


def assert_same(outcomes, expected):
    for name, own in vars(expected).items():
        assert getattr(outcomes, name) == pytest.approx(own, abs=1e-5), name


@pytest.mark.parametrize("with_rule", [False, True])
def test_one_pass_gives_what_each_policy_does_alone(problem, points, with_rule):
    # More rows than are played at once.
    values, costs = np.tile(problem.data.test.values, (15, 1)), set()
    for point in points:
        point = point.with_fitted_rule(problem) if with_rule else point
        assert_same(point.play(values), alone := play(point.agent, values))
        judge = play(point.held_out or point.agent, values)
        assert point.validate(values).probabilities == pytest.approx(judge.probabilities, abs=1e-5)
        costs.add(alone.costs.mean())
    assert len(costs) > 2


def test_rows_are_played_once_for_all_lambdas(problem, points, monkeypatch):
    values = problem.data.test.values.copy()
    points[0].play(values)
    monkeypatch.setattr(FastAgent, "action_values", lambda *_: pytest.fail("It played again."))
    assert points[3].play(values).costs.any()


def test_spare_cores_change_no_policy(problem, points):
    with borrowing(lambda: 2):
        again = train(problem, TRAINING).points
    for one, other in zip(points, again, strict=True):
        assert len({dump_policy(point.agent, Facts(method="fast")) for point in (one, other)}) == 1


def test_a_rare_class_or_weights_keep_more_rows_for_calibration():
    def rows(rare):
        return Rows(np.zeros((1000, 1), np.float32), (np.arange(1000) < rare).astype(int))

    task = Classification((0, 1), 1 - np.eye(2))
    assert [calibration_rows(task, rows(rare)) for rare in (500, 250, 5, 0)] == [
        30_000,
        60_000,
        100_000,
        100_000,
    ]
    assert calibration_rows(task, replace(rows(500), weights=np.ones(1000))) == 100_000


@pytest.mark.parametrize(("price", "expected"), [(1, 30_000), (100, 100_000)])
def test_so_does_a_rare_and_costly_class_among_common_ones(price, expected):
    rows = Rows(np.zeros((1000, 1), np.float32), np.repeat([0, 1, 2], [499, 499, 2]))
    task = Classification((0, 1, 2), (1 - np.eye(3)) * np.array([[1], [1], [price]]) / price)
    assert calibration_rows(task, rows) == expected


def test_bfloat16_rounds_the_products_and_nothing_that_is_kept():
    cpu, inputs = (
        torch.device("cpu"),
        torch.randn(64, 20, generator=torch.Generator().manual_seed(0)),
    )
    exact, rounded = (
        Ensemble([20, 32, 3], 0, cpu, 2, kind) for kind in (torch.float32, torch.bfloat16)
    )
    assert 0 < (rounded(inputs) - exact(inputs)).abs().max() < 0.02
    gradients = torch.autograd.grad(rounded(inputs).sum(), list(rounded.parameters()))
    kept = rounded(inputs), *gradients, *rounded.parameters()
    assert {each.dtype for each in kept} == {torch.float32}


@pytest.mark.parametrize("has_it", [False, True])
def test_bfloat16_is_only_for_a_cpu_that_has_it(monkeypatch, has_it):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_it})
    cpu, gpu = torch.device("cpu"), torch.device("cuda")
    assert (precision_on(cpu, True) == torch.bfloat16) == has_it
    assert precision_on(cpu, False) == precision_on(gpu, True) == torch.float32
