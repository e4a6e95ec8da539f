"""What to buy next, and is it worth going on? One small network answers both, by Double DQN.

Rewards come from the classifier's belief after a purchase, not from the row's label. That belief is
the label's expectation, so the rewards keep their mean and lose most of their noise. With few rows
the belief is less to be trusted, so `label_rewards` mixes the label back in.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from cwcf_ray.agents import fast_agent
from cwcf_ray.agents.inputs import planner_inputs, planner_outputs
from cwcf_ray.core.arrays import Floats
from cwcf_ray.training.device_table import DeviceTable, Steps
from cwcf_ray.training.double_dqn import best_legal, going_on_target, purchase_target
from cwcf_ray.training.fast.classifier import Classifier
from cwcf_ray.training.fast.plan import FastPlan
from cwcf_ray.training.fast.soap import Soap
from cwcf_ray.training.networks import Perceptron

# A confident state must still be able to be worth a purchase at the smallest λ.
RISK_FLOOR = 0.002
_ENTROPY_FLOOR = 0.02
_ALL_TARGETS_WEIGHT = 30


class _View(NamedTuple):
    """Windows of states as the planner sees them: steps x windows x anything."""

    inputs: Tensor
    legal: Tensor
    prices: Tensor
    log_belief: Tensor
    risks: Tensor
    value_scale: Tensor
    continuation_scale: Tensor
    # How the true class's log-probability changes with each feature's mask.
    slopes: Tensor


class Planner:
    def __init__(
        self, plan: FastPlan, table: DeviceTable, classifier: Classifier, lambdas: Floats, seed: int
    ) -> None:
        """The windows of a batch come in equal groups, one for each of the plan's judges."""
        self._classifier, self._groups = classifier, plan.judges.stop - plan.judges.start
        spec, encoding = table.spec, table.encoding
        self._plan, self._table, self._lambdas = plan, table, table.floats(lambdas)
        self._inverse_weights = table.floats(spec.classification.inverse_weights)[:, None]
        self._loss = table.floats(spec.classification.loss) * self._inverse_weights
        self._inputs = planner_inputs(encoding, spec.target)
        self._outputs = planner_outputs(encoding, len(lambdas))
        sizes = [self._inputs.width, plan.planner_width, plan.planner_width, self._outputs.width]
        self.online = Perceptron(sizes, seed + 1, table.device, last_scale=0.1)
        self.target = self.online.frozen_copy()
        self.optimiser = Soap(
            self.online.parameters(), plan.planner_decay, plan.optimiser == "soap"
        )

    def learn(self, steps: Steps, update: int) -> tuple[Tensor, Tensor]:
        """One update on windows of consecutive steps. Returns the two questions' losses."""
        view = self._view(steps)
        steps = Steps(*(self._by_step(field.view(len(field), -1)) for field in steps))
        values, continuations = self._values(self.online, view)
        with torch.no_grad():
            target_values, target_continuations = self._values(self.target, view)
            best = best_legal(values / self._ranking(view), view.legal)
        purchase_loss = self._purchase_loss(view, steps, best, values, target_values)
        going_on_loss = self._going_on_loss(view, steps, best, continuations, target_continuations)

        rate = self._plan.planner_rate * self._plan.rate_factor(update)
        self.optimiser.step(purchase_loss + going_on_loss, rate)
        self.target.follow(self.online, self._plan.target_rate)
        return purchase_loss.detach(), going_on_loss.detach()

    def _purchase_loss(
        self, view: _View, steps: Steps, best: Tensor, values: Tensor, target_values: Tensor
    ) -> Tensor:
        """The values are steps x windows x features, and `best` is the online network's choice."""
        actions = steps.action[:-1].clamp(max=self._table.features - 1)
        ranking, next_values = self._ranking(view), target_values.gather(-1, best)
        wanted = purchase_target(
            self._information(view.log_belief, steps.row),
            ranking[:-1].gather(-1, actions),
            (view.legal.gather(-1, best) * next_values)[1:],
            ranking.gather(-1, best)[1:],
            self._plan.discount,
        )
        # A target's variance grows with its scale, so dividing by that weighs states evenly.
        errors = (values[:-1].gather(-1, actions) - wanted).square()
        loss = (errors * ((steps.steps_left[:-1] > 0) / (view.value_scale[:-1] + 0.03))).mean()
        if self._plan.all_targets:
            # The rise levels off as a feature is revealed, so it is about half of its first slope.
            wanted = 0.5 * view.slopes + self._plan.discount * next_values
            errors = ((values - wanted).square() * view.legal).mean(dim=-1, keepdim=True)
            loss += _ALL_TARGETS_WEIGHT * (errors / (view.value_scale + 0.03)).mean()
        return loss

    def _going_on_loss(
        self, view: _View, steps: Steps, best: Tensor, values: Tensor, target_values: Tensor
    ) -> Tensor:
        """The values are steps x windows x λ. Only steps that followed the policy count."""
        risk, prediction = view.risks.min(dim=-1, keepdim=True)
        # Exactly zero unless the purchase changes the prediction.
        improvement = view.risks[1:].gather(-1, prediction[:-1]) - risk[1:]
        if self._plan.label_rewards:
            losses = self._classifier.targets[steps.row[:-1, :, 0]] @ self._loss
            by_label = losses.gather(-1, prediction[:-1]) - losses.gather(-1, prediction[1:])
            improvement = improvement.lerp(by_label, self._plan.label_rewards)
        price_weights = view.log_belief.exp() @ self._inverse_weights
        charges = view.prices.gather(-1, best) * price_weights * self._lambdas
        wanted = going_on_target(
            improvement * self._table.weights[steps.row[:-1]],
            torch.where(view.legal.gather(-1, best) > 0, charges, math.inf)[1:],
            values.detach()[1:],
            target_values[1:],
        )
        followed = (steps.steps_left[:-1] > 0) & ~steps.explored[:-1]
        errors = (values[:-1] - wanted).square()
        return (errors * (followed / (view.continuation_scale[:-1] + 0.003))).mean()

    def _information(self, log_belief: Tensor, rows: Tensor) -> Tensor:
        """How far each step raises the true class's log-probability, by the belief or the label."""
        rises = log_belief.diff(dim=0)
        if self._plan.all_targets:
            # Of hundreds of features, some sway the belief for no good reason. Labels tell which.
            return rises.gather(-1, self._table.labels[rows[:-1]])
        truth = log_belief[1:].exp()
        if self._plan.label_rewards:
            truth = truth.lerp(self._classifier.targets[rows[:-1, :, 0]], self._plan.label_rewards)
        return (truth * rises).sum(dim=-1, keepdim=True)

    def _view(self, steps: Steps) -> _View:
        """The twin of the first half of `FastAgent.action_values`."""
        table, classifier = self._table, self._classifier
        known, legal = table.unpack(steps.known), table.unpack(steps.legal)
        known = known.detach().requires_grad_(self._plan.all_targets)
        encoded = table.encoded.index_select(0, steps.row)
        seen = classifier.inputs(encoded, known)
        log_belief = self._judged(seen).log_softmax(dim=1)
        slopes = known  # A placeholder, unless they are wanted.
        if self._plan.all_targets:
            truth = log_belief.gather(1, table.labels[steps.row, None])
            (slopes,) = torch.autograd.grad(truth.sum(), known)
        known, seen, log_belief = known.detach(), seen.detach(), log_belief.detach()

        belief = log_belief.exp()
        risks = belief @ self._loss
        risk = risks.amin(dim=1, keepdim=True)
        entropy = -(belief * log_belief).sum(dim=1, keepdim=True)
        blocks = self._inputs.arrange(
            values=seen[:, classifier.layout.at["values"]],
            known=known,
            blocked=1 - known - legal,
            budget=table.budget_left(steps.spent),
            belief=belief,
            risk=fast_agent.RISK_SCALE * risk,
            entropy=entropy,
        )
        inputs, prices = torch.cat(blocks, dim=1), table.prices_after(known)
        scale = fast_agent.CONTINUATION_SCALE * (risk + RISK_FLOOR)
        parts = inputs, legal, prices, log_belief, risks, entropy + _ENTROPY_FLOOR, scale, slopes
        return _View(*map(self._by_step, parts))

    def _judged(self, seen: Tensor) -> Tensor:
        """Each group's logits, from its own member."""
        grouped = seen.view(self._plan.window_steps + 1, self._groups, -1, seen.shape[1])
        by_member = grouped.transpose(0, 1)
        logits: Tensor = self._classifier.target(by_member.flatten(1, 2), self._plan.judges)
        return logits.view(*by_member.shape[:3], -1).transpose(0, 1).flatten(0, 2)

    def _values(self, network: Perceptron, view: _View) -> tuple[Tensor, Tensor]:
        outputs = self._by_step(network(view.inputs.flatten(0, 1)))
        purchases, continuations = (outputs[..., at] for at in self._outputs.at.values())
        values = view.value_scale * torch.sigmoid(purchases - fast_agent.PURCHASE_OFFSET)
        return values, view.continuation_scale * continuations

    def _ranking(self, view: _View) -> Tensor:
        """The twin of `ranking_prices`."""
        return view.prices.clamp(min=fast_agent.LEAST_PRICE) ** self._plan.price_power

    def _by_step(self, flat: Tensor) -> Tensor:
        return torch.unflatten(flat, 0, (-1, self._plan.windows))
