"""`Predictor.outputs`, for each built-in kind."""

import numpy as np

from cwcf_ray.agents.predictor import NetworkPredictor, Predictor
from cwcf_ray.agents.tree_predictor import MeanAndSpread, TreePredictor
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.export.networks import Block, dense, first_weights, forward
from cwcf_ray.export.state import State
from cwcf_ray.export.tensor import Tensor, join, where
from cwcf_ray.export.trees import tree_outputs
from cwcf_ray.export.values import SLACK


def outputs_of(state: State, predictor: Predictor) -> Tensor:
    # A subclass may compute anything, so it is refused.
    if type(predictor) is NetworkPredictor:
        return _network_outputs(state, predictor)
    if type(predictor) is TreePredictor:
        return tree_outputs(state, predictor)
    if type(predictor) is MeanAndSpread:
        return join([outputs_of(state, part) for part in (predictor.mean, predictor.spread)])
    raise CwcfError(f"A policy whose predictor is a {type(predictor).__name__} can't be exported.")


def _network_outputs(state: State, predictor: NetworkPredictor) -> Tensor:
    encoding, cuts, frequencies = state.encoding, predictor.cuts, predictor.frequencies
    weights = first_weights(predictor.layers, predictor.inputs)
    (first, bias), *rest = predictor.layers
    derived: list[Block] = []
    if len(frequencies) and len(encoding.continuous):
        channels = np.tile(encoding.continuous, len(frequencies))
        rates = np.zeros((encoding.width, len(channels)))
        rates[channels, range(len(channels))] = np.repeat(frequencies, len(encoding.continuous))
        # A cosine is a shifted sine.
        phases = np.repeat([0, np.pi / 2], len(channels))
        waves = dense(state.masked, np.tile(rates, 2), phases).apply("Sin")
        derived.append((waves, np.concatenate([weights["sines"], weights["cosines"]], axis=-2)))
        # An unknown value's cosine is 1 here and 0 in training, so `1 - known` is taken from it.
        owners = np.arange(encoding.features)[:, None] == encoding.feature_of_channel[channels]
        weights["known"] = weights["known"] + owners @ weights["cosines"]
        bias = bias - weights["cosines"].sum(axis=-2).reshape(bias.shape)
    if len(cuts.channels):
        past = state.masked.take(cuts.channels) > cuts.thresholds.astype(np.float64) + SLACK
        visible = state.known_numbers.take(encoding.feature_of_channel[cuts.channels])
        steps = where(past, cuts.below + cuts.rise, cuts.below, np.float32) * visible
        derived.append((steps, weights["cuts"]))
    plain = (state.masked, weights["values"]), (state.known_numbers, weights["known"])
    return forward(((first, bias), *rest), [*plain, *derived])
