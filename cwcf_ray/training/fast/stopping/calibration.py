"""Choose, on held-out rows, the λ that each operating point stops by."""

from collections.abc import Sequence

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import join_rows
from cwcf_ray.training.fast.stopping.curve import HeldOut, trace

# So dear that nothing is bought.
_NEVER = 1e30


class Calibration:
    """Its methods choose among `stop_lambdas`, by position."""

    def __init__(self, parts: Sequence[HeldOut]) -> None:
        self._parts, self._agent = parts, parts[0].agent
        self._rows, trained = join_rows([p.rows for p in parts]), self._agent.trained_lambdas
        low, high = np.log(trained[0] / 2), np.log(trained[-1] * 2)
        # With rounds, each stopping λ takes a pass of its own.
        step = 0.08 if parts[0].rounds else 0.03
        self.stop_lambdas = np.append(np.exp(np.arange(low, high, step)), _NEVER)
        self._curve = trace(parts, self.stop_lambdas)
        settings = range(len(self.stop_lambdas))
        self._errors = np.array([self._objectives(at, 0).mean() for at in settings])
        # Where the luck of a few rows would decide, each point keeps its own λ or its whole budget.
        self._can_judge = not self._agent.spec.task.few_and_heavy(self._rows).any()

    def for_lambdas(self, lambdas: Sequence[float]) -> list[int]:
        """Each stops by another λ than its own only if J falls by over one standard error."""
        if not self._can_judge:
            return list(map(self.nearest, lambdas))
        errors, chosen, lowest = self._errors, {}, 0
        # Settings ascend, and so do the λ here: a larger λ never buys more than a smaller one.
        for lam in sorted(lambdas):
            nominal = max(lowest, self.nearest(lam))
            lowest = self._best_beyond_doubt(range(lowest, len(errors)), nominal, lam, 1)
            # Nor does it pay for purchases that remove no held-out error.
            cheapest = int(np.flatnonzero(errors <= errors[lowest:].min())[-1])
            chosen[lam] = lowest = self._middle_of_its_like(cheapest, lowest)
        return [chosen[lam] for lam in lambdas]

    def for_mean_budgets(self, budgets: Sequence[float], others: Sequence[HeldOut]) -> list[int]:
        """Spend each budget, unless a cheaper setting makes clearly fewer mistakes.

        The `others` must keep within it too.
        """
        curves = [self._curve, *(trace([other], self.stop_lambdas) for other in others if budgets)]
        costs = np.max([curve.costs.mean(axis=1, dtype=np.float64) for curve in curves], axis=0)
        chosen = []
        for budget in budgets:
            # The curve's costs are float32, in which 0.3 is more than 0.3.
            within = np.flatnonzero(costs <= max(budget, float(np.float32(budget))))
            fullest = int(within[costs[within].argmax()])
            allowed = within.tolist() if self._can_judge else [fullest]
            chosen.append(self._best_beyond_doubt(allowed, fullest, 0, 2))
        return chosen

    def nearest(self, lam: float) -> int:
        settings = self.stop_lambdas
        return int(np.abs(np.log(settings / max(lam, settings[0]))).argmin())

    def probabilities(self, settings: Sequence[int]) -> list[tuple[float, Floats | float]]:
        """The temperature and the bias for each."""
        task, random = self._agent.spec.task, np.random.default_rng(0)
        sizes, parts = np.bincount(task.class_of(self._rows.labels)), []
        # This sample keeps a rare class whole.
        chances = task.calibration_rows / len(sizes) / np.maximum(sizes, 1)
        for part in self._parts:
            drawn = random.random(len(part.rows)) < chances[task.class_of(part.rows.labels)]
            parts.append(part.take(np.flatnonzero(drawn)))
        labels = np.concatenate([part.rows.labels for part in parts])
        classes = task.class_of(labels)
        counts = sizes[classes] / np.bincount(classes)[classes]
        ends = trace(parts, self.stop_lambdas[list(settings)], logits=True).logits
        return [task.fit_calibration(logits, labels, counts) for logits in ends]

    def _middle_of_its_like(self, setting: int, lowest: int) -> int:
        """Of the settings that buy the same, the last is at an edge that the policy may be past."""
        costs = self._curve.costs
        if self.stop_lambdas[setting] == _NEVER:
            return setting
        alike = [at for at in range(lowest, setting) if np.array_equal(costs[at], costs[setting])]
        return alike[len(alike) // 2] if alike else setting

    def _objectives(self, setting: int, lam: float) -> Floats:
        """Each row's J. One setting at a time, as all at once would take more room than a table."""
        spec, curve = self._agent.spec, self._curve
        losses = spec.rule.losses_of(self._rows, curve.verdicts[setting])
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
