"""Which features a row must buy to follow its own paths down some trees."""

import numpy as np

from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.trees.trees import LEAF, ROOT, Trees


class Paths:
    def __init__(self, trees: Trees, prices: PriceList, sources: Ints) -> None:
        """`sources` is the table's column behind each of the trees' inputs."""
        self.trees, self.prices = trees, prices
        # The feature that each node tests, or LEAF.
        features = prices.feature_of_column[sources[trees.columns]]
        self.features = np.where(trees.is_split, features, LEAF)
        # For each node, a bit for each feature that is tested on the way to it.
        self._above = np.zeros((len(features), 1 + len(prices) // 64), "<u8")
        for level in trees.levels[1:]:
            parents = trees.parents[level]
            self._above[level] = self._above[parents]
            self._above[level, features[parents] // 64] |= _bit(features[parents])

    def features_of(self, nodes: Ints) -> Ints:
        """Those that these nodes test, each once and in their order."""
        tested = self.features[nodes]
        return np.array([*dict.fromkeys(tested[tested != LEAF].tolist())], np.int64)

    def read(self, ends: Ints) -> Bools:
        """Rows x features: what each row reads on its way to its `ends`, a node in each tree."""
        words = np.bitwise_or.reduce(self._above[ends.reshape(len(ends), -1)], axis=1)
        return np.unpackbits(words.view(np.uint8), 1, len(self.prices), "little").view(bool)

    def stops(self, kept: Bools) -> Ints:
        """Where a row that is bound for each node stops, if only the `kept` ones split."""
        stops = np.arange(len(self.features))
        for level in self.trees.levels[1:]:
            above = stops[self.trees.parents[level]]
            stops[level] = np.where(kept[above], level, above)
        return stops

    def first_tests(self, ends: Ints) -> tuple[Ints, Ints]:
        """Pairs of a row and a node that is the first on its path to test a feature."""
        features, parents = self.features.clip(0), self.trees.parents
        is_first = self._above[np.arange(len(features)), features // 64] & _bit(features) == 0
        rows, nodes = np.indices(ends.shape)[0].ravel(), ends.ravel()
        pairs = []
        while len(nodes):
            going = parents[nodes] != ROOT
            rows, nodes = rows[going], parents[nodes[going]]
            pairs.append(np.stack([rows, nodes])[:, is_first[nodes]])
        rows, nodes = np.hstack(pairs)
        return rows, nodes


def _bit(features: Ints) -> Ints:
    return np.uint64(1) << (features % 64).astype(np.uint64)
