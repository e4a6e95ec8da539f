"""Choose, on validation rows, the λ that each operating point stops by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cwcf_ray.agents.fast_agent import FastAgent
from cwcf_ray.agents.rollout import chunks, play
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.episodes import STOP, Episodes
from cwcf_ray.training.validation import fit_probabilities, fit_temperature

_PROBABILITY_ROWS = 6000
# So dear that nothing is bought.
_NEVER = 1e30


@dataclass(frozen=True)
class Curve:
    """Stopping λ x rows: how each row would end under each."""

    stop_lambdas: Floats
    predictions: Ints
    costs: Floats
    purchases: Ints


def trace(agent: FastAgent, values: Floats, stop_lambdas: Floats) -> Curve:
    """The stopping λ doesn't change the order of purchases, so one pass serves them all."""
    shape = (len(stop_lambdas), len(values))
    predictions, purchases = np.zeros(shape, np.int16), np.zeros(shape, np.int16)
    costs = np.zeros(shape, np.float32)

    def trace_chunk(chunk: slice) -> None:
        encoded = agent.encoding.encode(values[chunk])
        episodes = Episodes(agent.spec.start(values[chunk]))
        going = np.ones((len(encoded), len(stop_lambdas)), bool)

        def choose(rows: Ints) -> Ints:
            states = episodes.states.take(rows)
            found = agent.action_values(encoded[rows], states)
            goes_on = going[rows] & (agent.margins(found, stop_lambdas) > 0)
            row, setting = np.nonzero(going[rows] & ~goes_on)
            at = setting, chunk.start + rows[row]
            predictions[at], costs[at] = found.predictions[row], states.spent[row]
            purchases[at], going[rows] = episodes.counts[rows[row]], goes_on
            return np.where(goes_on.any(axis=1), found.best, STOP)[:, None]

        episodes.until_done(choose)

    for chunk in chunks(len(values)):
        trace_chunk(chunk)
    return Curve(stop_lambdas, predictions, costs, purchases)


class Calibration:
    def __init__(self, agent: FastAgent, rows: Rows) -> None:
        self._agent, self._rows = agent, rows
        low, high = np.log(agent.trained_lambdas[0] / 2), np.log(agent.trained_lambdas[-1] * 2)
        settings = np.append(np.exp(np.arange(low, high, 0.03)), _NEVER)
        self._curve = trace(agent, rows.values, settings)
        self._errors = np.array([self._objectives(at, 0).mean() for at in range(len(settings))])

    def for_lambdas(self, lambdas: Sequence[float]) -> list[FastAgent]:
        """Each stops by another λ than its own only if J falls by over one standard error."""
        errors, chosen, lowest = self._errors, {}, 0
        # Settings ascend, and so do the λ here: a larger λ never buys more than a smaller one.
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
        settings = self._curve.stop_lambdas
        return int(np.abs(np.log(settings / max(lam, settings[0]))).argmin())

    def _objectives(self, setting: int, lam: float) -> Floats:
        """Each row's J. One setting at a time, as all at once would take more room than a table."""
        spec, curve = self._agent.spec, self._curve
        losses = spec.target.losses(self._rows, curve.predictions[setting])
        return spec.objective(losses, curve.costs[setting], lam)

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
            # With equal weights the answer must stay the likeliest class, which a bias could upset.
            temperature = fit_temperature(logits, rows.labels, counts=counts)
            return replace(agent, temperature=temperature)
        temperature, bias = fit_probabilities(logits, rows.labels, agent.offsets, counts)
        return replace(agent, temperature=temperature, bias=bias)


def _by_class(rows: Rows) -> tuple[Rows, Floats]:
    """A sample that keeps a rare class whole, and how many rows each of its own stands for."""
    sizes = np.bincount(rows.labels)
    chance = np.minimum(1, _PROBABILITY_ROWS / len(sizes) / sizes[rows.labels])
    kept = np.flatnonzero(np.random.default_rng(0).random(len(rows)) < chance)
    sample = rows.take(kept)
    return sample, sizes[sample.labels] / np.bincount(sample.labels)[sample.labels]
