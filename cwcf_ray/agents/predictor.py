"""From masked values to what is believed of the target."""

from abc import ABC, abstractmethod
from collections import defaultdict
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.agents.inputs import predictor_inputs
from cwcf_ray.agents.perceptron import Layers, find_layers, forward, name_layers
from cwcf_ray.core.arrays import Arrays, Bools, Floats
from cwcf_ray.core.errors import CwcfError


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

    @abstractmethod
    def arrays(self) -> Arrays:
        """All that was learned."""

    @classmethod
    def from_arrays(cls, encoding: Encoding, arrays: Arrays) -> "Predictor":
        """The inverse of `arrays`. Each kind has its own, and this one finds the kind."""
        for key in cls._by_key.keys() & arrays.keys():
            return cls._by_key[key].from_arrays(encoding, arrays)
        raise CwcfError("The policy has a predictor of an unknown kind. Upgrade cwcf-ray.")


class NetworkPredictor(Predictor):
    """A dense network, which may also see each number's sine and cosine at some frequencies."""

    key = "frequencies"

    def __init__(self, encoding: Encoding, layers: Layers, frequencies: Floats) -> None:
        self.layers, self.frequencies = layers, frequencies
        self.inputs = predictor_inputs(encoding, len(frequencies))
        # For each periodic term: its channel, that channel's feature, and its frequency.
        self._channels = np.tile(encoding.continuous, len(frequencies))
        self._features = encoding.feature_of_channel[self._channels]
        self._frequencies = np.repeat(frequencies, len(encoding.continuous)).astype(np.float32)

    def outputs(self, masked: Floats, known: Floats | Bools) -> Floats:
        periodic = {}
        if len(self.frequencies):
            angles = masked.take(self._channels, axis=1) * self._frequencies
            cosines = np.cos(angles) * known.take(self._features, axis=1)
            periodic = {"sines": np.sin(angles), "cosines": cosines}
        blocks = self.inputs.arrange(values=masked, known=known, **periodic)
        return forward(self.layers, np.concatenate(blocks, axis=1, dtype=np.float32))

    @cached_property
    def periodic_terms(self) -> dict[int, list[tuple[int, int, float]]]:
        """By feature: each term's place among the sines, its channel and its frequency."""
        terms = defaultdict(list)
        for at, feature in enumerate(self._features.tolist()):
            terms[feature].append((at, self._channels.item(at), self._frequencies.item(at)))
        return terms

    def arrays(self) -> Arrays:
        frequencies = np.array(self.frequencies, np.float64)
        return {**name_layers("classifier", self.layers), "frequencies": frequencies}

    @classmethod
    def from_arrays(cls, encoding: Encoding, arrays: Arrays) -> Self:
        return cls(encoding, find_layers("classifier", arrays), arrays["frequencies"])
