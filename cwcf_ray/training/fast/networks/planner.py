"""What to buy next, and is it worth going on? One small network answers both, by Double DQN."""

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from cwcf_ray.agents.kinds import fast
from cwcf_ray.agents.predictors.inputs import planner_inputs, planner_outputs
from cwcf_ray.training.device.double_dqn import going_on_target, purchase_target
from cwcf_ray.training.device.networks import Perceptron, TargetUpdate, frozen_copy
from cwcf_ray.training.device.optimisers import Rates
from cwcf_ray.training.device.precision import precision_on
from cwcf_ray.training.device.soap import Soap
from cwcf_ray.training.device.table import DeviceTable
from cwcf_ray.training.fast.networks.paths import Paths
from cwcf_ray.training.fast.networks.planner_batches import PlannerBatch
from cwcf_ray.training.fast.plan import FastPlan


class Planner:
    def __init__(self, plan: FastPlan, table: DeviceTable, lambdas: int, seed: int) -> None:
        self._plan = plan
        self._paths = Paths(table) if table.spec.prices.prerequisites else None
        inputs = planner_inputs(table.encoding, table.spec.task)
        outputs = planner_outputs(table.encoding, lambdas)
        self._widths = [at.stop - at.start for at in outputs.at.values()]
        sizes = [inputs.width, plan.planner_width, plan.planner_width, outputs.width]
        precision = precision_on(table.device, plan.bfloat16)
        self.online = Perceptron(sizes, seed + 1, table.device, last_scale=0.1, precision=precision)
        self.target = frozen_copy(self.online)
        self._follow = TargetUpdate(self.target, self.online)
        self.optimiser = Soap(
            self.online.parameters(), plan.planner_decay, plan.optimiser == "soap", precision
        )

    def learn(self, batch: PlannerBatch, rates: Rates) -> tuple[Tensor, Tensor]:
        """One update on windows of consecutive steps. Returns the two questions' losses."""
        values, continuations = self.values(self.online, batch)
        target_values, target_continuations = self.values(self.target, batch)
        best = (values.detach() / batch.ranking_prices).max(dim=-1, keepdim=True).indices
        purchase_loss = self._purchase_loss(batch, best, values, target_values)
        bought = self._paths.first_steps(best, batch.known) if self._paths else best
        wanted = going_on_target(
            batch.improvement,
            batch.prices[1:].gather(-1, bought[1:]) * batch.charges[1:],
            continuations.detach()[1:],
            target_continuations[1:],
            batch.real_prices[1:].gather(-1, bought[1:]) * batch.charges[1:],
        )
        going_on_loss = _squared_error(continuations[:-1], wanted, batch.going_on_weights)

        gradients = torch.autograd.grad(purchase_loss + going_on_loss, self.optimiser.parameters)
        self.optimiser.step(gradients, rates)
        self._follow(self._plan.target_rate)
        return purchase_loss.detach(), going_on_loss.detach()

    def values(self, network: Perceptron, batch: PlannerBatch) -> tuple[Tensor, Tensor]:
        """States x windows x features, and states x windows x λ."""
        outputs = network(batch.inputs.flatten(0, 1)).unflatten(0, batch.inputs.shape[:2])
        purchases, continuations = outputs.split(self._widths, dim=-1)
        values = batch.value_scale * torch.sigmoid(purchases - fast.PURCHASE_OFFSET)
        return values, batch.continuation_scale * continuations

    def _purchase_loss(
        self, batch: PlannerBatch, best: Tensor, values: Tensor, target_values: Tensor
    ) -> Tensor:
        """`best` is the online network's choice in each state."""
        next_values, discount = target_values.gather(-1, best), self._plan.discount
        wanted = purchase_target(
            batch.information,
            batch.action_prices,
            next_values[1:],
            batch.ranking_prices[1:].gather(-1, best[1:]),
            discount,
        )
        if self._paths:
            surplus = self._paths.surplus(batch, target_values)[1:].gather(-1, batch.actions)
            wanted = wanted.maximum(batch.information + surplus)
        loss = _squared_error(values.gather(-1, batch.actions), wanted, batch.purchase_weights)
        if self._paths:
            wanted, taught = self._paths.targets(batch, values.detach(), target_values)
            loss = loss + _squared_error(values[:-1], wanted, taught * batch.purchase_weights)
        if self._plan.all_targets:
            # The rise levels off as a feature is revealed, so it is about half of its first slope.
            wanted = 0.5 * batch.slopes + discount * next_values
            loss = loss + _squared_error(values, wanted, batch.legal * batch.slope_weights)
        return loss


def _squared_error(values: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
    return (mse_loss(values, wanted, reduction="none") * weights).sum()
