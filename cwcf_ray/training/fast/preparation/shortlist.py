"""A wide table is trained on its most promising features, and the policy widened again after."""

from dataclasses import replace

import numpy as np

from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.agents.predictors.inputs import VectorLayout, predictor_inputs
from cwcf_ray.agents.predictors.predictor import NetworkPredictor
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec


def choose_shortlist(prices: PriceList, importances: Floats, most: int) -> Ints:
    """Free features, and those that rank best by importance or by importance for the price."""
    bargains = importances / np.maximum(prices.costs, 1e-12 * prices.largest)
    ranks = np.minimum(
        *(np.argsort(np.argsort(-by, kind="stable")) for by in (importances, bargains))
    )
    kept = (np.argsort(np.argsort(ranks, kind="stable")) < most) | prices.free
    if prices.forecasts:
        # What tells a charge may tell nothing of the label.
        kept |= prices.forecasts.needs.any(axis=0)
        kept[prices.forecasts.targets] = True
    # Whether a feature may be bought can depend on others.
    kept = prices.prerequisites.with_earlier(kept)
    while (needed := prices.support.asks_about[kept].any(axis=0) & ~kept).any():
        kept = prices.prerequisites.with_earlier(kept | needed)
    return np.flatnonzero(kept)


def narrow(problem: Problem, shortlist: Ints) -> Problem:
    spec, data = problem.spec, problem.data
    if len(shortlist) == len(spec.prices):
        return problem
    columns = columns_of(spec, shortlist).tolist()
    prices = PriceList([spec.prices.features[at].with_columns(columns.index) for at in shortlist])
    if forecasts := spec.prices.forecasts:
        prices.forecasts = forecasts.within(shortlist, columns_of(spec, shortlist))
    prices.largest = spec.prices.largest  # λ must keep its meaning.
    kept = tuple(spec.schema.columns[column] for column in columns)
    schema = spec.schema.model_copy(update={"columns": kept})

    def cut(rows: Rows) -> Rows:
        values = rows.values.take(columns, axis=1)
        return Rows(values, rows.labels, rows.weights, rows.groups, charges=rows.charges)

    train, validation = cut(data.train), cut(data.validation)
    no_test = validation.take(slice(0))
    return Problem(
        replace(data, schema=schema, train=train, validation=validation, test=no_test),
        replace(spec, schema=schema, prices=prices),
    )


def widen(agent: FastAgent, spec: ProblemSpec, shortlist: Ints) -> FastAgent:
    """The same policy over all features. The others get no channel, and so are never bought."""
    if len(shortlist) == len(spec.prices):
        return agent
    codes = [ColumnCode(form="one-hot")] * len(spec.schema.columns)
    for column, code in zip(columns_of(spec, shortlist), agent.encoding.columns, strict=True):
        codes[column] = code
    encoding, predictor = Encoding(codes, spec.prices), agent.predictor
    assert isinstance(predictor, NetworkPredictor)

    def spread(array: Floats, old: VectorLayout, new: VectorLayout) -> Floats:
        """Only the blocks with an entry for each feature grow, and their new rows are zero."""
        wide = np.zeros((*array.shape[:-2], new.width, array.shape[-1]), array.dtype)
        for name, at in old.at.items():
            block = wide[..., new.at[name], :]
            grows = block.shape[-2] != at.stop - at.start
            block[..., shortlist if grows else slice(None), :] = array[..., at, :]
        return wide

    (weights, bias), *rest = predictor.layers
    frequencies, cuts = predictor.frequencies, predictor.cuts
    inputs = predictor.inputs, predictor_inputs(encoding, len(frequencies), len(cuts.channels))
    layers = ((spread(weights, *inputs), bias), *rest)
    predictor = NetworkPredictor(encoding, layers, frequencies, cuts)

    wide = replace(agent, spec=spec, encoding=encoding, predictor=predictor)
    (weights, bias), *middle, (last_weights, last_bias) = agent.planner
    outputs = agent.outputs, wide.outputs
    last_bias = spread(last_bias[:, None], *outputs)[:, 0]
    last = np.ascontiguousarray(spread(last_weights.T, *outputs).T), last_bias
    return replace(
        wide, planner=((spread(weights, agent.inputs, wide.inputs), bias), *middle, last)
    )


def columns_of(spec: ProblemSpec, shortlist: Ints) -> Ints:
    return np.flatnonzero(np.isin(spec.prices.feature_of_column, shortlist))
