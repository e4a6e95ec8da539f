"""What gaps in a table can hide: a policy that reads them, and values that nobody ordered."""

from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.rollout import Outcomes, Rollout, chunks
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.intervals import mean_interval
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.problem.states import States
from cwcf_ray.problem.terms import Terms
from cwcf_ray.results.metrics.usage import all_missing

_SAMPLE = 4000
# A feature with at most this share of gaps counts as one that every row has.
_FEW_GAPS = 0.1
_LEAST_ROWS = 20
_MOST_FEATURES = 30
# The area under the ROC curve from which gaps count as following from other values.
_PREDICTABLE = 0.75
# Smaller changes are no cause for a warning, however sure they are.
_ERROR_SHARE, _COST_SHARE = 0.1, 0.25


class Ordered(NamedTuple):
    outcomes: Outcomes
    # For each row, the prices of what it ordered and couldn't have. They are not charged.
    unfilled: Floats


def can_read_gaps(spec: ProblemSpec, values: Floats) -> bool:
    """Whether a policy is told of some gap in these rows that it would have to order to find."""
    return bool(spec.unavailable(values)[:, ~spec.prices.free].any())


def play_on_ordering(
    agent: Agent,
    values: Floats,
    withheld: Bools | bool = False,
    hard_budget: float | None = None,
    terms: Terms | None = None,
) -> Ordered:
    """Like `play`, but a row finds a gap only by ordering it, as when a fetch says UNAVAILABLE."""
    budget = agent.spec.hard_budget if hard_budget is None else hard_budget
    parts = [
        order_rows(agent, values[at], withheld, budget, terms and terms.take(at))
        for at in chunks(len(values))
    ]
    outcomes, unfilled = zip(*parts, strict=True)
    return Ordered(Outcomes.join(outcomes), np.concatenate(unfilled))


def order_rows(
    agent: Agent,
    values: Floats,
    withheld: Bools | bool,
    budget: float | None,
    terms: Terms | None = None,
    failed: Bools | bool = False,
    known: Bools | bool = False,
    charges: Floats | None = None,
) -> Ordered:
    """The orders that `failed` are gaps too, and what is `known` is at hand from the start."""
    spec, prices = agent.spec, agent.spec.prices
    gaps, empty = spec.unavailable(values) | failed, spec.empty(values)
    barred = (gaps & prices.free) | (known & (gaps | empty)) | withheld
    met = prices.support.met(values)
    states = States.start(prices, barred, budget, known & ~barred, spec.limits, met, empty)
    states = states.under(terms)
    states.charges, states.forecasts = spec.by_feature(charges), prices.forecast(values)
    rollout, unfilled = Rollout(agent, agent.encoding.encode(values), states), np.zeros(len(values))

    def buy(rows: Ints, wanted: Ints) -> None:
        empty = gaps[rows[:, None], wanted] & (wanted != STOP)
        rollout.charge_round(rows, np.where(empty, STOP, wanted))
        lacking, features = rows[np.nonzero(empty)[0]], wanted[empty]
        states.unavailable[lacking, features] = True
        np.add.at(unfilled, lacking, states.price_of(lacking, features))

    return Ordered(rollout.finish(buy), unfilled)


def is_clearly_worse(spec: ProblemSpec, rows: Rows, ordered: Outcomes, told: Outcomes) -> bool:
    """Whether finding gaps on ordering raises the error or the cost, surely and by much."""

    def rises(new: Floats, old: Floats, share: float) -> bool:
        return bool(mean_interval(new - old, rows.groups).low > share * old.mean())

    new, old = (ends.losses(spec, rows) for ends in (ordered, told))
    return rises(new, old, _ERROR_SHARE) or rises(ordered.costs, told.costs, _COST_SHARE)


def chosen_gaps(problem: Problem) -> tuple[int, ...]:
    """The priced features whose gaps follow from the values that every row has.

    That is the mark of a policy or a person who looked at those, and then chose what to order.
    Blanks that were read as not ordered have been filled, so these are the user's own marking.
    """
    spec, train, random = problem.spec, problem.data.train, np.random.default_rng(0)
    values = train.values[random.permutation(len(train))[:_SAMPLE]]
    gaps = all_missing(spec, values)
    counts, shares = gaps.sum(axis=0), gaps.mean(axis=0)
    enough = np.minimum(counts, len(values) - counts) >= _LEAST_ROWS
    gappy = np.flatnonzero((shares > _FEW_GAPS) & enough & ~spec.prices.free)
    gappy = gappy[np.argsort(shares[gappy], kind="stable")[:_MOST_FEATURES]]
    inputs = values[:, np.isnan(values).mean(axis=0) <= _FEW_GAPS]
    if not (len(gappy) and inputs.size):
        return ()
    # Gaps that come together, as in an outage, must not give each other away.
    for column in inputs.T:
        blank = np.isnan(column)
        column[blank] = random.choice(column[~blank], blank.sum())
    areas = _predictability(inputs, gaps[:, gappy])
    # Four standard errors of an area that is all chance.
    doubt = 4 / np.sqrt(12 * counts[gappy] * (1 - shares[gappy]))
    return tuple(sorted(gappy[areas >= np.maximum(_PREDICTABLE, 0.5 + doubt)].tolist()))


def _predictability(inputs: Floats, gaps: Bools) -> Floats:
    """For each column of `gaps`, the area under a forest's out-of-bag ROC curve."""
    # scikit-learn takes over a second to import.
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.metrics import roc_auc_score

    tried = min(inputs.shape[1], 16)
    forest = RandomForestRegressor(
        40, min_samples_leaf=5, max_depth=8, max_features=tried, oob_score=True, random_state=0
    )
    guesses = forest.fit(inputs, gaps.squeeze() * 1.0).oob_prediction_.reshape(gaps.shape)
    return np.array([roc_auc_score(*pair) for pair in zip(gaps.T, guesses.T, strict=True)])
