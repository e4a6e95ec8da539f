"""What a policy buys: how often, in what order, and how its first decisions branch."""

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.text import rounded
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.settings.base import Frozen

_TREE_DEPTH = 4
_BRANCHES = 3
_SMALLEST_BRANCH = 0.03


class FeatureUse(Frozen):
    # A position in the price list.
    feature: int
    # The share of rows that buy it, and the share of those that get nothing for it.
    share: float
    missing_share: float
    # 1 is the first purchase.
    mean_position: float


class Branch(Frozen):
    """A decision, with the share of all rows that reach it."""

    # A feature to buy, or else a class to answer, which is 0 for any number.
    # With neither, it stands for rarer decisions.
    feature: int | None = None
    answer: int | None = None
    share: float
    # The usual values here of the purchase before, in words.
    after: str = ""
    branches: tuple["Branch", ...] = ()


class Habits(Frozen):
    # Most bought first. Features never bought are left out.
    features: tuple[FeatureUse, ...]
    # How many rows buy 0, 1, 2, ... features.
    histogram: tuple[int, ...]
    # The share of all purchases that came back missing.
    missing_share: float
    tree: tuple[Branch, ...]


def observe_habits(spec: ProblemSpec, values: Floats, outcomes: Outcomes) -> Habits:
    made = outcomes.purchases != STOP
    rows, steps = np.nonzero(made)
    features = outcomes.purchases[rows, steps]
    size = len(spec.prices)
    counts = np.bincount(features, minlength=size)
    positions = np.bincount(features, steps + 1, size)
    missing = np.bincount(features, all_missing(spec, values)[rows, features], size)
    return Habits(
        features=tuple(
            FeatureUse(
                feature=feature,
                share=counts[feature] / len(values),
                missing_share=missing[feature] / counts[feature],
                mean_position=positions[feature] / counts[feature],
            )
            for feature in np.lexsort((positions, -counts)).tolist()
            if counts[feature]
        ),
        histogram=np.bincount(made.sum(axis=1)).tolist(),
        missing_share=float(missing.sum() / max(1, len(features))),
        tree=_branches(spec, values, outcomes, np.arange(len(values)), 0),
    )


def all_missing(spec: ProblemSpec, values: Floats) -> Bools:
    gaps = np.isnan(values)
    return np.column_stack([gaps[:, list(f.columns)].all(axis=1) for f in spec.prices.features])


def _branches(
    spec: ProblemSpec, values: Floats, outcomes: Outcomes, rows: Ints, step: int
) -> tuple[Branch, ...]:
    """The decisions of `rows`, which have all made the same `step` purchases."""
    size = len(spec.prices)
    actions = size + (
        np.zeros(len(rows), int) if spec.is_regression else outcomes.predictions[rows]
    )
    if step < outcomes.purchases.shape[1]:
        purchases = outcomes.purchases[rows, step]
        actions = np.where(purchases == STOP, actions, purchases)
    counts = np.bincount(actions)
    commonest = np.argsort(-counts, kind="stable")[:_BRANCHES]
    shown = [int(a) for a in commonest if counts[a] >= _SMALLEST_BRANCH * len(values)]
    branches = []
    for action in shown:
        taking = rows[actions == action]
        goes_on = action < size and step + 1 < _TREE_DEPTH
        after = ""
        if step and len(taking) < len(rows):
            after = _usual_values(spec, values, taking, outcomes.purchases[rows[0], step - 1])
        branches.append(
            Branch(
                feature=action if action < size else None,
                answer=None if action < size else action - size,
                share=len(taking) / len(values),
                after=after,
                branches=_branches(spec, values, outcomes, taking, step + 1) if goes_on else (),
            )
        )
    if shown and (others := len(rows) - counts[shown].sum()):
        branches.append(Branch(share=others / len(values)))
    return tuple(branches)


def _usual_values(spec: ProblemSpec, values: Floats, rows: Ints, feature: int) -> str:
    columns = spec.prices.features[feature].columns
    if len(columns) > 1:
        return ""
    column, seen = spec.schema.columns[columns[0]], values[rows, columns[0]]
    present = seen[~np.isnan(seen)]
    if 2 * len(present) < len(seen):
        return f"{column.name} mostly missing"
    if column.kind == "numeric":
        ends = np.quantile(present, [0.1, 0.9], method="nearest").tolist()
        ends = [end + column.offset for end in ends]
        low, high = (f"{end:.0f}" if end.is_integer() else rounded(end) for end in ends)
        return f"{column.name} mostly {low}" + ("" if low == high else f" to {high}")
    codes, counts = np.unique(present.astype(np.int64), return_counts=True)
    usual = [codes[i] for i in np.argsort(-counts)[:3] if counts[i] >= 0.15 * counts.max()]
    names = [column.categories[code] if code >= 0 else "a new category" for code in usual]
    return f"{column.name} mostly {' or '.join(names)}"
