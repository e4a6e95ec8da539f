"""How a network learns a belief about a row's losses, and what a change in one is worth."""

import torch
from torch import Tensor

from cwcf_ray.tasks.choice.belief import LEAST_RISK, SOFTNESS, LossScale
from cwcf_ray.tasks.losses import Judged, Losses, Supervision

# What learning the least loss counts for, beside learning all the regrets.
_LEAST_LOSS_WEIGHT = 0.05


class RegretLosses(Losses):
    """Trained by squared error. Information is the fall in a soft choice's regret.

    So a feature that only tells how bad a hopeless answer is has none. Regrets are in gaps here.
    """

    def __init__(self, supervision: Supervision, scale: LossScale) -> None:
        super().__init__(supervision)
        floats, answers = self._weights.new_tensor, len(scale.means) - 1
        self._means = floats([mean / scale.gap for mean in scale.means[:-1]])
        self._deviations = floats([deviation / scale.gap for deviation in scale.deviations[:-1]])
        self._least, self._gap = floats((scale.least_regrets / scale.gap).tolist()), scale.gap
        self._shares = floats([*[1 / answers] * answers, _LEAST_LOSS_WEIGHT])

    def wanted(self, rows: Tensor, weights: Tensor) -> Tensor:
        truths = self._soft_labels[rows][:, None].expand(*weights.shape, -1)
        return torch.cat([weights[..., None], truths], dim=-1)

    def loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return (wanted[..., 0] * ((outputs - wanted[..., 1:]).square() @ self._shares)).sum()

    def fit(self, outputs: Tensor, rows: Tensor) -> Tensor:
        return -_soft_regret(self._regrets(outputs), self._regrets(self._soft_labels[rows]))

    def judge(self, outputs: Tensor, rows: Tensor) -> Judged:
        regrets, soft = self._regrets(outputs), self._regrets(self._soft_labels[rows])
        least, answer = regrets.min(dim=-1, keepdim=True)
        risk, entropy = least.clamp(min=0) + LEAST_RISK, _soft_choice(regrets)[1]
        before, after = regrets[:, :-1], regrets[:, 1:]
        truth = after.lerp(soft, self._label_share)
        fall = truth.gather(-1, answer[:, :-1]) - truth.gather(-1, answer[:, 1:])
        truth = soft if self._by_label else truth
        return Judged(
            belief=outputs,
            risk=risk,
            entropy=entropy,
            price_weight=torch.full_like(risk, 1 / self._gap),
            doubt=risk + SOFTNESS * entropy,
            information=_soft_regret(before, truth) - _soft_regret(after, truth),
            improvement=fall * self._weights[rows, None],
        )

    def _regrets(self, outputs: Tensor) -> Tensor:
        return torch.maximum(self._means + self._deviations * outputs[..., :-1], self._least)


def _soft_choice(regrets: Tensor) -> tuple[Tensor, Tensor]:
    """Each answer's chance, and their entropy."""
    logs = (-regrets / SOFTNESS).log_softmax(dim=-1)
    chances = logs.exp()
    return chances, -(chances * logs).sum(dim=-1, keepdim=True)


def _soft_regret(believed: Tensor, truth: Tensor) -> Tensor:
    """A proper score: with the entropy's part, it is least where the belief is true."""
    chances, entropy = _soft_choice(believed)
    return (chances * truth).sum(dim=-1, keepdim=True) - SOFTNESS * entropy
