"""Set each operating point's dial, the λ that it really acts on, from validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cwcf_ray.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.learning import scoring
from cwcf_ray.policy.fast_agent import FastAgent
from cwcf_ray.policy.rollout import play

_CHUNK = 2048
_PROBABILITY_ROWS = 6000
# So dear that nothing is bought.
_NEVER = 1e30


@dataclass(frozen=True)
class Curve:
    """Rows x dials: how each row would end with the dial at each setting."""

    dials: Floats
    predictions: Ints
    costs: Floats
    purchases: Ints


def trace(agent: FastAgent, values: Floats, dials: Floats) -> Curve:
    """The dial doesn't change the order of purchases, so one pass serves every setting."""
    shape = (len(values), len(dials))
    predictions, purchases = np.zeros(shape, np.int16), np.zeros(shape, np.int16)
    costs = np.zeros(shape, np.float32)
    blend = agent.blend(dials)
    for start in range(0, len(values), _CHUNK):
        chunk = values[start : start + _CHUNK]
        rows = np.arange(start, start + len(chunk))
        encoded, states = agent.encoding.encode(chunk), scoring.initial_states(agent.terms, chunk)
        running = np.ones((len(rows), len(dials)), bool)
        for step in range(len(agent.terms.prices) + 1):
            appraisal = agent.appraise(encoded, states)
            going = appraisal.gains @ blend > appraisal.charge[:, None] * dials
            row, dial = np.nonzero(running & ~going)
            at = rows[row], dial
            predictions[at] = appraisal.predictions[row]
            costs[at], purchases[at] = states.spent[row], step
            running &= going
            left = np.flatnonzero(running.any(axis=1))
            if not len(left):
                break
            rows, running, encoded, states = (
                rows[left],
                running[left],
                encoded[left],
                states.take(left),
            )
            states.buy(np.arange(len(rows)), appraisal.best[left])
    return Curve(dials, predictions, costs, purchases)


class Calibration:
    def __init__(self, agent: FastAgent, rows: Rows) -> None:
        self._agent, self._rows = agent, rows
        low, high = np.log(agent.heads[0] / 2), np.log(agent.heads[-1] * 2)
        dials = np.append(np.exp(np.arange(low, high, 0.03)), _NEVER)
        self._curve = curve = trace(agent, rows.values, dials)
        self._losses = agent.terms.loss.astype(np.float32)[rows.labels[:, None], curve.predictions]
        if rows.weights is not None:
            self._losses *= rows.weights[:, None]

    def for_lambdas(self, lambdas: Sequence[float]) -> list[FastAgent]:
        """Each dial leaves its own λ only as far as the gain beats one paired standard error."""
        errors = self._losses.mean(axis=0, dtype=np.float64)
        chosen, lowest = {}, 0
        # Dials ascend, and so do the λ here: a larger λ never buys more than a smaller one.
        for lam in sorted(lambdas):
            costs = self._curve.costs[:, lowest:] / self._agent.terms.prices.largest
            nominal = max(0, self._nearest(lam) - lowest)
            lowest += _best_beyond_doubt(self._losses[:, lowest:] + lam * costs, nominal, 1)
            # Nor does it pay for purchases that remove no validation error.
            lowest = int(np.flatnonzero(errors <= errors[lowest:].min())[-1])
            chosen[lam] = self._set(lowest)
        return [chosen[lam] for lam in lambdas]

    def as_trained(self, lambdas: Sequence[float]) -> list[FastAgent]:
        return [self._set(self._nearest(lam)) for lam in lambdas]

    def _nearest(self, lam: float) -> int:
        dials = self._curve.dials
        return int(np.abs(np.log(dials / max(lam, dials[0]))).argmin())

    def for_mean_budget(self, budget: float) -> FastAgent:
        """Spend the budget, unless a cheaper setting makes clearly fewer mistakes."""
        costs = self._curve.costs.mean(axis=0, dtype=np.float64)
        within = np.flatnonzero(costs <= budget)
        fullest = int(costs[within].argmax())
        return self._set(int(within[_best_beyond_doubt(self._losses[:, within], fullest, 2)]))

    def _set(self, index: int) -> FastAgent:
        agent = replace(self._agent, dial=float(self._curve.dials[index]))
        rows, counts = _by_class(self._rows)
        logits = np.log(play(agent, rows.values).probabilities + 1e-30) - agent.offsets
        if not agent.offsets.any():
            # With equal stakes the answer must stay the likeliest class, which a bias could upset.
            temperature = scoring.fit_temperature(logits, rows.labels, counts=counts)
            return replace(agent, temperature=temperature)
        temperature, bias = scoring.fit_probabilities(logits, rows.labels, agent.offsets, counts)
        return replace(agent, temperature=temperature, bias=bias)


def _by_class(rows: Rows) -> tuple[Rows, Floats]:
    """A sample that keeps a rare class whole, and how many rows each of its own stands for."""
    sizes = np.bincount(rows.labels)
    chance = np.minimum(1, _PROBABILITY_ROWS / len(sizes) / sizes[rows.labels])
    kept = np.flatnonzero(np.random.default_rng(0).random(len(rows)) < chance)
    return rows.take(kept), sizes[rows.labels[kept]] / np.bincount(rows.labels[kept])[
        rows.labels[kept]
    ]


def _best_beyond_doubt(losses: Floats, default: int, standard_errors: float) -> int:
    """The column of least mean, each charged for the doubt in its difference from `default`."""
    doubt = (losses - losses[:, [default]]).std(axis=0) / np.sqrt(len(losses))
    return int((losses.mean(axis=0) + standard_errors * doubt).argmin())
