"""From windows of records to all that the planner learns from, for several updates at once.

Rewards come from the predictor's belief after a purchase, not from the row's label. That belief is
the label's expectation, so the rewards keep their mean and lose most of their noise. With few rows
the belief is less to be trusted, so `label_rewards` mixes the label back in.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from cwcf_ray.agents.kinds import fast
from cwcf_ray.agents.predictors.inputs import assessment_blocks, planner_inputs, state_blocks
from cwcf_ray.core.arrays import Floats
from cwcf_ray.training.device.mirror import Steps
from cwcf_ray.training.device.table import DeviceTable
from cwcf_ray.training.fast.networks.predictor import TorchPredictor
from cwcf_ray.training.fast.plan import FastPlan

# A confident state must still be able to be worth a purchase at the smallest λ.
RISK_FLOOR = 0.002
_ALL_TARGETS_WEIGHT = 30
# A discounted price may be zero, and 0 / 0 is not infinite.
_TINY = 1e-30


class PlannerBatch(NamedTuple):
    """Each is states x windows x anything, after an axis for the updates."""

    inputs: Tensor
    known: Tensor
    # The goals, which may still wait for their prerequisites.
    legal: Tensor
    # Both are infinite where a purchase is illegal. A goal ranks by the price of its path.
    prices: Tensor
    ranking_prices: Tensor
    # The ranking price of each feature alone, legal or not.
    own_ranking: Tensor
    # What each purchase would turn out to cost. No choice may read it.
    real_prices: Tensor
    # What a price of 1 costs at each λ.
    charges: Tensor
    value_scale: Tensor
    continuation_scale: Tensor
    # How the belief's fit to the label changes with each feature's mask, if that is wanted.
    slopes: Tensor
    slope_weights: Tensor
    # These are for the steps between the states, so there is one fewer.
    actions: Tensor
    action_prices: Tensor
    information: Tensor
    improvement: Tensor
    purchase_weights: Tensor
    going_on_weights: Tensor


class PlannerBatches:
    def __init__(
        self, plan: FastPlan, table: DeviceTable, predictor: TorchPredictor, lambdas: Floats
    ) -> None:
        self._plan, self._table, self._predictor = plan, table, predictor
        self._lambdas = table.floats(lambdas)
        self.layout = planner_inputs(table.encoding, table.spec.task)

    def __call__(self, steps: Steps) -> PlannerBatch:
        """`steps` are updates x states x windows, in a group for each of the plan's judges."""
        plan, table = self._plan, self._table
        known, legal = table.unpack(steps.known), table.unpack(steps.legal)
        values, outputs, slopes = self._judge(steps.row, known)
        judged = self._predictor.losses.judge(outputs, steps.row[:, :-1])
        blocks = self.layout.arrange(
            **state_blocks(values, known, legal, table.budget_left(steps.spent)),
            **assessment_blocks(judged.belief, judged.risk, judged.entropy),
        )
        prices, value_scale = table.asking(steps.row, known), judged.doubt
        continuation_scale = fast.CONTINUATION_SCALE * (judged.risk + RISK_FLOOR)
        # A target's variance grows with its scale, so dividing by that weighs states evenly.
        value_weights = 1 / ((value_scale + 0.03) * plan.windows)
        going_on_weights = 1 / ((continuation_scale + 0.003) * plan.windows * len(self._lambdas))
        buying = (steps.steps_left[:, :-1, :, None] > 0) / plan.window_steps
        share = _ALL_TARGETS_WEIGHT / (table.features * (plan.window_steps + 1))
        ranking = prices.clamp(min=fast.LEAST_PRICE) ** plan.price_power
        paths = table.path_prices(prices, known).clamp(min=fast.LEAST_PRICE) ** plan.price_power
        actions = steps.action[:, :-1, :, None].clamp(max=table.features - 1)
        return PlannerBatch(
            inputs=torch.cat(blocks, dim=-1),
            known=known,
            legal=legal,
            prices=prices.clamp(min=_TINY) / legal,
            ranking_prices=paths / legal,
            own_ranking=ranking,
            real_prices=table.charged(steps.row, prices),
            charges=judged.price_weight * self._lambdas,
            value_scale=value_scale,
            continuation_scale=continuation_scale,
            slopes=slopes,
            slope_weights=share * value_weights,
            actions=actions,
            action_prices=ranking.gather(-1, actions),
            information=judged.information,
            improvement=judged.improvement,
            purchase_weights=buying * value_weights[:, :-1],
            # Only steps that followed the policy say what going on is worth.
            going_on_weights=buying * ~steps.explored[:, :-1, :, None] * going_on_weights[:, :-1],
        )

    def _judge(self, rows: Tensor, known: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The visible values, the outputs of each group's own member, and its slopes."""
        predictor, judges = self._predictor, self._plan.judges
        known = known.detach().requires_grad_(self._plan.all_targets)
        # It is the narrow arrays that are reordered, as the inputs are many times as wide.
        groups = judges.stop - judges.start
        own_rows, own_known = (
            each.unflatten(2, (groups, -1)).movedim(2, 0) for each in (rows, known)
        )
        seen = predictor.inputs(own_rows, own_known)
        logits = predictor.target(seen.flatten(1, 3), judges).unflatten(1, seen.shape[1:4])
        values = seen[..., predictor.layout.at["values"]].detach()
        values, logits = (each.movedim(0, 2).flatten(2, 3) for each in (values, logits))
        slopes = known[..., :0]
        if self._plan.all_targets:
            (slopes,) = torch.autograd.grad(predictor.losses.fit(logits, rows).sum(), known)
        return values, logits.detach(), slopes
