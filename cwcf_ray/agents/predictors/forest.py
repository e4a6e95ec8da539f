"""A forest as a predictor, and as a share in a network's answer."""

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from cwcf_ray.agents.predictors.blend import TreeBlend
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.predictor import Predictor
from cwcf_ray.core.arrays import Arrays, Bools, Floats, prefixed, with_prefix
from cwcf_ray.trees.forest import Forest

_PREFIX, _BLEND = "forest.", "forest_blend."


@dataclass(frozen=True)
class ForestPredictor(Predictor):
    """Each channel is one column. It learned with all the columns that it reads at hand."""

    key = f"{_PREFIX}homes"

    encoding: Encoding
    forest: Forest

    def outputs(self, masked: Floats, known: Floats | Bools) -> Floats:
        usable = known.take(self.encoding.feature_of_channel, axis=1) > 0
        return self.forest.means(np.where(usable, masked, np.float32(np.nan)))

    def arrays(self) -> Arrays:
        return prefixed(_PREFIX, self.forest.arrays())

    @classmethod
    def from_arrays(cls, encoding: Encoding, arrays: Arrays) -> Self:
        return cls(encoding, Forest.from_arrays(with_prefix(_PREFIX, arrays)))


@dataclass(frozen=True)
class ForestBlend:
    """As a `TreeBlend`, but each tree was grown on the channels that some one case bought."""

    # Those of each member of the network in turn, in equal numbers.
    forest: Forest
    members: int
    # The network's outputs that it has a share in.
    shared: Bools
    share: float = 0.0

    def outputs(self, encoded: Floats, known_channels: Bools) -> Floats:
        return self.forest.means(encoded, known_channels)

    def mixed(self, network: Floats, own: Floats) -> Floats:
        return (network + self.share * self.shared * (own - network)).astype(np.float32)

    def member(self, at: int) -> Self:
        size = len(self.forest.reads) // self.members
        return replace(self, forest=self.forest.part(slice(at * size, (at + 1) * size)), members=1)

    def arrays(self) -> Arrays:
        own = {n: np.array(getattr(self, n), ndmin=1) for n in ("members", "shared", "share")}
        return prefixed(_BLEND, {**self.forest.arrays(), **own})

    @classmethod
    def find(cls, arrays: Arrays) -> Self | None:
        if not (own := with_prefix(_BLEND, arrays)):
            return None
        forest = Forest.from_arrays(own)
        return cls(forest, own["members"].item(), own["shared"], own["share"].item())


AnyBlend: TypeAlias = TreeBlend | ForestBlend
