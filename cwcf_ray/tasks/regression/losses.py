"""How a network learns a belief about a number, and what a change in one is worth."""

import torch
from torch import Tensor

from cwcf_ray.tasks.losses import LEAST_DOUBT, Judged, Losses
from cwcf_ray.tasks.regression.belief import LOG_VARIANCE_RANGE

# What learning the variance counts for, beside learning the mean.
_VARIANCE_WEIGHT = 0.25


class NumberLosses(Losses):
    """The mean is trained by squared error, and information is the fall in that.

    The variance is trained by the normal likelihood of the label, and doesn't move the mean.
    """

    def wanted(self, rows: Tensor, weights: Tensor) -> Tensor:
        truths = torch.cat([self._soft_labels[rows], self._labels[rows, None]], dim=-1)
        return torch.cat([weights[..., None], truths[:, None].expand(*weights.shape, -1)], dim=-1)

    def loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        (mean, log_variance), (weights, soft, label) = outputs.unbind(-1), wanted.unbind(-1)
        variance = log_variance.clamp(*LOG_VARIANCE_RANGE).exp()
        # Otherwise the large errors of nearly empty states would drown all the others.
        emphasis = (variance.detach() + LEAST_DOUBT).rsqrt()
        log_loss = variance.log() + (label - mean.detach()).square() / variance
        losses = emphasis * (mean - soft).square() + _VARIANCE_WEIGHT * log_loss
        return (weights * losses).sum()

    def fit(self, outputs: Tensor, rows: Tensor) -> Tensor:
        return -(outputs[..., :1] - self._soft_labels[rows]).square()

    def judge(self, outputs: Tensor, rows: Tensor) -> Judged:
        mean, log_variance = outputs[..., :1], outputs[..., 1:].clamp(*LOG_VARIANCE_RANGE)
        variance = log_variance.exp()
        share = 1 if self._by_label else self._label_share
        truth = mean[:, 1:].lerp(self._soft_labels[rows], share)
        fall = (truth - mean[:, :-1]).square() - (truth - mean[:, 1:]).square()
        return Judged(
            belief=torch.cat([mean, variance], dim=-1),
            risk=variance,
            entropy=log_variance / 2,
            price_weight=torch.ones_like(variance),
            doubt=variance + LEAST_DOUBT,
            information=fall,
            improvement=fall * self._weights[rows, None],
        )
