"""Set each operating point's stop_lambda, the λ that it really acts on, from validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cwcf_ray.agents.fast_agent import FastAgent
from cwcf_ray.agents.rollout import CHUNK, play, start_states
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.training import validation as scoring

_PROBABILITY_ROWS = 6000
# So dear that nothing is bought.
_NEVER = 1e30


@dataclass(frozen=True)
class Curve:
    """Dials x rows: how each row would end with the stop_lambda at each setting."""

    stop_lambdas: Floats
    predictions: Ints
    costs: Floats
    purchases: Ints


def trace(agent: FastAgent, values: Floats, stop_lambdas: Floats) -> Curve:
    """The stop_lambda doesn't change the order of purchases, so one pass serves every setting."""
    shape = (len(stop_lambdas), len(values))
    predictions, purchases = np.zeros(shape, np.int16), np.zeros(shape, np.int16)
    costs = np.zeros(shape, np.float32)
    blend = agent.blend(stop_lambdas)
    for start in range(0, len(values), CHUNK):
        chunk = values[start : start + CHUNK]
        rows = np.arange(start, start + len(chunk))
        encoded, states = agent.encoding.encode(chunk), start_states(agent.spec, chunk)
        running = np.ones((len(rows), len(stop_lambdas)), bool)
        for step in range(len(agent.spec.prices) + 1):
            appraisal = agent.appraise(encoded, states)
            going = appraisal.gains @ blend > appraisal.charge[:, None] * stop_lambdas
            row, stop_lambda = np.nonzero(running & ~going)
            at = stop_lambda, rows[row]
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
    return Curve(stop_lambdas, predictions, costs, purchases)


class Calibration:
    def __init__(self, agent: FastAgent, rows: Rows) -> None:
        self._agent, self._rows = agent, rows
        low, high = np.log(agent.heads[0] / 2), np.log(agent.heads[-1] * 2)
        stop_lambdas = np.append(np.exp(np.arange(low, high, 0.03)), _NEVER)
        self._curve = trace(agent, rows.values, stop_lambdas)
        self._errors = np.array([self._objectives(at, 0).mean() for at in range(len(stop_lambdas))])

    def for_lambdas(self, lambdas: Sequence[float]) -> list[FastAgent]:
        """Each stop_lambda leaves its own λ only as far as the gain beats one paired standard error."""
        errors, chosen, lowest = self._errors, {}, 0
        # Dials ascend, and so do the λ here: a larger λ never buys more than a smaller one.
        for lam in sorted(lambdas):
            nominal = max(lowest, self._nearest(lam))
            lowest = self._best_beyond_doubt(range(lowest, len(errors)), nominal, lam, 1)
            # Nor does it pay for purchases that remove no validation error.
            lowest = int(np.flatnonzero(errors <= errors[lowest:].min())[-1])
            chosen[lam] = self._set(lowest)
        return [chosen[lam] for lam in lambdas]

    def as_trained(self, lambdas: Sequence[float]) -> list[FastAgent]:
        return [self._set(self._nearest(lam)) for lam in lambdas]

    def for_mean_budget(self, budget: float) -> FastAgent:
        """Spend the budget, unless a cheaper setting makes clearly fewer mistakes."""
        costs = self._curve.costs.mean(axis=1, dtype=np.float64)
        within = np.flatnonzero(costs <= budget)
        fullest = int(within[costs[within].argmax()])
        return self._set(self._best_beyond_doubt(within.tolist(), fullest, 0, 2))

    def _nearest(self, lam: float) -> int:
        stop_lambdas = self._curve.stop_lambdas
        return int(np.abs(np.log(stop_lambdas / max(lam, stop_lambdas[0]))).argmin())

    def _objectives(self, setting: int, lam: float) -> Floats:
        """Each row's J. One setting at a time, as all at once would take more room than a table."""
        spec, curve = self._agent.spec, self._curve
        losses = spec.losses(self._rows, curve.predictions[setting])
        objectives: Floats = losses + lam / spec.prices.largest * curve.costs[setting]
        return objectives

    def _best_beyond_doubt(
        self, settings: Sequence[int], default: int, lam: float, standard_errors: float
    ) -> int:
        """The setting of least J, each charged for the doubt in its difference from `default`."""
        usual = self._objectives(default, lam)

        def excess(setting: int) -> float:
            change = self._objectives(setting, lam) - usual
            return float(change.mean() + standard_errors * change.std() / np.sqrt(len(change)))

        return min(settings, key=excess)

    def _set(self, index: int) -> FastAgent:
        agent = replace(self._agent, stop_lambda=float(self._curve.stop_lambdas[index]))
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
    sample = rows.take(kept)
    return sample, sizes[sample.labels] / np.bincount(sample.labels)[sample.labels]
