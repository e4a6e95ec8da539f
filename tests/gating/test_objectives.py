import math

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import expit, rel_entr

from cwcf_ray.gating.policy.distributions import (
    ILLEGAL,
    entropy,
    sample,
    torch_entropy,
    typical_gap,
)
from cwcf_ray.gating.training.objectives import api_loss, assign, divergence, epi_loss

F, D = np.array([-1, 0, 0.5, 2]), np.array([0.1, 0.8, 0, 1.5])


@pytest.mark.parametrize(
    ("budget", "beta", "q"),
    [
        (0.3, -2.162540, [0.044679, 0.203828, 0.159421, 0.792072]),
        (0.9, 0, [0.289050, 0.689974, 0.622459, 0.970688]),
    ],
)
def test_the_q_step_gives_the_known_vector(budget, beta, q):
    assert assign(F, D, budget) == (pytest.approx(q, abs=1e-6), pytest.approx(beta, abs=1e-6))


@pytest.mark.parametrize("seed", range(8))
def test_the_q_step_agrees_with_a_general_optimiser(seed):
    random = np.random.default_rng(seed)
    f, d, budget = random.normal(0, 1, 7), random.exponential(0.7, 7), random.uniform(0.1, 0.95)
    found = minimize(
        lambda q: np.sum((1 - q) * d + rel_entr(q, expit(f)) + rel_entr(1 - q, expit(-f))),
        np.full(7, budget / 2),
        method="SLSQP",
        bounds=[(1e-9, 1 - 1e-9)] * 7,
        constraints={"type": "ineq", "fun": lambda q: budget - q.mean()},
        options={"ftol": 1e-14, "maxiter": 500},
    )
    assert assign(f, d, budget)[0] == pytest.approx(found.x, abs=1e-5)


@pytest.mark.parametrize("budget", [0, 1e-6, 0.5, 1])
def test_the_q_step_keeps_its_budget_when_the_gate_is_saturated(budget):
    q, _ = assign(np.array([900, 800, 700, 600], np.float32), D, budget)
    assert q.mean() == pytest.approx(budget, abs=1e-9)


def test_illegal_actions_count_in_neither_policy():
    teacher = torch.tensor([[math.log(0.75), math.log(0.25), ILLEGAL]])
    cheap = torch.tensor([[0.0, 0.0, 50.0]], requires_grad=True)
    entropies, divergences = torch_entropy(teacher), divergence(teacher, cheap)
    expected = -0.75 * math.log(0.75) - 0.25 * math.log(0.25)
    assert entropies.item() == pytest.approx(expected) == entropy(teacher.numpy())[0]
    assert divergences.item() == pytest.approx(math.log(2) - expected, abs=1e-6)
    divergences.sum().backward()
    assert cheap.grad[0].tolist() == pytest.approx([-0.25, 0.25, 0])


def test_epi_regresses_f_on_the_teachers_entropy_not_the_cheap_policys():
    teacher, cheap = torch.zeros(1, 2), torch.tensor([[0.8, 0.2]]).log()
    kl = 0.5 * math.log(0.5 / 0.8) + 0.5 * math.log(0.5 / 0.2)
    expected = (1 - math.log(2)) ** 2 + kl
    assert epi_loss(teacher, cheap, torch.ones(1)).item() == pytest.approx(expected)


def test_api_holds_q_constant_in_its_gradient():
    teacher = torch.tensor([[0.9, 0.1]]).log()
    cheap, f = torch.zeros(1, 2, requires_grad=True), torch.zeros(1, requires_grad=True)
    api_loss(teacher, cheap, f, budget=0.2).backward()
    assert f.grad.item() == pytest.approx(0.5 - 0.2)
    assert cheap.grad[0].tolist() == pytest.approx([0.8 * -0.4, 0.8 * 0.4])


def test_sampling_follows_the_softmax():
    logits = np.tile([math.log(0.7), math.log(0.3), ILLEGAL], (5000, 1))
    shares = np.bincount(sample(logits, np.random.default_rng(0)), minlength=3) / 5000
    assert shares == pytest.approx([0.7, 0.3, 0], abs=0.02) and shares[2] == 0


def test_the_typical_gap_skips_states_without_a_choice():
    values = np.array([[0.1, 0.3, 0], [0.5, ILLEGAL, 0.1], [9, ILLEGAL, ILLEGAL], [1, 1, 0]])
    assert typical_gap(values) == pytest.approx(0.3)
