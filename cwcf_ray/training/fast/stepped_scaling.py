"""The "stepped" scaling: standard scores that also jump wherever boosted trees cut a column.

A network needs many rows to learn a sharp threshold, such as a clinical one. A tree needs few.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from cwcf_ray.agents.encoding import ColumnCode, Encoding
from cwcf_ray.problem.problem import Problem
from cwcf_ray.training.fast.plan import Scaling
from cwcf_ray.training.fast.warm_start import fit_trees
from cwcf_ray.training.scaling import fit_encoding

# The jump at a cut that has all of its column's gain, and the least share that gets a jump.
_JUMP = 3.0
_LEAST_SHARE = 0.05


def fit_any_encoding(problem: Problem, scaling: Scaling, seed: int) -> Encoding:
    if scaling != "stepped":
        return fit_encoding(problem, scaling)
    gains: dict[int, dict[float, float]] = defaultdict(lambda: defaultdict(float))
    for tree in fit_trees(problem, seed).dump_model()["tree_info"]:
        for split in _numeric_splits(tree["tree_structure"]):
            gains[split["split_feature"]][split["threshold"]] += split["split_gain"]
    codes = enumerate(fit_encoding(problem, "standard").columns)
    return Encoding([with_steps(code, gains[at]) for at, code in codes], problem.spec.prices)


def with_steps(code: ColumnCode, gain_at_cut: dict[float, float]) -> ColumnCode:
    total = sum(gain_at_cut.values())
    if len(code.knots) <= 2 or not total:
        return code
    cuts, shares = np.array(list(gain_at_cut)), np.array(list(gain_at_cut.values())) / total
    # A cut beyond the curve only parts the missing values, which have a channel of their own.
    kept = (shares >= _LEAST_SHARE) & (cuts < code.knots[-1])
    cuts, jumps = cuts[kept], _JUMP * np.sqrt(shares[kept])
    knots = np.unique([*code.knots, *cuts, *np.nextafter(cuts, np.inf)])
    mean = np.interp(0, code.levels, code.knots)
    added = (knots[:, None] > cuts) @ jumps - (mean > cuts) @ jumps
    levels = np.interp(knots, code.knots, code.levels) + added
    curve = {"knots": tuple(knots.tolist()), "levels": tuple(levels.tolist())}
    return code.model_copy(update=curve)


def _numeric_splits(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if "split_feature" in node:
        if node["decision_type"] == "<=":
            yield node
        yield from _numeric_splits(node["left_child"])
        yield from _numeric_splits(node["right_child"])
