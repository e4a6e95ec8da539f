"""How rows would end under each of many stopping λ, found in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.fast_agent import FastAgent
from cwcf_ray.agents.rollout import chunks
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.episodes import STOP, Episodes
from cwcf_ray.problem.states import States


class HeldOut(NamedTuple):
    """Rows, and an agent that never learned from them."""

    agent: FastAgent
    rows: Rows
    encoded: Floats
    # The rows take turns to lack one of these features.
    failing: tuple[int, ...] = ()

    def take(self, index: Ints | slice) -> "HeldOut":
        return self._replace(rows=self.rows.take(index), encoded=self.encoded[index])


class Curve(NamedTuple):
    """Stopping λ x rows."""

    predictions: Ints
    costs: Floats
    purchases: Ints
    # Stopping λ x rows x classes, or x 0 unless they were asked for.
    logits: Floats


def trace(parts: Sequence[HeldOut], stop_lambdas: Floats, *, logits: bool = False) -> Curve:
    """The stopping λ doesn't change the order of purchases, so one pass serves them all."""
    curves = [
        _trace(part.take(at), stop_lambdas, logits)
        for part in parts
        for at in chunks(len(part.rows))
    ]
    return Curve(*(np.concatenate(field, axis=1) for field in zip(*curves, strict=True)))


def _trace(part: HeldOut, stop_lambdas: Floats, logits: bool) -> Curve:
    agent, values, encoded = part.agent, part.rows.values, part.encoded
    unavailable = agent.spec.unavailable(values)
    if part.failing:
        unavailable[np.arange(len(values)), np.resize(part.failing, len(values))] = True
    start = States.start(agent.spec.prices, unavailable, agent.spec.hard_budget)
    shape, outputs = (len(stop_lambdas), len(values)), agent.spec.target.outputs * logits
    curve = Curve(
        predictions=np.zeros(shape, np.int16),
        costs=np.zeros(shape, np.float32),
        purchases=np.zeros(shape, np.int16),
        logits=np.zeros((*shape, outputs), np.float32),
    )
    episodes, going = Episodes(start), np.ones(shape[::-1], bool)

    def choose(rows: Ints) -> Ints:
        states = episodes.states.take(rows)
        found = agent.action_values(encoded[rows], states)
        goes_on = going[rows] & (agent.margins(found, stop_lambdas) > 0)
        row, setting = np.nonzero(going[rows] & ~goes_on)
        at = setting, rows[row]
        curve.predictions[at], curve.costs[at] = found.predictions[row], states.spent[row]
        curve.purchases[at], going[rows] = episodes.counts[rows[row]], goes_on
        curve.logits[at] = found.logits[row, :outputs]
        return np.where(goes_on.any(axis=1), found.best, STOP)[:, None]

    episodes.until_done(choose)
    return curve
