"""The fixed subset as a policy: buy the same features for every row, then ask a predictor."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.predictor import Predictor
from cwcf_ray.agents.worth import information, pays
from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints, with_rows
from cwcf_ray.problem.episodes import STOP, round_in_order, within_budget
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States


@dataclass(frozen=True)
class SubsetAgent(Agent):
    kind: ClassVar[str] = "tree"
    heeds_terms: ClassVar[bool] = True

    spec: ProblemSpec
    encoding: Encoding
    predictor: Predictor
    # The features to buy, in order.
    order: Ints
    # The belief until the last purchase.
    base_rates: Floats

    def choose(self, encoded: Floats, states: States) -> Choices:
        wanted = states.legal()
        if states.terms is not None:
            wanted = wanted & self.worth_buying(states)
        purchases = within_budget(round_in_order(self.order, wanted), states)
        # A row for which nothing came keeps the belief that it began with.
        ends = (purchases[:, 0] == STOP) & states.known.any(axis=1)

        def believe(rows: Bools) -> Floats:
            masked = self.encoding.masked(encoded[rows], known := states.known[rows])
            # An export runs this on all rows, and those that go on need no stand-ins.
            lacking = ~known & self._reads & ends[:, None][rows]
            return self.predictor.beliefs(self.spec.task, masked, known, lacking)

        beliefs = np.tile(self.base_rates, (len(states), 1))
        beliefs = with_rows(ends, beliefs, believe)
        return Choices(purchases, self.spec.task.decide(beliefs), beliefs)

    def worth_buying(self, states: States) -> Bools:
        """For rows with terms of their own: the features that are still worth their price."""
        assert states.terms is not None
        risks = self.spec.task.risks(np.tile(self.base_rates, (len(states), 1)))
        stakes = self.spec.rule.buying_stakes(states.terms.stakes, risks)
        return pays(self._gains, self._reads, stakes, states)

    @cached_property
    def _gains(self) -> Floats:
        paid = self._reads & ~self.spec.prices.free
        return information(self.spec, self.predictor, self._reads, paid, self.base_rates)[1]

    @cached_property
    def _reads(self) -> Bools:
        reads: Bools = self.spec.prices.free | np.isin(range(len(self.spec.prices)), self.order)
        return reads

    def arrays(self) -> Arrays:
        return {**self.predictor.arrays(), "order": self.order, "base_rates": self.base_rates}

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        predictor = Predictor.from_arrays(encoding, arrays)
        return cls(spec, encoding, predictor, arrays["order"], arrays["base_rates"])
