"""LightGBM's cost-efficient gradient boosting. A row pays for the features on its own paths."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from cwcf_ray.agents.rollout import OperatingPoint, Outcomes
from cwcf_ray.agents.trees import as_logits
from cwcf_ray.baselines.baseline import Job
from cwcf_ray.baselines.boosting import Boosting
from cwcf_ray.baselines.rows import buy_and_answer
from cwcf_ray.baselines.tree_export import read_field
from cwcf_ray.baselines.tree_model import Model
from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.problem.problem import ProblemSpec

# The penalty for a typical price, as a share of the label's entropy, from first fit to last.
_STRONGEST, _WEAKEST = 0.8, 0.0008
# A key feature goes from a few rows to all of them within a narrow range of penalties.
_STEP = 1.55
# Rows times trees held at once.
_BLOCK = 1 << 22


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    prices, cap = job.problem.spec.prices, job.cap
    if job.problem.spec.hard_budget is not None:
        job.notes.append("It can't keep a hard budget, so it was left out.")
        return
    if prices.grouped.any() or len(prices) < len(prices.feature_of_column):
        job.notes.append(
            "It can't learn with bundles or group discounts, but its costs here include them."
        )
    boosting = Boosting(job)
    boosting.prepare()
    paid = prices.costs[~prices.free] / prices.largest
    strongest = _STRONGEST / (np.median(paid) if len(paid) else 1)
    count = 1 + round(np.log(strongest / _WEAKEST) / np.log(_STEP))
    tradeoffs = np.geomspace(strongest, _WEAKEST, count) * boosting.label_entropy()
    # CEGB knows a price for each column only: no bundles and no discounts.
    penalties = (prices.costs / prices.largest)[prices.feature_of_column]
    columns = np.arange(len(penalties))
    penalties = penalties[boosting.inputs.reading(columns).sources]
    for tradeoff, seconds in cap.schedule(tradeoffs.tolist()):
        model = boosting.fit(
            columns,
            seconds,
            cegb_tradeoff=tradeoff,
            cegb_penalty_feature_lazy=penalties.tolist(),
        )
        # Too strong a penalty leaves no split, which is buying nothing over again.
        if model.booster.feature_importance().any() or tradeoff == tradeoffs[-1] or not cap.left:
            player = LazyTrees(job.problem.spec, model).play
            yield OperatingPoint(None, detail=f"tradeoff {tradeoff:.2g}", player=player)


class LazyTrees:
    """Evaluates a model, and charges each row for what its paths read."""

    def __init__(self, spec: ProblemSpec, model: Model) -> None:
        self._spec, self._model = spec, model
        leaves = read_field(model.text, "num_leaves")
        self._first_leaves = leaves.cumsum() - leaves
        self._leaf_values = read_field(model.text, "leaf_value", np.float64)
        feature_of_column = self._spec.prices.feature_of_column[model.inputs.sources]
        read = feature_of_column[read_field(model.text, "split_feature")]
        # Features are bought in the order in which the model first reads them.
        self._order = np.array(list(dict.fromkeys(read.tolist())), np.int64)
        place = {feature: index for index, feature in enumerate(self._order.tolist())}
        bits = [1 << place.get(feature, 0) for feature in feature_of_column.tolist()]
        size = 8 * (1 + len(self._order) // 64)
        masks = (mask.to_bytes(size, "little") for mask in _path_masks(model.text, bits))
        self._leaf_masks = np.frombuffer(b"".join(masks), np.uint64).reshape(-1, size // 8)

    def play(self, values: Floats) -> Outcomes:
        step = max(1, _BLOCK // len(self._first_leaves) // self._leaf_masks.shape[1])
        blocks = [self._walk(values[i : i + step]) for i in range(0, len(values), step)]
        scores, needed = (np.concatenate(part) for part in zip(*blocks, strict=True))
        logits = as_logits(scores, self._model.offsets)
        return buy_and_answer(self._spec, values, self._order, logits, needed)

    def _walk(self, values: Floats) -> tuple[Floats, Bools]:
        booster = self._model.booster
        inputs = self._model.inputs.of(values)
        found = booster.predict(inputs, pred_leaf=True, num_threads=1)
        leaves = np.reshape(found, (len(values), -1)) + self._first_leaves
        outputs = booster.num_model_per_iteration()
        scores = self._leaf_values[leaves].reshape(len(values), -1, outputs).sum(axis=1)
        masks = np.bitwise_or.reduce(self._leaf_masks[leaves], axis=1).view(np.uint8)
        needed = np.zeros((len(values), len(self._spec.prices)), bool)
        needed[:, self._order] = np.unpackbits(masks, 1, bitorder="little")[:, : len(self._order)]
        return scores, needed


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
