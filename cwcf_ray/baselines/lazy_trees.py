"""Boosted trees that buy a feature only for the rows whose paths read it."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.agents.trees import as_logits
from cwcf_ray.baselines.rows import buy_and_answer
from cwcf_ray.baselines.tree_export import read_field
from cwcf_ray.baselines.tree_model import Model
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec

# Rows times trees held at once.
_BLOCK = 1 << 22


class LazyTrees:
    """Evaluates a model, and charges each row for what its paths read."""

    def __init__(
        self, spec: ProblemSpec, model: Model, to_outputs: Callable[[Floats], Floats] = np.asarray
    ) -> None:
        self._spec, self._model, self._to_outputs = spec, model, to_outputs
        leaves = read_field(model.text, "num_leaves")
        self._first_leaves = leaves.cumsum() - leaves
        self._leaf_values = read_field(model.text, "leaf_value", np.float64)
        feature_of_column = self._spec.prices.feature_of_column[model.inputs.sources]
        read = feature_of_column[read_field(model.text, "split_feature")]
        # Features are bought in the order in which the model first reads them.
        self.order = np.array(list(dict.fromkeys(read.tolist())), np.int64)
        place = {feature: index for index, feature in enumerate(self.order.tolist())}
        bits = [1 << place.get(feature, 0) for feature in feature_of_column.tolist()]
        size = 8 * (1 + len(self.order) // 64)
        masks = (mask.to_bytes(size, "little") for mask in _path_masks(model.text, bits))
        self._leaf_masks = np.frombuffer(b"".join(masks), np.uint64).reshape(-1, size // 8)

    def play(self, values: Floats) -> Outcomes:
        blocks = [(self.scores(leaves), self.read(leaves)) for leaves in self.walk(values)]
        scores, needed = (np.concatenate(part) for part in zip(*blocks, strict=True))
        logits = self._to_outputs(as_logits(scores, self._model.offsets))
        return buy_and_answer(self._spec, values, self.order, logits, needed)

    def walk(self, values: Floats) -> Iterator[Ints]:
        """The leaves that a block of rows at a time reaches: rows x rounds x outputs."""
        booster, outputs = self._model.booster, self._model.booster.num_model_per_iteration()
        step = max(1, _BLOCK // len(self._first_leaves) // self._leaf_masks.shape[1])
        for start in range(0, len(values), step):
            inputs = self._model.inputs.of(values[start : start + step])
            found = booster.predict(inputs, pred_leaf=True, num_threads=1)
            leaves = np.reshape(found, (len(inputs), -1)) + self._first_leaves
            yield leaves.reshape(len(inputs), -1, outputs)

    def scores(self, leaves: Ints) -> Floats:
        scores: Floats = self._leaf_values[leaves].sum(axis=1)
        return scores

    def read(self, leaves: Ints) -> Bools:
        """Which features each row reads on its way to these leaves."""
        masks = np.bitwise_or.reduce(self._leaf_masks[leaves.reshape(len(leaves), -1)], axis=1)
        bits = np.unpackbits(masks.view(np.uint8), 1, bitorder="little")
        needed = np.zeros((len(leaves), len(self._spec.prices)), bool)
        needed[:, self.order] = bits[:, : len(self.order)]
        return needed


def _path_masks(text: str, bits: list[int]) -> Iterator[int]:
    """For each leaf of each tree, the bits of the columns read on the way to it."""
    fields = (
        read_field(text, name).tolist() for name in ("split_feature", "left_child", "right_child")
    )
    splits = zip(*fields, strict=True)
    for leaves in read_field(text, "num_leaves").tolist():
        at_split, at_leaf = [0] * (leaves - 1), [0] * leaves
        # A split's number is always above its parent's. A child c < 0 is the leaf ~c.
        for split, (column, *children) in enumerate(islice(splits, leaves - 1)):
            mask = at_split[split] | bits[column]
            for child in children:
                if child < 0:
                    at_leaf[~child] = mask
                else:
                    at_split[child] = mask
        yield from at_leaf
