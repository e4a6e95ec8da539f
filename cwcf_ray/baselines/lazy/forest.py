"""A random forest whose rows pay for the features on their own paths, whole or pruned."""

import time

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from cwcf_ray.agents.rollout import Outcomes, chunks
from cwcf_ray.baselines.boosted.model import Inputs
from cwcf_ray.baselines.charging import buy_and_answer
from cwcf_ray.baselines.lazy.paths import Paths
from cwcf_ray.baselines.time_cap import TimeCap
from cwcf_ray.core.arrays import Bools, Floats, Ints, softmax
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.tasks.models import row_weights
from cwcf_ray.trees.conversion import from_sklearn

_TREES = 40
# Beyond this many rows times classes, leaves hold several rows, so that the nodes fit in memory.
_CELLS = 400_000
# Validation rows choose how many rows a node needs in order to split.
_SPLIT_ROWS = (2, 8, 24, 72, 216)


class Forest:
    """Entropy trees on bootstrap samples, which try every input at every node."""

    def __init__(
        self,
        spec: ProblemSpec,
        rows: tuple[Rows, Rows],
        inputs: Inputs,
        seed: int,
        cap: TimeCap,
        seconds: float,
    ) -> None:
        """It grows on the first `rows` for some `seconds`, and the second choose its size."""
        self._spec, self._inputs, (train, validation) = spec, inputs, rows
        # scikit-learn's trees know no categories, so each of a column's few is an input of its own.
        sizes = [len(self._spec.schema.columns[column].categories) for column in inputs.plain]
        sizes += [0] * (len(inputs.sources) - len(sizes))
        self._spread = np.repeat(np.arange(len(sizes)), np.maximum(sizes, 1))
        self._codes = np.concatenate([np.arange(size) if size else [np.nan] for size in sizes])
        # Halfway between no class weights, which neglect a rare class, and full ones.
        self._by_class: Floats = np.sqrt(spec.task.models.mistake_costs)
        self._trees: list[DecisionTreeClassifier] = []
        self._seen: list[tuple[Floats, Ints]] = []

        values = self._one_hot(inputs.of_training(train.values, slice(None)))
        left_out = self._grow(values, train, seed, seconds)
        cap.shortened += len(self._trees) < _TREES
        trees, origins = from_sklearn(self._trees)
        self._places = np.argsort(origins)
        self.paths = Paths(trees, self._spec.prices, inputs.sources[self._spread])
        counts = np.concatenate([self._class_counts(tree) for tree in self._trees])[origins]
        self._shares = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
        counts /= self._by_class
        # What each node adds to the trees' mean error if rows stop there.
        self.errors = self._spec.task.risks(counts).min(axis=1) / counts[trees.roots].sum()
        # The features in the order in which rows first meet them, more or less.
        self.order = self.paths.features_of(np.concatenate(trees.levels))
        node_rows = np.concatenate([tree.tree_.n_node_samples for tree in self._trees])[origins]
        self.splitting = self._choose_size(node_rows, validation)
        self._training_leaves, self._left_out = self._apply(values), left_out

    def _grow(self, values: Floats, train: Rows, seed: int, seconds: float) -> Bools:
        """Returns rows x trees: whether the tree's sample left the row out."""
        random, deadline = np.random.default_rng(seed), time.process_time() + seconds
        weights, left_out = row_weights(train, self._by_class), []
        weighty = np.flatnonzero(weights)
        for _ in range(_TREES):
            if self._trees and time.process_time() > deadline:
                break
            drawn = np.bincount(random.choice(weighty, len(weighty)), minlength=len(train))
            tree = DecisionTreeClassifier(
                criterion="entropy",
                min_samples_leaf=1 + len(train) * len(self._by_class) // _CELLS,
                random_state=random.integers(1 << 31),
            )
            self._trees.append(tree.fit(values, train.labels, drawn * weights))
            left_out.append(drawn == 0)
        return np.column_stack(left_out)

    def _class_counts(self, tree: DecisionTreeClassifier) -> Floats:
        counts = np.zeros((tree.tree_.node_count, len(self._by_class)))
        counts[:, tree.classes_] = tree.tree_.value[:, 0]
        return np.asarray(counts * tree.tree_.weighted_n_node_samples[:, None])

    def _choose_size(self, node_rows: Ints, validation: Rows) -> Bools:
        """Which nodes split in the whole forest. Growing to purity overfits a noisy table."""
        truth = np.eye(len(self._by_class))[validation.labels]
        weights = row_weights(validation, self._by_class**2)

        def brier_score(kept: Bools) -> float:
            beliefs = softmax(self.walk(kept, validation.values)[0] + 2 * np.log(self._by_class))
            return float(weights @ np.square(beliefs - truth).sum(axis=1))

        sizes: list[Bools] = [
            self.paths.trees.is_split & (node_rows >= least) for least in _SPLIT_ROWS
        ]
        return min(sizes, key=brier_score)

    def _one_hot(self, inputs: Floats) -> Floats:
        spread = inputs[:, self._spread]
        coded = np.where(np.isnan(self._codes), spread, spread == self._codes)
        return np.ascontiguousarray(coded, np.float32)

    def _apply(self, inputs: Floats) -> Ints:
        """`Trees.leaves`, which scikit-learn finds faster in trees as deep as these."""
        leaves = np.column_stack([tree.tree_.apply(inputs) for tree in self._trees])
        return np.asarray(self._places[leaves + self.paths.trees.roots])

    def leaves(self, values: Floats) -> Ints:
        """Rows x trees, before any pruning."""
        # Every pruning is scored on the same few arrays of rows.
        for seen, leaves in self._seen:
            if seen is values:
                return leaves
        self._seen.append((values, self._apply(self._one_hot(self._inputs.of(values)))))
        return self._seen[-1][1]

    def walk(self, kept: Bools, values: Floats) -> tuple[Floats, Bools]:
        """Each row's logits and the features that it reads, if only the `kept` nodes split."""
        stops = self.paths.stops(kept)[self.leaves(values)]
        shares = np.concatenate([self._shares[stops[at]].mean(axis=1) for at in chunks(len(stops))])
        return np.log(shares + 1e-9) - np.log(self._by_class), self.paths.read(stops)

    def play(self, kept: Bools, values: Floats) -> Outcomes:
        return buy_and_answer(self._spec, values, self.order, *self.walk(kept, values))

    def out_of_bag(self) -> Floats:
        """Each training row's logits, from the trees that didn't learn from it."""
        stops = self.paths.stops(self.splitting)[self._training_leaves]
        # Half a vote, spread evenly, keeps a few trees from being certain.
        votes = np.full((len(stops), len(self._by_class)), 0.5 / len(self._by_class))
        for nodes, left_out in zip(stops.T, self._left_out.T, strict=True):
            votes[left_out] += self._shares[nodes[left_out]]
        return np.asarray(np.log(votes / self._by_class))
