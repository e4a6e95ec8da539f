"""Find the cases for which a feature was hardly ever ordered, with a small tree."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.support import Condition, Region

_MOST_LEAVES = 12
_MOST_CATEGORIES = 12
# These bound the time: the cells that all trees learn from, and each one's columns and rows.
_CELLS, _MOST_COLUMNS, _ROWS = 6_000_000, 48, (2000, 50_000)
# The nats that a split must gain, beyond what the best of so many gains by chance.
_EVIDENCE = 4.0


def is_hardly_ever(recorded: int, rows: int) -> bool:
    """None of 21 rows, 2% of 500 or 0.6% of 10,000: a smaller share will do of more rows."""
    return recorded < math.sqrt(rows) / 1.5 - 3


def unexplored_regions(
    spec: ProblemSpec, filled: Floats, blank: Bools
) -> Iterator[tuple[Region, ...]]:
    """For each feature. Its conditions ask only about more recorded ones, so none is a circle."""
    counts, random = blank.sum(axis=0), np.random.default_rng(0)
    most = np.clip(_CELLS // _MOST_COLUMNS // (counts > 0).sum().clip(1), *_ROWS)
    sample = random.permutation(len(filled))[:most]
    inputs, columns, codes = _inputs(spec, filled[sample])
    for feature, count in enumerate(counts.tolist()):
        recorded = ~blank[:, feature]
        if count == len(filled):
            yield (Region(conditions=(), rows=count, recorded=0),)
            continue
        if not is_hardly_ever(0, count):
            yield ()
            continue
        earlier = np.flatnonzero(counts[spec.prices.feature_of_column[columns]] < count)
        usable = _most_telling(inputs, earlier, recorded[sample])
        nodes = _grow(inputs[:, usable], recorded[sample]) if len(usable) else None
        walk = _Walk(nodes, columns[usable], codes[usable], filled, recorded)
        yield tuple(walk.regions(0, np.arange(len(filled)), ()))


def _inputs(spec: ProblemSpec, values: Floats) -> tuple[Floats, Ints, Floats]:
    """Numbers, and a flag for each common category. With them, their columns and any codes."""
    found: list[tuple[Any, int, float]] = []
    for at, (column, own) in enumerate(zip(spec.schema.columns, values.T, strict=True)):
        if column.kind == "numeric":
            lowest = np.nanmin(own, initial=0)
            found.append((np.nan_to_num(own, nan=2 * lowest - 1), at, np.nan))
        else:
            codes, counts = np.unique(own[~np.isnan(own)], return_counts=True)
            commonest = codes[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
            found += [(own == code, at, code) for code in commonest]
    inputs = np.array([each[0] for each in found], np.float32).reshape(len(found), len(values))
    return inputs.T, np.array([each[1] for each in found], int), np.array([e[2] for e in found])


def _most_telling(inputs: Floats, usable: Ints, recorded: Bools) -> Ints:
    if len(usable) <= _MOST_COLUMNS:
        return usable
    own = inputs[:, usable].astype(np.float64)
    strength = np.abs((recorded - recorded.mean()) @ own) / (own.std(axis=0) + 1e-30)
    return usable[np.argsort(-strength, kind="stable")[:_MOST_COLUMNS]]


def _grow(inputs: Floats, recorded: Bools) -> Any:
    bits = (_EVIDENCE + math.log(inputs.size)) / math.log(2)
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=_MOST_LEAVES,
        min_impurity_decrease=bits / len(inputs),
        random_state=0,
    )
    return tree.fit(inputs, recorded).tree_


class _Walk:
    """Sends all the rows down a tree that a sample of them grew."""

    def __init__(
        self, nodes: Any, columns: Ints, codes: Floats, values: Floats, recorded: Bools
    ) -> None:
        self._nodes, self._columns, self._codes = nodes, columns, codes
        self._values, self._recorded = values, recorded

    def regions(self, node: int, rows: Ints, path: tuple[Condition, ...]) -> Iterator[Region]:
        nodes, recorded = self._nodes, int(self._recorded[rows].sum())
        whole = Region(conditions=path, rows=len(rows), recorded=recorded)
        if nodes is None or nodes.children_left[node] < 0 or not recorded:
            if is_hardly_ever(recorded, len(rows)):
                yield whole
            return
        column, code = (each[nodes.feature[node]].item() for each in (self._columns, self._codes))
        is_category, own = not math.isnan(code), self._values[rows, column]
        value = code if is_category else float(np.float32(nodes.threshold[node]))
        yes, found = own == value if is_category else own > value, list[Region]()
        for holds, child in ((False, nodes.children_left), (True, nodes.children_right)):
            if len(part := rows[yes == holds]):
                fields = {"column": column, "value": value, "is_category": is_category}
                condition = Condition(**fields, holds=holds, share=len(part) / len(rows))
                found += self.regions(child[node], part, (*path, condition))
        # Parts that are all unexplored are one region.
        yield from [whole] if sum(region.rows for region in found) == len(rows) else found
