"""SOAP (Vyas et al., 2024): Adam, run in the eigenvectors of each matrix's gradient statistics.

torch has no such optimiser. On small dense networks it needs several times fewer updates than Adam.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_BETAS = (0.95, 0.99)
_STATISTICS_EVERY = 4
_STATISTICS_DECAY = 0.95
_ROTATE_EVERY = 32
# A longer side is left unrotated, so an update stays linear in the number of features.
_LONGEST_SIDE = 320


class Soap:
    def __init__(
        self, parameters: Iterable[nn.Parameter], weight_decay: float, rotate: bool
    ) -> None:
        """Without `rotate`, this is AdamW."""
        self._parameters = list(parameters)
        self._weight_decay = weight_decay
        self._states = [_start(parameter, rotate) for parameter in self._parameters]
        self._steps = 0

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "states": self._states}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        device = self._parameters[0].device
        self._steps = saved["steps"]
        self._states = [{k: v.to(device) for k, v in state.items()} for state in saved["states"]]

    def step(self, loss: Tensor, rate: float) -> None:
        gradients = torch.autograd.grad(loss, self._parameters)
        self._steps = steps = self._steps + 1
        corrected = rate * math.sqrt(1 - _BETAS[1] ** steps) / (1 - _BETAS[0] ** steps)
        for parameter, gradient, state in zip(
            self._parameters, gradients, self._states, strict=True
        ):
            if steps % _STATISTICS_EVERY == 1:
                _gather_statistics(state, gradient)
            rotated = _rotate(state, gradient)
            state["mean"].lerp_(rotated, 1 - _BETAS[0])
            state["square"].mul_(_BETAS[1]).addcmul_(rotated, rotated, value=1 - _BETAS[1])
            direction = _rotate_back(state, state["mean"] / state["square"].sqrt().add_(1e-9))
            parameter.data.mul_(1 - rate * self._weight_decay).sub_(direction, alpha=corrected)
            if steps % _ROTATE_EVERY == _STATISTICS_EVERY + 1:
                _refresh_bases(state)


def _start(parameter: Tensor, rotate: bool) -> dict[str, Tensor]:
    """A parameter is a matrix, a bias, or a stack of either. Only matrices are rotated."""
    state = {"mean": torch.zeros_like(parameter), "square": torch.zeros_like(parameter)}
    is_matrix = parameter.ndim > 1 and parameter.shape[-2] > 1
    for side, length in enumerate(parameter.shape[-2:] if rotate and is_matrix else ()):
        if length <= _LONGEST_SIDE:
            basis = torch.eye(length, device=parameter.device).repeat(*parameter.shape[:-2], 1, 1)
            state[f"basis_{side}"], state[f"statistics_{side}"] = basis, 1e-12 * basis
    return state


def _gather_statistics(state: dict[str, Any], gradient: Tensor) -> None:
    if "basis_0" in state:
        state["statistics_0"].mul_(_STATISTICS_DECAY).add_(gradient @ gradient.mT)
    if "basis_1" in state:
        state["statistics_1"].mul_(_STATISTICS_DECAY).add_(gradient.mT @ gradient)


def _rotate(state: dict[str, Any], matrix: Tensor) -> Tensor:
    if "basis_0" in state:
        matrix = state["basis_0"].mT @ matrix
    return matrix @ state["basis_1"] if "basis_1" in state else matrix


def _rotate_back(state: dict[str, Any], matrix: Tensor) -> Tensor:
    if "basis_0" in state:
        matrix = state["basis_0"] @ matrix
    return matrix @ state["basis_1"].mT if "basis_1" in state else matrix


def _refresh_bases(state: dict[str, Any]) -> None:
    """One step of power iteration, with Adam's moments carried into the new bases."""
    for side in (0, 1):
        if f"basis_{side}" not in state:
            continue
        old = state[f"basis_{side}"]
        pushed = state[f"statistics_{side}"] @ old
        order = (old * pushed).sum(dim=-2, keepdim=True).argsort(descending=True)
        largest = pushed.abs().amax(dim=(-2, -1), keepdim=True).clamp(min=1e-30)
        # The small multiple of the old basis keeps directions that no gradient has touched.
        pushed = pushed / largest + 1e-6 * old
        new = torch.linalg.qr(pushed.gather(-1, order.expand_as(old))).Q
        state[f"basis_{side}"], change = new.contiguous(), new.mT @ old
        for name, by in (("mean", change), ("square", change.square())):
            state[name] = by @ state[name] if side == 0 else state[name] @ by.mT
