"""A wide table is trained on its most promising features, and the policy widened again after."""

from dataclasses import replace

import numpy as np

from cwcf_ray.agents.encoding import ColumnCode, Encoding
from cwcf_ray.agents.fast_agent import FastAgent
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec


def choose_shortlist(prices: PriceList, gains: Floats, most: int) -> Ints:
    """Free features, and those that rank best by gain or by gain for the price."""
    bargains = gains / np.maximum(prices.costs, 1e-12 * prices.largest)
    ranks = np.minimum(*(np.argsort(np.argsort(-by, kind="stable")) for by in (gains, bargains)))
    return np.union1d(np.argsort(ranks, kind="stable")[:most], np.flatnonzero(prices.free))


def narrow(problem: Problem, shortlist: Ints) -> Problem:
    spec, data = problem.spec, problem.data
    if len(shortlist) == len(spec.prices):
        return problem
    columns = _columns(spec, shortlist).tolist()
    features = [spec.prices.features[index] for index in shortlist]
    prices = PriceList(
        [f.model_copy(update={"columns": tuple(map(columns.index, f.columns))}) for f in features]
    )
    prices.largest = spec.prices.largest  # λ must keep its meaning.
    kept = tuple(spec.schema.columns[column] for column in columns)
    schema = spec.schema.model_copy(update={"columns": kept})

    def cut(rows: Rows) -> Rows:
        return replace(rows, values=rows.values.take(columns, axis=1))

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
    for column, code in zip(_columns(spec, shortlist), agent.encoding.columns, strict=True):
        codes[column] = code

    def spread(array: Floats, start: int) -> Floats:
        """Replace the rows for the shortlist, from `start` on, with one for every feature."""
        wide = np.zeros((len(spec.prices), *array.shape[1:]), array.dtype)
        wide[shortlist] = array[start : start + len(shortlist)]
        return np.concatenate([array[:start], wide, array[start + len(shortlist) :]])

    # After the channels, both networks read what is known, and the planner then what is blocked.
    known = agent.encoding.width
    (weights, bias), *rest = agent.classifier
    classifier = ((spread(weights, known), bias), *rest)
    (weights, bias), *middle, (last_weights, last_bias) = agent.planner
    planner = (
        (spread(spread(weights, known + len(shortlist)), known), bias),
        *middle,
        (np.ascontiguousarray(spread(last_weights.T, 0).T), spread(last_bias, 0)),
    )
    encoding = Encoding(codes, spec.prices)
    return replace(agent, spec=spec, encoding=encoding, classifier=classifier, planner=planner)


def _columns(spec: ProblemSpec, shortlist: Ints) -> Ints:
    return np.flatnonzero(np.isin(spec.prices.feature_of_column, shortlist))
