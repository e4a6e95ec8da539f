"""What to buy next, and is it worth going on? One small network answers both, by Double DQN.

Rewards come from the classifier's belief after a purchase, not from the row's label. That belief is
the label's expectation, so the rewards keep their mean and lose most of their noise.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from cwcf_ray.agents.fast_agent import GAIN_SCALE, LEAST_PRICE, PURCHASE_OFFSET, RISK_FLOOR, stakes
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.training.device_table import DeviceTable, Steps
from cwcf_ray.training.double_dqn import best_legal, going_on_target, purchase_target
from cwcf_ray.training.fast.classifier import Classifier
from cwcf_ray.training.fast.plan import FastPlan
from cwcf_ray.training.fast.soap import Soap
from cwcf_ray.training.networks import Perceptron

_ENTROPY_FLOOR = 0.02
_WEIGHT_DECAY = 0.05
_ALL_TARGETS_WEIGHT = 30


class _View(NamedTuple):
    """Windows of states as the planner sees them: steps x windows x anything."""

    inputs: Tensor
    legal: Tensor
    prices: Tensor
    log_belief: Tensor
    risks: Tensor
    value_scale: Tensor
    gain_scale: Tensor
    # How the true class's log-probability changes with each feature's mask.
    slopes: Tensor


class Planner:
    def __init__(
        self, plan: FastPlan, table: DeviceTable, spec: ProblemSpec, heads: Floats, seed: int
    ) -> None:
        self._plan, self._table = plan, table
        self._heads = table.floats(heads)
        self._inverse_stakes = table.floats(1 / stakes(spec.loss))[:, None]
        self._loss = table.floats(spec.loss) * self._inverse_stakes
        self._seen = table.encoded.shape[1] + table.features
        inputs = self._seen + table.features + 1 + len(spec.loss) + 2
        sizes = [inputs, plan.planner_width, plan.planner_width, table.features + len(heads)]
        self.online = Perceptron(sizes, seed + 1, table.device, last_scale=0.1)
        self.average = self.online.frozen_copy()
        self.optimiser = Soap(self.online.parameters(), _WEIGHT_DECAY, plan.optimiser == "soap")

    def learn(self, steps: Steps, classifier: Classifier, update: int) -> tuple[Tensor, Tensor]:
        """One update on windows of consecutive steps. Returns the two questions' losses."""
        view = self._view(steps, classifier)
        steps = Steps(*(self._by_step(field.view(len(field), -1)) for field in steps))
        values, gains = self._values(self.online, view)
        actions = steps.action[:-1].clamp(max=self._table.features - 1)
        bought = steps.steps_left[:-1] > 0
        followed = bought & ~steps.explored[:-1]

        with torch.no_grad():
            target_values, target_gains = self._values(self.average, view)
            ranking = view.prices.clamp(min=LEAST_PRICE) ** self._plan.price_power
            best = best_legal(values / ranking, view.legal)
            can_buy = view.legal.gather(-1, best)
            belief = view.log_belief.exp()
            wanted_values = purchase_target(
                self._information(view.log_belief, steps.row),
                ranking[:-1].gather(-1, actions),
                (can_buy * target_values.gather(-1, best))[1:],
                ranking.gather(-1, best)[1:],
                self._plan.discount,
            )
            risk, prediction = view.risks.min(dim=-1, keepdim=True)
            # Exactly zero unless the purchase changes the prediction.
            improvement = view.risks[1:].gather(-1, prediction[:-1]) - risk[1:]
            charges = view.prices.gather(-1, best) * (belief @ self._inverse_stakes) * self._heads
            wanted_gains = going_on_target(
                improvement * self._table.weights[steps.row[:-1]],
                torch.where(can_buy > 0, charges, math.inf)[1:],
                gains[1:],
                target_gains[1:],
            )

        # A target's variance grows with its scale, so dividing by that weighs states evenly.
        value_errors = (values[:-1].gather(-1, actions) - wanted_values).square()
        value_loss = (value_errors * (bought / (view.value_scale[:-1] + 0.03))).mean()
        if self._plan.all_targets:
            # The gain levels off as a feature is revealed, so it is about half of its first slope.
            wanted = 0.5 * view.slopes + self._plan.discount * target_values.gather(-1, best)
            errors = ((values - wanted).square() * view.legal).mean(dim=-1, keepdim=True)
            value_loss += _ALL_TARGETS_WEIGHT * (errors / (view.value_scale + 0.03)).mean()
        gain_errors = (gains[:-1] - wanted_gains).square()
        gain_loss = (gain_errors * (followed / (view.gain_scale[:-1] + 0.003))).mean()
        rate = self._plan.planner_rate * self._plan.rate_factor(update)
        self.optimiser.step(value_loss + gain_loss, rate)
        self.average.follow(self.online, self._plan.target_rate)
        return value_loss.detach(), gain_loss.detach()

    def _information(self, log_belief: Tensor, rows: Tensor) -> Tensor:
        """How far each step raises the true class's log-probability, by the belief or the label."""
        rises = log_belief.diff(dim=0)
        if self._plan.all_targets:
            # Of hundreds of features, some sway the belief for no good reason. Labels tell which.
            return rises.gather(-1, self._table.labels[rows[:-1]])
        return (log_belief[1:].exp() * rises).sum(dim=-1, keepdim=True)

    def _view(self, steps: Steps, classifier: Classifier) -> _View:
        """The twin of the first half of `FastAgent.appraise`."""
        table = self._table
        known, legal = table.unpack(steps.known), table.unpack(steps.legal)
        encoded = table.encoded.index_select(0, steps.row)
        known = known.detach().requires_grad_(self._plan.all_targets)
        seen = classifier.see(encoded, known)
        log_belief = classifier.average(seen).log_softmax(dim=1)
        slopes = known  # A placeholder, unless they are wanted.
        if self._plan.all_targets:
            truth = log_belief.gather(1, table.labels[steps.row, None])
            (slopes,) = torch.autograd.grad(truth.sum(), known)
        known, seen, log_belief = known.detach(), seen.detach(), log_belief.detach()
        belief = log_belief.exp()
        risks = belief @ self._loss
        risk = risks.amin(dim=1, keepdim=True)
        entropy = -(belief * log_belief).sum(dim=1, keepdim=True)
        limits = [1 - known - legal, table.budget_left(steps.spent)]
        inputs = torch.cat([seen[:, : self._seen], *limits, belief, 3 * risk, entropy], dim=1)
        scales = entropy + _ENTROPY_FLOOR, GAIN_SCALE * (risk + RISK_FLOOR)
        parts = inputs, legal, table.prices_after(known), log_belief, risks, *scales, slopes
        return _View(*map(self._by_step, parts))

    def _values(self, network: Perceptron, view: _View) -> tuple[Tensor, Tensor]:
        outputs = self._by_step(network(view.inputs.flatten(0, 1)))
        purchases, gains = outputs.split([self._table.features, len(self._heads)], dim=-1)
        values = view.value_scale * torch.sigmoid(purchases - PURCHASE_OFFSET)
        return values, view.gain_scale * gains

    def _by_step(self, flat: Tensor) -> Tensor:
        return torch.unflatten(flat, 0, (-1, self._plan.windows))
