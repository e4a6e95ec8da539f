"""From masked values to what is believed of the target."""

from abc import ABC, abstractmethod
from collections import defaultdict
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.inputs import predictor_inputs
from cwcf_ray.agents.predictors.perceptron import Layers, find_layers, forward_blocks, name_layers
from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.tasks.task import Task


class Predictor(ABC):
    """Defining a subclass with a `key` lets policy files hold it."""

    # The name of an array that only this kind of predictor stores.
    key: ClassVar[str]
    _by_key: ClassVar[dict[str, type["Predictor"]]] = {}

    def __init_subclass__(cls) -> None:
        if "key" in vars(cls):
            cls._by_key[cls.key] = cls

    @abstractmethod
    def outputs(self, masked: Floats, known: Floats | Bools) -> Floats:
        """Each row's logits, from its encoded values, which are zero where they aren't `known`."""

    def beliefs(self, task: Task, masked: Floats, known: Bools, lacking: Bools) -> Floats:
        """`lacking` marks the features that it learned from and that a row doesn't know."""
        return task.belief(self.outputs(masked, known))

    def typical_values(self) -> Floats | None:
        """Stand-ins x columns, if it keeps such quantiles of its training rows."""
        return None

    def members(self) -> list["Predictor"]:
        """Those whose mean it is, if it is an ensemble."""
        return []

    @abstractmethod
    def arrays(self) -> Arrays:
        """All that was learned."""

    @classmethod
    def from_arrays(cls, encoding: Encoding, arrays: Arrays) -> "Predictor":
        """The inverse of `arrays`. Each kind has its own, and this one finds the kind."""
        for key in cls._by_key.keys() & arrays.keys():
            return cls._by_key[key].from_arrays(encoding, arrays)
        raise CwcfError("The policy has a predictor of an unknown kind. Upgrade cwcf-ray.")


class Cuts(NamedTuple):
    """Steps in numbers: each is `below` up to its threshold, and `below + rise` past it."""

    channels: Ints = np.zeros(0, np.int64)
    thresholds: Floats = np.zeros(0, np.float32)
    below: Floats = np.zeros(0, np.float32)
    rise: Floats = np.zeros(0, np.float32)


class NetworkPredictor(Predictor):
    """A dense network or an ensemble of them. It may also see each number's sines and cuts."""

    key = "frequencies"

    def __init__(
        self, encoding: Encoding, layers: Layers, frequencies: Floats, cuts: Cuts | None = None
    ) -> None:
        self.layers, self.frequencies, self.cuts = layers, frequencies, cuts or Cuts()
        self._encoding = encoding
        self.inputs = predictor_inputs(encoding, len(frequencies), len(self.cuts.channels))
        # For each periodic term: its channel, that channel's feature, and its frequency.
        self._channels = np.tile(encoding.continuous, len(frequencies))
        self._features = encoding.feature_of_channel[self._channels]
        self._frequencies = np.repeat(frequencies, len(encoding.continuous)).astype(np.float32)
        self._cut_features = encoding.feature_of_channel[self.cuts.channels]

    def outputs(self, masked: Floats, known: Floats | Bools) -> Floats:
        derived, cuts = {}, self.cuts
        if len(self.frequencies):
            angles = masked.take(self._channels, axis=1) * self._frequencies
            cosines = np.cos(angles) * known.take(self._features, axis=1)
            derived = {"sines": np.sin(angles), "cosines": cosines}
        if len(cuts.channels):
            past = masked.take(cuts.channels, axis=1) > cuts.thresholds
            visible = known.take(self._cut_features, axis=1)
            derived["cuts"] = (cuts.below + cuts.rise * past) * visible
        blocks = self.inputs.arrange(values=masked, known=known, **derived)
        return forward_blocks(self.layers, blocks)

    def members(self) -> list[Predictor]:
        first = self.layers[0][0]
        each = (
            tuple((weights[at], bias[at, 0]) for weights, bias in self.layers)
            for at in range(len(first) if first.ndim == 3 else 0)
        )
        return [NetworkPredictor(self._encoding, own, self.frequencies, self.cuts) for own in each]

    @cached_property
    def periodic_terms(self) -> dict[int, list[tuple[int, int, float]]]:
        """By feature: each term's place among the sines, its channel and its frequency."""
        terms = defaultdict(list)
        for at, feature in enumerate(self._features.tolist()):
            terms[feature].append((at, self._channels.item(at), self._frequencies.item(at)))
        return terms

    @cached_property
    def cuts_by_feature(self) -> dict[int, tuple[Ints, Cuts]]:
        """Each feature's cuts, and their places among the inputs."""
        own = {f: np.flatnonzero(self._cut_features == f) for f in set(self._cut_features.tolist())}
        return {
            feature: (self.inputs.at["cuts"].start + at, Cuts._make(part[at] for part in self.cuts))
            for feature, at in own.items()
        }

    def arrays(self) -> Arrays:
        frequencies = np.array(self.frequencies, np.float64)
        cuts = {f"cuts.{name}": part for name, part in self.cuts._asdict().items() if len(part)}
        return {**name_layers("classifier", self.layers), "frequencies": frequencies, **cuts}

    @classmethod
    def from_arrays(cls, encoding: Encoding, arrays: Arrays) -> Self:
        cuts = Cuts(*(arrays[key] for name in Cuts._fields if (key := f"cuts.{name}") in arrays))
        return cls(encoding, find_layers("classifier", arrays), arrays["frequencies"], cuts)
