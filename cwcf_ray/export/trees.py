"""Trees, as the standard's operator for them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import numpy_helper

from cwcf_ray.agents.predictors.stand_ins import mean_beliefs
from cwcf_ray.core.arrays import Bools, Floats, Ints, look_up
from cwcf_ray.export.functions import replaces
from cwcf_ray.export.graph import ML
from cwcf_ray.export.tensor import Tensor
from cwcf_ray.tasks.task import Task
from cwcf_ray.trees.stand_ins import WEIGHTS
from cwcf_ray.trees.trees import CATEGORICAL, LEAF, MISSING_GOES_LEFT, Trees, tree_scores


@replaces(tree_scores)
def _scores(values: Any, trees: Trees, outputs: int) -> Any:
    if not len(trees.roots):
        return np.zeros((1, outputs))
    # The operator has no test of a set, so each set becomes an input that is 0 for its members.
    inputs, width = [values], values.shape[1]
    columns, numbers = trees.columns.copy(), trees.numbers.copy()
    for column, nodes, outside, places in _sets(trees):
        codes = values[:, column]
        rows = np.where(codes >= 0, np.minimum(codes, len(outside) - 1), -1).astype(np.int64)
        inputs.append(look_up(rows, outside))
        columns[nodes], numbers[nodes] = width + places, 0.5
        width += outside.shape[1]
    trees = replace(trees, columns=columns, numbers=numbers)
    return _sum_of_leaves(np.hstack(inputs, dtype=np.float64), trees, outputs)


@replaces(mean_beliefs)
def _mean_beliefs(
    values: Any, lacking: Any, stand_ins: Floats, outputs: Callable[[Any], Any], task: Task
) -> Any:
    """The trees run once, on one copy of each complete row and on all the copies of any other."""
    graph, count = values.graph, len(WEIGHTS)
    used = lacking.any(axis=1, keepdims=True) | (np.arange(count) == 0)
    rows, turns = (
        graph.add("Gather", graph.add("NonZero", used.name), np.array(at)) for at in (0, 1)
    )
    gaps, own = (graph.add("Gather", each.name, rows) for each in (lacking, values))
    filled = graph.add("Where", gaps, graph.add("Gather", stand_ins, turns), own)
    each: Any = task.belief(outputs(Tensor(graph, filled, values.example)))
    # A copy that was not made is read from the one before it.
    flat = graph.add("Reshape", used.astype(np.int64).name, np.array([-1]))
    places = graph.add("Sub", graph.add("CumSum", flat, np.array(0)), np.array(1))
    places = graph.add("Reshape", places, np.array([-1, count]))
    beliefs = each.apply("Gather", np.zeros((1, count, task.outputs), each.dtype), places)
    return task.mixed(beliefs, WEIGHTS)


def _sets(trees: Trees) -> Iterator[tuple[int, Ints, Bools, Ints]]:
    """By column: its nodes that test a set, codes x distinct sets, and each node's set.

    The last code is in no set.
    """
    tests = (trees.flags == CATEGORICAL) & (trees.columns != LEAF)
    for column in np.unique(trees.columns[tests]).tolist():
        nodes = np.flatnonzero(tests & (trees.columns == column))
        sets = trees.numbers[nodes].astype(np.int64)
        starts, lengths = trees.set_starts[sets], np.diff(trees.set_starts)[sets]
        words = np.zeros((len(nodes), lengths.max()), "<u4")
        for own, start, length in zip(words, starts, lengths, strict=True):
            own[:length] = trees.set_words[start : start + length]
        distinct, places = np.unique(words, axis=0, return_inverse=True)
        inside = np.unpackbits(distinct.view(np.uint8), axis=1, bitorder="little").T
        yield column, nodes, np.pad(inside, ((0, 1), (0, 0))) == 0, places.ravel()


def _sum_of_leaves(inputs: Any, trees: Trees, outputs: int) -> Any:
    """Every split's number is a threshold. Each tree is a run of nodes."""
    columns, numbers, is_leaf = trees.columns, trees.numbers, ~trees.is_split
    tree = np.searchsorted(trees.roots, np.arange(len(columns)), side="right") - 1
    own = np.arange(len(columns)) - trees.roots[tree]
    left, right = np.where(is_leaf, 0, trees.lefts - trees.roots[tree] + [[0], [1]])
    sums = inputs.apply(
        "TreeEnsembleRegressor",
        np.zeros((1, outputs), np.float32),
        domain=ML,
        n_targets=outputs,
        nodes_treeids=tree.tolist(),
        nodes_nodeids=own.tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=np.where(is_leaf, 0, columns).tolist(),
        nodes_values_as_tensor=numpy_helper.from_array(numbers.astype(np.float64)),
        nodes_truenodeids=left.tolist(),
        nodes_falsenodeids=right.tolist(),
        nodes_missing_value_tracks_true=(trees.flags == MISSING_GOES_LEFT).astype(int).tolist(),
        target_treeids=tree[is_leaf].tolist(),
        target_nodeids=own[is_leaf].tolist(),
        target_ids=(tree[is_leaf] % outputs).tolist(),
        target_weights_as_tensor=numpy_helper.from_array(numbers[is_leaf].astype(np.float64)),
    )
    return sums.astype(np.float64)
