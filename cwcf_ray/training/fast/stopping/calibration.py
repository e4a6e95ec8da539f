"""Choose, on held-out rows, the λ that the policy for each λ stops by."""

from collections.abc import Sequence

import numpy as np

from cwcf_ray.agents.stakes import NEVER
from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import join_rows
from cwcf_ray.training.fast.stopping.curve import HeldOut, trace_settings

# More than a mean objective's, in float32.
_ROUNDING = 1e-6


def can_judge(parts: Sequence[HeldOut]) -> bool:
    """Where the luck of a few rows would decide, each point keeps its own λ or its whole budget."""
    rows = join_rows([part.rows for part in parts])
    return not parts[0].agent.spec.task.few_and_heavy(rows).any()


def excess(changes: Floats, standard_errors: float) -> float:
    """The mean of the rows' changes, charged for the doubt in it."""
    return float(changes.mean() + standard_errors * changes.std() / np.sqrt(len(changes)))


def row_losses(parts: Sequence[HeldOut]) -> list[Floats]:
    """For each setting."""
    rule, rows = parts[0].agent.spec.rule, join_rows([part.rows for part in parts])
    return [rule.losses_of(rows, each) for each in trace_settings(parts, slice(None)).verdicts]


def nearest(stop_lambdas: Floats, lam: float) -> int:
    return int(np.abs(np.log(stop_lambdas / max(lam, stop_lambdas[0]))).argmin())


def calibrated(
    parts: Sequence[HeldOut], stop_lambdas: Floats, lambdas: Sequence[float]
) -> list[int]:
    """A setting for each λ. It is another than its own only if J falls by a standard error."""
    spec, rows = parts[0].agent.spec, join_rows([part.rows for part in parts])
    curve = trace_settings(parts, slice(None))

    def objectives(setting: int, lam: float) -> Floats:
        """Each row's J. One setting at a time, as all at once would take more room than a table."""
        losses = spec.rule.losses_of(rows, curve.verdicts[setting])
        return spec.objective(losses, curve.costs[setting], lam)

    errors = np.array([objectives(at, 0).mean() for at in range(len(stop_lambdas))])
    costs = curve.costs.mean(axis=1, dtype=np.float64)
    chosen, lowest = {}, 0
    # Settings ascend, and so do the λ here: a larger λ never buys more than a smaller one.
    for lam in sorted(lambdas):
        # If purchases were free, the luck of a row or two would justify any number of them.
        rate = max(lam, stop_lambdas[0])
        usual = objectives(max(lowest, nearest(stop_lambdas, lam)), rate)
        # An excess is at least the mean change, so most settings need no look at their rows.
        changes = spec.objective(errors, costs, rate) - usual.mean() - _ROUNDING
        least = np.inf, lowest
        for at in (lowest + np.argsort(changes[lowest:])).tolist():
            if changes[at] <= least[0]:
                least = min(least, (excess(objectives(at, rate) - usual, 1), at))
        lowest = least[1]
        # Nor does it pay for purchases that remove no held-out error.
        cheapest = int(np.flatnonzero(errors <= errors[lowest:].min())[-1])
        is_never = stop_lambdas[cheapest] == NEVER
        lowest = cheapest if is_never else _middle_of_its_like(curve.costs, cheapest, lowest)
        chosen[lam] = lowest
    return [chosen[lam] for lam in lambdas]


def _middle_of_its_like(costs: Floats, setting: int, lowest: int) -> int:
    """Of the settings that buy the same, that one leaves most room for rows that differ."""
    alike = [at for at in range(lowest, setting) if np.array_equal(costs[at], costs[setting])]
    return alike[len(alike) // 2] if alike else setting
