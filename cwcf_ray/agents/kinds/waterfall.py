"""The waterfall as a policy: buy in stages, and stop at the first that is sure enough."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.predictor import Predictor
from cwcf_ray.agents.worth import information, most_to_pay, pays
from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints, prefixed, with_prefix, with_rows
from cwcf_ray.problem.episodes import round_in_order, within_budget
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States

# Where a row stands until some stage has anything to read.
NO_STAGE = -1


@dataclass(frozen=True)
class WaterfallAgent(Agent):
    kind: ClassVar[str] = "waterfall"
    heeds_terms: ClassVar[bool] = True

    spec: ProblemSpec
    encoding: Encoding
    # One for each stage.
    predictors: tuple[Predictor, ...]
    # Stage s reads the free features and the first `sizes[s]` of `order`.
    order: Ints
    sizes: Ints
    # A row stops once the expected loss of its best answer is under this.
    threshold: float
    # The belief before the first stage.
    base_rates: Floats

    def choose(self, encoded: Floats, states: States) -> Choices:
        stages, wanted = self.progress(states)
        beliefs = np.tile(self.base_rates, (len(states), 1))
        for stage in range(len(self.sizes)):
            believe = partial(self.beliefs, stage, encoded, states.known, stages)
            beliefs = with_rows(stages == stage, beliefs, believe)
        if states.terms is None:
            sure = self.risks(stages, beliefs) < self.threshold
        else:
            wanted, sure = self._on_own_terms(stages, beliefs, states)
        if states.prices.support or states.prices.prerequisites:
            # A value can open an earlier stage's feature. The row still ends the stage it began.
            upcoming = np.where(wanted, self._stage_of, len(self.sizes)).min(axis=1, keepdims=True)
            sure = sure & ~(states.bought & (self._stage_of >= upcoming)).any(axis=1)
        purchases = self.next_round(wanted & ~sure[:, None], states)
        return Choices(purchases, self.spec.task.decide(beliefs), beliefs)

    def _on_own_terms(self, stages: Ints, beliefs: Floats, states: States) -> tuple[Bools, Bools]:
        """What each row's next stage would buy, and whether it stops instead.

        It passes over a feature that has become too dear, and stops if no run of the stages that
        are left would pay. A stage that is cheaper for its stakes lowers the threshold.
        """
        assert states.terms is not None
        risks, usual, own = self.spec.task.risks(beliefs), states.listed.costs, states.quoted.costs
        stakes = self.spec.rule.buying_stakes(states.terms.stakes, risks)
        risk, (mean_risks, mean_gains) = risks.min(axis=1, keepdims=True), self._information
        gains = risk * mean_gains / mean_risks.clip(1e-12)
        staged = (self._stage_of < len(self.sizes)) & ~states.known
        too_dear = staged & (own > usual) & ~pays(gains, staged, stakes, states)
        wanted = self.progress(states, self._open(states) & ~too_dear)[1]
        left = staged & ~(too_dear | states.unavailable | self._passed_over(states))
        # The doubt that a gap leaves is not for the later stages to end.
        gaps = (too_dear * gains) @ (self._stage_of[:, None] <= self._stage_of)
        kept = (1 - gaps / risk.clip(1e-12)).clip(0)
        gains = np.maximum(kept * gains, np.minimum(mean_gains, gains))
        # Features x stages: those that a row would have bought by the end of each.
        runs = self._stage_of[:, None] <= np.arange(len(self.sizes))
        removed = np.minimum(left * gains @ runs, risk)
        most = most_to_pay(removed, left * kept * usual @ runs, stakes, states)
        goes_on = ((left * own @ runs <= most) & (left @ runs)).any(axis=1)

        listed, asked = ((wanted * each).sum(axis=1) for each in (usual, own))
        eased = np.minimum(np.where(listed > 0, asked / listed.clip(1e-300), 1) / stakes, 1)
        return wanted, (self.risks(stages, beliefs) < self.threshold * eased) | ~goes_on

    def _open(self, states: States) -> Bools:
        """What is legal, but for what a row has passed over as too dear."""
        legal = states.legal()
        return legal if states.terms is None else legal & ~self._passed_over(states)

    def _passed_over(self, states: States) -> Bools:
        staged = states.bought & (self._stage_of < len(self.sizes))
        reached = np.where(staged, self._stage_of, NO_STAGE).max(axis=1, keepdims=True)
        is_dear = states.quoted.costs > states.listed.costs
        passed_over: Bools = is_dear & (self._stage_of <= reached)
        return passed_over

    @cached_property
    def _information(self) -> Floats:
        """Each feature's `information` at its own stage."""
        each, free = np.ones((2, len(self.spec.prices))), self.spec.prices.free
        for stage, predictor in enumerate(self.predictors):
            read, own = free | (self._stage_of <= stage), self._stage_of == stage
            found = information(self.spec, predictor, read, own, self.base_rates)
            each[:, own] = np.array(found)[:, own]
        return each

    def progress(self, states: States, legal: Bools | None = None) -> tuple[Ints, Bools]:
        """The stage that answers for each row, and the features that its next stage lacks."""
        stage_of, count = self._stage_of, len(self.sizes)
        legal = self._open(states) if legal is None else legal
        upcoming = np.where(legal, stage_of, count).min(axis=1, keepdims=True)
        # A stage none of whose own features could be had knows no more than the one before.
        informed = states.known & (stage_of < upcoming)
        first = 0 if count and not self.sizes[0] else NO_STAGE
        wanted = legal & (stage_of < count) & (stage_of == upcoming)
        return np.where(informed, stage_of, first).max(axis=1), wanted

    @cached_property
    def _stage_of(self) -> Ints:
        """A feature that is in no stage counts as in one after the last."""
        stages = np.full(len(self.spec.prices), len(self.sizes))
        stages[self.order] = np.searchsorted(self.sizes, np.arange(len(self.order)), side="right")
        return stages

    def beliefs(
        self, stage: int, encoded: Floats, known: Bools, stages: Ints, rows: Bools
    ) -> Floats:
        """Those of the `rows` that stand at this stage."""
        known = known[rows]
        # By each row's own stage, so that in an export all stages share one set of stand-ins.
        lacking = ~known & (self.spec.prices.free | (self._stage_of <= stages[:, None][rows]))
        masked = self.encoding.masked(encoded[rows], known)
        return self.predictors[stage].beliefs(self.spec.task, masked, known, lacking)

    def risks(self, stages: Ints, beliefs: Floats) -> Floats:
        """No threshold stops a row before its first stage."""
        return np.where(stages == NO_STAGE, np.inf, self.spec.task.risks(beliefs).min(axis=1))

    def next_round(self, wanted: Bools, states: States) -> Ints:
        return within_budget(round_in_order(self.order, wanted), states)

    def arrays(self) -> Arrays:
        arrays = {"order": self.order, "sizes": self.sizes, "threshold": np.array([self.threshold])}
        for stage, predictor in enumerate(self.predictors):
            arrays |= prefixed(f"stage{stage}.", predictor.arrays())
        return arrays | {"base_rates": self.base_rates}

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        predictors = tuple(
            Predictor.from_arrays(encoding, with_prefix(f"stage{stage}.", arrays))
            for stage in range(len(arrays["sizes"]))
        )
        rule = arrays["order"], arrays["sizes"], arrays["threshold"].item()
        return cls(spec, encoding, predictors, *rule, arrays["base_rates"])
