"""Boosted trees that buy a feature only for the rows whose paths read it."""

from collections.abc import Callable, Iterator

import numpy as np

from cwcf_ray.agents.predictors.trees import as_logits
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.baselines.boosted.model import Model
from cwcf_ray.baselines.charging import buy_and_answer
from cwcf_ray.baselines.lazy.paths import Paths
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.trees.conversion import from_lightgbm

# Rows times trees walked at once, which stay in cache.
_BLOCK = 1 << 16


class LazyTrees:
    """Evaluates a model, and charges each row for what its paths read."""

    def __init__(
        self, spec: ProblemSpec, model: Model, to_outputs: Callable[[Floats], Floats] = np.asarray
    ) -> None:
        self._spec, self._model, self._to_outputs = spec, model, to_outputs
        self._trees, origins = from_lightgbm(model.text)
        self.paths = Paths(self._trees, spec.prices, model.inputs.sources)
        # In the order in which the model learned to read them.
        self.order = self.paths.features_of(np.argsort(origins))

    def play(self, values: Floats) -> Outcomes:
        blocks = [(self.scores(leaves), self.paths.read(leaves)) for leaves in self.walk(values)]
        scores, needed = (np.concatenate(part) for part in zip(*blocks, strict=True))
        logits = self._to_outputs(as_logits(scores, self._model.offsets))
        return buy_and_answer(self._spec, values, self.order, logits, needed)

    def walk(self, values: Floats) -> Iterator[Ints]:
        """The leaves that a block of rows at a time reaches: rows x iterations x outputs."""
        outputs = self._model.booster.num_model_per_iteration()
        step = max(1, _BLOCK // len(self._trees.roots))
        for start in range(0, len(values), step):
            inputs = self._model.inputs.of(values[start : start + step])
            yield self._trees.leaves(inputs).reshape(len(inputs), -1, outputs)

    def scores(self, leaves: Ints) -> Floats:
        scores: Floats = self._trees.numbers[leaves].sum(axis=1)
        return scores
