"""SOAP (Vyas et al., 2024): Adam, run in the eigenvectors of each matrix's gradient statistics.

torch has no such optimiser. On small dense networks it needs several times fewer updates than Adam.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_BETAS = (0.9, 0.99)
_STATISTICS_EVERY = 4
_STATISTICS_DECAY = 0.95
_ROTATE_EVERY = 32
# A longer side is left unrotated, so an update stays linear in the number of features.
_LONGEST_SIDE = 320


class Soap(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay, "steps": 0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        group["steps"] += 1
        steps, rate = group["steps"], group["lr"]
        corrected = rate * math.sqrt(1 - _BETAS[1] ** steps) / (1 - _BETAS[0] ** steps)
        for parameter in group["params"]:
            state, gradient = self.state[parameter], parameter.grad
            if not state:
                state.update(_start(parameter))
            if steps % _STATISTICS_EVERY == 1:
                _gather_statistics(state, gradient)
            rotated = _rotate(state, gradient)
            state["mean"].lerp_(rotated, 1 - _BETAS[0])
            state["square"].mul_(_BETAS[1]).addcmul_(rotated, rotated, value=1 - _BETAS[1])
            direction = _rotate_back(state, state["mean"] / state["square"].sqrt().add_(1e-9))
            parameter.mul_(1 - rate * group["weight_decay"]).sub_(direction, alpha=corrected)
            if steps % _ROTATE_EVERY == _STATISTICS_EVERY + 1:
                _refresh_bases(state)


def _start(parameter: Tensor) -> dict[str, Tensor]:
    state = {"mean": torch.zeros_like(parameter), "square": torch.zeros_like(parameter)}
    for side, length in enumerate(parameter.shape if parameter.ndim == 2 else ()):
        if length <= _LONGEST_SIDE:
            state[f"basis_{side}"] = torch.eye(length, device=parameter.device)
            state[f"statistics_{side}"] = 1e-12 * torch.eye(length, device=parameter.device)
    return state


def _gather_statistics(state: dict[str, Any], gradient: Tensor) -> None:
    if "basis_0" in state:
        state["statistics_0"].addmm_(gradient, gradient.T, beta=_STATISTICS_DECAY)
    if "basis_1" in state:
        state["statistics_1"].addmm_(gradient.T, gradient, beta=_STATISTICS_DECAY)


def _rotate(state: dict[str, Any], matrix: Tensor) -> Tensor:
    if "basis_0" in state:
        matrix = state["basis_0"].T @ matrix
    return matrix @ state["basis_1"] if "basis_1" in state else matrix


def _rotate_back(state: dict[str, Any], matrix: Tensor) -> Tensor:
    if "basis_0" in state:
        matrix = state["basis_0"] @ matrix
    return matrix @ state["basis_1"].T if "basis_1" in state else matrix


def _refresh_bases(state: dict[str, Any]) -> None:
    """One step of power iteration, with Adam's moments carried into the new bases."""
    for side in (0, 1):
        if f"basis_{side}" not in state:
            continue
        old = state[f"basis_{side}"]
        pushed = state[f"statistics_{side}"] @ old
        order = (old * pushed).sum(dim=0).argsort(descending=True)
        # The small multiple of the old basis keeps directions that no gradient has touched.
        pushed = pushed / pushed.abs().max().clamp(min=1e-30) + 1e-6 * old
        new = state[f"basis_{side}"] = torch.linalg.qr(pushed[:, order]).Q
        change = new.T @ old
        for name, by in (("mean", change), ("square", change.square())):
            state[name] = by @ state[name] if side == 0 else state[name] @ by.T
