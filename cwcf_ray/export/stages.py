"""The agents that buy in a fixed order: `SubsetAgent` and `WaterfallAgent`."""

import numpy as np

from cwcf_ray.agents.subset_agent import SubsetAgent
from cwcf_ray.agents.waterfall_agent import NO_STAGE, WaterfallAgent
from cwcf_ray.core.arrays import Ints
from cwcf_ray.export import targets
from cwcf_ray.export.predictors import outputs_of
from cwcf_ray.export.state import State, round_in_order
from cwcf_ray.export.targets import Choice
from cwcf_ray.export.tensor import Tensor, where
from cwcf_ray.problem.episodes import STOP


def choose_subset(state: State, agent: SubsetAgent) -> Choice:
    purchases = _next_round(state, agent.order, state.legal)
    beliefs = targets.belief_of(agent.spec, outputs_of(state, agent.predictor))
    beliefs = where(purchases.take([0]).equals(STOP), beliefs.cast(np.float64), agent.base_rates)
    return Choice(purchases, len(agent.order) or 1, targets.decide(agent.spec, beliefs), beliefs)


def choose_stage(state: State, agent: WaterfallAgent) -> Choice:
    """Every stage's predictor runs, and each row keeps the belief of its own."""
    spec, order, count = agent.spec, agent.order, len(agent.sizes)
    # A feature that is in no stage counts as in one after the last.
    stage_of = np.full(state.count, count)
    stage_of[order] = np.searchsorted(agent.sizes, np.arange(len(order)), side="right")
    upcoming = where(state.legal, stage_of, count, np.int64).min()
    first = 0 if count and not agent.sizes[0] else NO_STAGE
    stages = where(state.known & (upcoming > stage_of), stage_of, first, np.int64).max()

    beliefs = state.constant(agent.base_rates)
    for stage, predictor in enumerate(agent.predictors):
        own = targets.belief_of(spec, outputs_of(state, predictor)).cast(np.float64)
        beliefs = where(stages.equals(stage), own, beliefs)
    risks = where(stages.equals(NO_STAGE), np.inf, targets.risks_of(spec, beliefs).min())
    wanted = state.legal & upcoming.equals(stage_of) & ~(risks < agent.threshold)
    purchases = _next_round(state, order, wanted)
    return Choice(purchases, len(order) or 1, targets.decide(spec, beliefs), beliefs)


def _next_round(state: State, order: Ints, wanted: Tensor) -> Tensor:
    if not len(order):
        return state.constant([STOP], np.int64)
    return round_in_order(order, state.within_budget(order, wanted.take(order)))
