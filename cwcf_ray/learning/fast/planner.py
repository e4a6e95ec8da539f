"""What to buy next, and is it worth going on? One small network answers both, by Double DQN."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cwcf_ray.acquisition.problem import Terms
from cwcf_ray.arrays import Floats
from cwcf_ray.learning.device_table import DeviceTable, Steps
from cwcf_ray.learning.fast.classifier import Classifier
from cwcf_ray.learning.fast.plan import FastPlan
from cwcf_ray.learning.networks import Perceptron, set_learning_rate
from cwcf_ray.learning.soap import Soap
from cwcf_ray.learning.targets import best_legal, going_on_targets, purchase_target
from cwcf_ray.policy.fast_agent import GAIN_SCALE, LEAST_PRICE, PURCHASE_OFFSET, RISK_FLOOR, stakes

_ENTROPY_FLOOR = 0.02


class Planner:
    def __init__(
        self, plan: FastPlan, table: DeviceTable, terms: Terms, heads: Floats, seed: int
    ) -> None:
        self._plan, self._table = plan, table
        self._heads = table.floats(heads)
        self._inverse_stakes = table.floats(1 / stakes(terms.loss))
        self._loss = table.floats(terms.loss) * self._inverse_stakes[:, None]
        self._seen = table.encoded.shape[1] + table.features
        inputs = self._seen + table.features + 1 + len(terms.loss) + 2
        sizes = [inputs, plan.planner_width, plan.planner_width, table.features + len(heads)]
        random = torch.Generator().manual_seed(seed + 1)
        self.online = Perceptron(sizes, random, last_scale=0.1).to(table.device)
        self.average = self.online.frozen_copy()
        self.optimiser: torch.optim.Optimizer = (
            Soap(self.online.parameters(), plan.planner_decay)
            if plan.planner_soap
            else torch.optim.AdamW(
                self.online.parameters(), weight_decay=plan.planner_decay, fused=True
            )
        )

    def learn(
        self, steps: Steps, classifier: Classifier, update: int, random: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """One update on windows of consecutive steps. Returns the two questions' losses."""
        plan, table = self._plan, self._table
        # A state's successor lies one whole set of windows further on.
        now, then = slice(None, -plan.windows), slice(plan.windows, None)
        with torch.no_grad():
            known, legal = table.unpack(steps.known), table.unpack(steps.legal)
            encoded = table.encoded.index_select(0, steps.row)
            seen = classifier.see(encoded, known, None)
            log_belief = classifier.average(seen).log_softmax(dim=1)
            belief = log_belief.exp()
            risk, predictions = (belief @ self._loss).min(dim=1, keepdim=True)
            entropy = -(belief * log_belief).sum(dim=1, keepdim=True)
            limits = [1 - known - legal, table.budget_left(steps.spent)]
            inputs = torch.cat([seen[:, : self._seen], *limits, belief, 3 * risk, entropy], dim=1)
            scales = (entropy + _ENTROPY_FLOOR, GAIN_SCALE * (risk + RISK_FLOOR))
        values, gains = self._values(self.online, inputs, scales)
        actions = steps.action[now, None].clamp(max=table.features - 1)

        with torch.no_grad():
            target_values, target_gains = self._values(self.average, inputs, scales)
            prices = table.prices_after(known)
            ranking = prices.clamp(min=LEAST_PRICE) ** plan.price_power
            best = best_legal(values / ranking, legal)
            can_buy = legal.gather(1, best)
            truth = torch.lerp(table.one_hot(steps.row[now], belief), belief[then], plan.trust)
            truth *= table.weights[steps.row[now], None].lerp(torch.ones(()), plan.trust)
            wanted_values = purchase_target(
                (truth * (log_belief[then] - log_belief[now])).sum(dim=1, keepdim=True),
                ranking[now].gather(1, actions),
                (can_buy * target_values.gather(1, best))[then],
                ranking.gather(1, best)[then],
                plan.discount,
            )
            losses = self._loss.T[predictions[:, 0]]
            charges = (
                prices.gather(1, best) * (belief @ self._inverse_stakes)[:, None] * self._heads
            )
            bought = (steps.steps_left[now] > 0)[:, None]
            followed = bought & ~steps.explored[now, None]
            wanted_gains = going_on_targets(
                *(
                    part.unflatten(0, (-1, plan.windows))
                    for part in (
                        (truth * (losses[now] - losses[then])).sum(dim=1, keepdim=True),
                        torch.where(can_buy > 0, charges, np.inf),
                        gains,
                        target_gains,
                        followed,
                    )
                )
            ).flatten(0, 1)

        # A target's variance grows with its scale, so dividing by that weighs states evenly.
        value_errors = (values[now].gather(1, actions) - wanted_values).square()
        value_loss = (value_errors * (bought / (scales[0][now] + 0.03) ** plan.weighting)).mean()
        gain_errors = (gains[now] - wanted_gains).square()
        gain_loss = (gain_errors * (followed / (scales[1][now] + 0.003) ** plan.weighting)).mean()
        self.optimiser.zero_grad()
        (value_loss + plan.gain_weight * gain_loss).backward()
        set_learning_rate(self.optimiser, plan.planner_rate * plan.rate_factor(update))
        self.optimiser.step()
        self.average.follow(self.online, plan.target_rate)
        return value_loss.detach(), gain_loss.detach()

    def _values(
        self, network: Perceptron, inputs: Tensor, scales: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        purchases, gains = network(inputs).split([self._table.features, len(self._heads)], dim=1)
        return scales[0] * torch.sigmoid(purchases - PURCHASE_OFFSET), scales[1] * gains

    def parts(self) -> dict[str, Any]:
        return {"online": self.online, "average": self.average, "optimiser": self.optimiser}
