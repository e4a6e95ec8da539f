"""How the planner looks through a prerequisite to what it opens.

It ranks goals by their value for the price of their whole path, and buys the best one's first
step. So a locked feature's value includes its path's information, and each step along the path
teaches it. This is intra-option learning, and it is not discounted.

A dear prerequisite may pay only for many cheap features together. Once it is known, its own output
is idle, and learns their surplus: what they still tell, less what their prices should have bought.
"""

import torch
from torch import Tensor

from cwcf_ray.training.device.table import DeviceTable
from cwcf_ray.training.fast.networks.planner_batches import PlannerBatch


class Paths:
    def __init__(self, table: DeviceTable) -> None:
        self._table, self._depth = table, table.spec.prices.prerequisites.depth
        # Features x features: those that wait for the first.
        self._later = torch.zeros((table.features, table.features), device=table.device)
        self._later[table.required] = table.earlier.T

    def first_steps(self, goals: Tensor, known: Tensor) -> Tensor:
        """The twin of `Prerequisites.first_steps`."""
        table = self._table
        for _ in range(self._depth):
            lacking = table.direct[goals[..., 0]] * (1 - known[..., table.required])
            is_locked, first = lacking.max(dim=-1, keepdim=True)
            goals = torch.where(is_locked > 0, table.required[first], goals)
        return goals

    def surplus(self, batch: PlannerBatch, target_values: Tensor) -> Tensor:
        """Of each known prerequisite in each state. It is 0 once nothing waits for it."""
        return target_values * batch.known * (batch.legal @ self._later.T > 0)

    def targets(self, batch: PlannerBatch, values: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """For each step and feature: the value wanted, and whether the step says anything of it.

        `values` are the online network's, and `after` the target network's.
        """
        actions, known, surplus = batch.actions, batch.known[:-1], self.surplus(batch, after)[1:]
        is_ahead = self._later[actions[..., 0]] * batch.legal[:-1] * self._table.locked(known)
        of_goal = batch.information + after[1:] * batch.legal[1:]

        # No prerequisite can tell more than all the doubt, so that bounds the rate to keep up.
        due = batch.value_scale[:-1] * batch.action_prices / batch.own_ranking[:-1]
        pays = values[:-1].gather(-1, actions) > due
        is_opened = self._later.T[actions[..., 0]] > 0
        of_known = torch.where(is_opened, pays * (batch.information - due + surplus), surplus)
        # Only steps that followed the policy say what is still to come.
        followed = batch.going_on_weights[..., :1] > 0
        is_open = known * (batch.legal[:-1] @ self._later.T > 0) * followed
        return torch.where(known > 0, of_known, of_goal), is_ahead + is_open
