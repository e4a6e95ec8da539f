"""Make a policy that learned from weighted rows state the classes' own probabilities."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.encoding import ColumnCode, Encoding
from cwcf_ray.agents.protocol_agent import ProtocolAgent
from cwcf_ray.agents.rollout import OperatingPoint, Outcomes, chunks
from cwcf_ray.agents.unweighting import Unweighting, visible
from cwcf_ray.core.arrays import Floats, Ints, softmax
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import Problem

_SAMPLE = 6000
_DEEPEST = 5
_LEAF_ROWS = 15
# Added to weights, whose mean is 1, so that their logarithms are finite.
_LEAST_WEIGHT = 1e-6
# How firmly the fit is held to scales of 1 and no bias. It matters only when rows are few.
_PRIOR = 2.0


class _Sample(NamedTuple):
    """Rows with common classes thinned, and how many rows each stands for."""

    rows: Rows
    counts: Floats

    @classmethod
    def of(cls, rows: Rows, classes: int) -> "_Sample":
        chances = np.minimum(1, _SAMPLE / classes / np.bincount(rows.labels)[rows.labels])
        kept = np.flatnonzero(np.random.default_rng(0).random(len(rows)) < chances)
        return cls(rows.take(kept), 1 / chances[kept])

    def of_class(self, label: int, inputs: Floats) -> tuple[Floats, Floats]:
        """The inputs and the weights of that class's rows."""
        own = self.rows.labels == label
        return inputs[own], self.rows.weighted(np.ones(len(own)))[own] + _LEAST_WEIGHT


class OwnProbabilities:
    """Call it on each finished point. It changes no decision, and nothing without row weights."""

    def __init__(self, problem: Problem) -> None:
        self._spec, data = problem.spec, problem.data
        self._samples = []
        if data.schema.classes and data.train.weights is not None and np.ptp(data.train.weights):
            classes = self._spec.target.outputs
            self._samples = [_Sample.of(rows, classes) for rows in (data.train, data.validation)]

    def __call__(self, point: OperatingPoint) -> OperatingPoint:
        # A protocol states its own already, and must conclude from its questions alone.
        if not self._samples or isinstance(point.agent, ProtocolAgent):
            return point
        spec, (train, held) = self._spec, self._samples
        raw = [ColumnCode()] * len(spec.schema.columns)
        encoding = point.agent.encoding if point.agent else Encoding(raw, spec.prices)
        learned = self._inputs(encoding, train.rows.values, point.play(train.rows.values).purchases)
        ends = point.validate(held.rows.values)
        judged = self._inputs(encoding, held.rows.values, ends.purchases)
        trees = [
            _weight_tree(*train.of_class(label, learned), *held.of_class(label, judged))
            for label in range(spec.target.outputs)
        ]
        joined = _joined(trees)
        scales, bias = _fit(joined.terms(ends.probabilities, judged), held)
        fitted = joined._replace(scales=scales, bias=bias)
        return replace(
            point,
            agent=point.agent and point.agent.unweighted(fitted),
            held_out=point.held_out and point.held_out.unweighted(fitted),
            player=point.player and self._corrected(point.player, encoding, fitted),
        )

    def _inputs(self, encoding: Encoding, values: Floats, purchases: Ints) -> Floats:
        """Of rows that have made these purchases."""
        known = self._spec.start(values).known
        rows, steps = np.nonzero(purchases != STOP)
        known[rows, purchases[rows, steps]] = True
        return visible(encoding.encode(values), known[:, encoding.feature_of_channel])

    def _corrected(
        self, player: Callable[[Floats], Outcomes], encoding: Encoding, fitted: Unweighting
    ) -> Callable[[Floats], Outcomes]:
        def play(values: Floats) -> Outcomes:
            ends = player(values)
            parts = [
                fitted.probabilities(
                    ends.probabilities[at], self._inputs(encoding, values[at], ends.purchases[at])
                )
                for at in chunks(len(values))
            ]
            return replace(ends, probabilities=np.concatenate(parts))

        return play


class _Tree(NamedTuple):
    channels: Ints
    thresholds: Floats
    children: Ints
    weights: Floats


def _weight_tree(inputs: Floats, weights: Floats, held: Floats, held_weights: Floats) -> _Tree:
    """One class's mean weight, by a tree cut to the depth that suits the held-out rows."""
    # scikit-learn takes over a second to import.
    from sklearn.tree import DecisionTreeRegressor

    if len(weights) < 2 * _LEAF_ROWS or not len(held_weights):
        mean = weights.mean() if len(weights) else 1.0
        return _Tree(np.zeros(1, int), np.zeros(1), np.zeros((1, 2), int), np.array([mean]))
    model = DecisionTreeRegressor(
        criterion="poisson", max_depth=_DEEPEST, min_samples_leaf=_LEAF_ROWS, random_state=0
    )
    tree = model.fit(inputs, weights).tree_
    means, depths = tree.value.ravel(), tree.compute_node_depths() - 1
    paths = model.decision_path(held).toarray()

    def ends_at(depth: int) -> Ints:
        ends: Ints = (depths == depth) | ((depths < depth) & (tree.children_left < 0))
        return ends

    def deviance(depth: int) -> float:
        expected = paths @ (means * ends_at(depth))
        return float((expected - held_weights * np.log(expected)).sum())

    is_leaf = ends_at(min(range(_DEEPEST + 1), key=deviance)) | (tree.children_left < 0)
    children = np.column_stack([tree.children_left, tree.children_right])
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    return _Tree(tree.feature.clip(0), tree.threshold, children, means)


def _joined(trees: list[_Tree]) -> Unweighting:
    roots = np.cumsum([0, *(len(tree.weights) for tree in trees[:-1])])
    moved = [t._replace(children=t.children + root) for t, root in zip(trees, roots, strict=True)]
    channels, thresholds, children, weights = map(np.concatenate, zip(*moved, strict=True))
    plain = np.ones(2), np.zeros(len(trees))
    return Unweighting(roots, channels, thresholds, children, np.log(weights), *plain)


def _fit(terms: Floats, held: _Sample) -> tuple[Floats, Floats]:
    """The scales and biases of most likelihood, with each row counted once."""
    from scipy.optimize import minimize

    truth = np.eye(terms.shape[1])[held.rows.labels]
    usual = np.append(np.ones(2), np.zeros(terms.shape[1]))

    def surprise(numbers: Floats) -> tuple[float, Floats]:
        stated, moved = softmax(terms @ numbers[:2] + numbers[2:]), numbers - usual
        loss = -held.counts @ np.log((stated * truth).sum(axis=1) + 1e-300)
        misses = held.counts[:, None] * (stated - truth)
        slope = np.append(np.tensordot(misses, terms, 2), misses.sum(axis=0))
        return float(loss + _PRIOR / 2 * moved @ moved), slope + _PRIOR * moved

    best = minimize(surprise, usual, jac=True, method="L-BFGS-B").x
    return best[:2], best[2:]
