"""SOAP (Vyas et al., 2024): Adam, run in the eigenvectors of each matrix's gradient statistics.

torch has no such optimiser. On small dense networks it needs several times fewer updates than Adam.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cwcf_ray.training.device.optimisers import Adam
from cwcf_ray.training.device.precision import cast

_STATISTICS_EVERY = 4
_STATISTICS_DECAY = 0.95
_ROTATE_EVERY = 32
# A longer side is left unrotated, so an update stays linear in the number of features.
_LONGEST_SIDE = 320


class _Side(NamedTuple):
    """The rows or the columns of a matrix, or of a stack of matrices."""

    parameter: int
    is_rows: bool
    basis: Tensor
    statistics: Tensor
    # The basis in the precision of a step's products.
    rounded: Tensor

    def upright(self, matrix: Tensor) -> Tensor:
        """A view in which this side is the rows."""
        return matrix if self.is_rows else matrix.mT

    def times(self, matrix: Tensor, basis: Tensor) -> Tensor:
        product = torch.mm if matrix.ndim == 2 else torch.bmm
        (matrix,) = cast(basis.dtype, matrix)
        return product(basis.mT, matrix) if self.is_rows else product(matrix, basis)


class Soap(Adam):
    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        weight_decay: float,
        rotate: bool,
        precision: torch.dtype = torch.float32,
    ) -> None:
        """Without `rotate`, this is AdamW. `precision` is that of each step's rotations."""
        super().__init__(parameters, (0.95, 0.99), weight_decay, epsilon=1e-9)
        self._gradients: Sequence[Tensor] = ()
        self._sides = []
        for at, parameter in enumerate(self.parameters if rotate else ()):
            is_matrix = parameter.ndim > 1 and parameter.shape[-2] > 1
            for side, length in enumerate(parameter.shape[-2:] if is_matrix else ()):
                if length <= _LONGEST_SIDE:
                    basis = torch.eye(length, device=parameter.device)
                    basis = basis.repeat(*parameter.shape[:-2], 1, 1)
                    self._sides.append(
                        _Side(at, side == 0, basis, 1e-12 * basis, basis.to(precision))
                    )

    def refresh(self, steps_made: int) -> None:
        """Call it after each step. It works only now and then, so it can't be captured with it."""
        if steps_made % _STATISTICS_EVERY == 1:
            for side in self._sides:
                gradient = side.upright(self._gradients[side.parameter])
                add = side.statistics.addmm_ if gradient.ndim == 2 else side.statistics.baddbmm_
                add(gradient, gradient.mT, beta=_STATISTICS_DECAY)
        if steps_made % _ROTATE_EVERY == _STATISTICS_EVERY + 1:
            means, squares = self._parts(self._mean), self._parts(self._square)
            for side in self._sides:
                _turn(side, means[side.parameter], squares[side.parameter])

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "bases": [side.basis for side in self._sides],
            "statistics": [side.statistics for side in self._sides],
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        for side in self._sides:
            side.rounded.copy_(side.basis)

    def _rotated(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        self._gradients, rotated = gradients, list(gradients)
        for side in self._sides:
            rotated[side.parameter] = side.times(rotated[side.parameter], side.rounded)
        return cast(torch.float32, *rotated)

    def _rotated_back(self, moves: list[Tensor]) -> list[Tensor]:
        for side in self._sides:
            moves[side.parameter] = side.times(moves[side.parameter], side.rounded.mT)
        return cast(torch.float32, *moves)


def _turn(side: _Side, mean: Tensor, square: Tensor) -> None:
    """One step of power iteration, with Adam's moments carried into the new basis.

    All changes are in place, since a captured step keeps reading the same memory.
    """
    old = side.basis
    pushed = side.statistics @ old
    order = (old * pushed).sum(dim=-2, keepdim=True).argsort(descending=True)
    largest = pushed.abs().amax(dim=(-2, -1), keepdim=True).clamp(min=1e-30)
    # The small multiple of the old basis keeps directions that no gradient has touched.
    pushed = (pushed / largest).add_(old, alpha=1e-6)
    new = torch.linalg.qr(pushed.gather(-1, order.expand_as(old))).Q
    change = old.mT @ new
    turned = [side.times(mean, change), side.times(square, change.square()), new]
    torch._foreach_copy_([mean, square, old], turned)
    side.rounded.copy_(old)
