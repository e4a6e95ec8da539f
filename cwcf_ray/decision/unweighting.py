"""From the beliefs that row weights taught an agent, back to the classes' own probabilities.

With weights, an agent's odds of a class are the true odds times the mean weight of that class's
rows that look like this one. Decisions need just that. Stated probabilities must divide it out.
"""

from typing import NamedTuple, Self

import numpy as np

from cwcf_ray.core.arrays import Arrays, Bools, Floats, prefixed, softmax, with_prefix
from cwcf_ray.trees.trees import Trees, tree_scores

_PREFIX = "unweighting."
# Below every value, and finite.
UNKNOWN = -1e30
_LEAST_BELIEF = 1e-12


def visible(encoded: Floats, known_channels: Bools) -> Floats:
    """What the trees read."""
    return np.where(known_channels & ~np.isnan(encoded), encoded, np.float32(UNKNOWN))


class Unweighting(NamedTuple):
    # One for each class. A leaf has the log of its rows' mean weight.
    trees: Trees
    # What the log-beliefs and the log-weights are multiplied by, and then each class's bias.
    scales: Floats
    bias: Floats

    def probabilities(self, beliefs: Floats, inputs: Floats) -> Floats:
        logits = self.terms(beliefs, inputs) @ self.scales + self.bias
        return softmax(logits).astype(np.float32)

    def terms(self, beliefs: Floats, inputs: Floats) -> Floats:
        """Rows x classes x 2: the log-belief, and minus the log of the expected weight."""
        return np.stack([np.log(beliefs + _LEAST_BELIEF), -self._log_weights(inputs)], -1)

    def weights(self, inputs: Floats) -> Floats:
        """Rows x classes: the weight that the row is expected to have, if it is of that class."""
        return np.exp(self._log_weights(inputs))

    def _log_weights(self, inputs: Floats) -> Floats:
        return tree_scores(inputs, self.trees, len(self.bias))

    def arrays(self) -> Arrays:
        return prefixed(_PREFIX, {**self.trees.arrays(), "scales": self.scales, "bias": self.bias})

    @classmethod
    def find(cls, arrays: Arrays) -> Self | None:
        own = with_prefix(_PREFIX, arrays)
        return cls(Trees.from_arrays(own), own["scales"], own["bias"]) if own else None
