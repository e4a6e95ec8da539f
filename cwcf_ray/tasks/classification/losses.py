"""How a network learns a belief about a class, and what a change in one is worth."""

from torch import Tensor

from cwcf_ray.core.arrays import Floats
from cwcf_ray.tasks.losses import LEAST_DOUBT, Judged, Losses, Supervision


class ClassLosses(Losses):
    """Trained by cross-entropy. Information is the rise in the true class's log-probability."""

    def __init__(self, supervision: Supervision, inverse_weights: Floats, loss: Floats) -> None:
        super().__init__(supervision)
        self._inverse_weights = self._weights.new_tensor(inverse_weights)[:, None]
        self._loss = self._weights.new_tensor(loss)

    def wanted(self, rows: Tensor, weights: Tensor) -> Tensor:
        """What each log-probability adds to the loss."""
        return -weights[:, :, None] * self._soft_labels[rows].mT[:, None]

    def loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return (wanted * outputs.mT.log_softmax(dim=1)).sum()

    def fit(self, outputs: Tensor, rows: Tensor) -> Tensor:
        return outputs.log_softmax(dim=-1).gather(-1, self._labels[rows, None])

    def judge(self, outputs: Tensor, rows: Tensor) -> Judged:
        log_belief = outputs.log_softmax(dim=-1)
        belief = log_belief.exp()
        risks, entropy = belief @ self._loss, -(belief * log_belief).sum(dim=-1, keepdim=True)
        return Judged(
            belief=belief,
            risk=risks.amin(dim=-1, keepdim=True),
            entropy=entropy,
            price_weight=belief @ self._inverse_weights,
            doubt=entropy + LEAST_DOUBT,
            information=self._information(belief, log_belief, rows),
            improvement=self._improvement(risks, rows),
        )

    def _information(self, belief: Tensor, log_belief: Tensor, rows: Tensor) -> Tensor:
        """By the belief or the label."""
        rises = log_belief.diff(dim=1)
        if self._by_label:
            # Of hundreds of features, some sway the belief for no good reason. Labels tell which.
            return rises.gather(-1, self._labels[rows, None])
        truth = belief[:, 1:]
        if self._label_share:
            truth = truth.lerp(self._soft_labels[rows], self._label_share)
        return (truth * rises).sum(dim=-1, keepdim=True)

    def _improvement(self, risks: Tensor, rows: Tensor) -> Tensor:
        """Each step's fall in loss. It is exactly zero unless the step changes the prediction."""
        losses, prediction = risks[:, 1:], risks.min(dim=-1, keepdim=True).indices
        if self._label_share:
            losses = losses.lerp(self._soft_labels[rows] @ self._loss, self._label_share)
        fall = losses.gather(-1, prediction[:, :-1]) - losses.gather(-1, prediction[:, 1:])
        return fall * self._weights[rows, None]
