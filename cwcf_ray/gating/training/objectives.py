"""The losses of EPI and API (Zhu et al., 2017), with equations numbered as there."""

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import expit, logit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cwcf_ray.core.arrays import Floats
from cwcf_ray.gating.policy.distributions import ILLEGAL, torch_entropy


def divergence(teacher_logits: Tensor, cheap_logits: Tensor) -> Tensor:
    """Each state's KL(π0 ‖ π1), over the actions that are legal for the teacher."""
    illegal = teacher_logits < ILLEGAL / 2
    teacher = teacher_logits.log_softmax(dim=1)
    cheap = cheap_logits.masked_fill(illegal, ILLEGAL).log_softmax(dim=1)
    return (teacher.exp() * (teacher - cheap)).sum(dim=1)


def epi_loss(teacher_logits: Tensor, cheap_logits: Tensor, f: Tensor) -> Tensor:
    """Equations 2 and 3: f predicts the teacher's entropy, and π1 imitates the teacher."""
    errors = f - torch_entropy(teacher_logits)
    return (errors.square() + divergence(teacher_logits, cheap_logits)).mean()


def assign(f: Floats, divergences: Floats, budget: float) -> tuple[Floats, float]:
    """Equation 4 solved for q, each state's soft assignment to the teacher; and β."""
    pull = f.astype(np.float64) + divergences
    if budget == 0:
        return np.zeros_like(pull), -np.inf
    if expit(pull).mean() <= budget:
        return expit(pull), 0.0
    # Here even the largest q is under the budget.
    low = logit(budget) - pull.max() - 1
    beta = brentq(lambda beta: expit(pull + beta).mean() - budget, low, 0.0)
    return expit(pull + beta), float(beta)


def api_loss(teacher_logits: Tensor, cheap_logits: Tensor, f: Tensor, budget: float) -> Tensor:
    """One alternation: solve for q, then equation 5 with q held constant."""
    divergences = divergence(teacher_logits, cheap_logits)
    assigned, _ = assign(f.numpy(force=True), divergences.numpy(force=True), budget)
    q = torch.from_numpy(assigned).to(f)
    return ((1 - q) * divergences).mean() + binary_cross_entropy_with_logits(f, q)
