"""A wide table is trained on its most promising features, and the policy widened again after."""

from dataclasses import replace

import numpy as np

from cwcf_ray.acquisition.prices import PriceList
from cwcf_ray.acquisition.problem import Problem, Terms
from cwcf_ray.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.policy.encoding import ColumnCode, Encoding
from cwcf_ray.policy.fast_agent import FastAgent


def choose_shortlist(prices: PriceList, gains: Floats, most: int) -> Ints:
    """Free features, and those that rank best by gain or by gain for the price."""
    bargains = gains / np.maximum(prices.costs, 1e-12 * prices.largest)
    ranks = np.minimum(*(np.argsort(np.argsort(-by, kind="stable")) for by in (gains, bargains)))
    return np.union1d(np.argsort(ranks, kind="stable")[:most], np.flatnonzero(prices.free))


def narrow(problem: Problem, shortlist: Ints) -> Problem:
    terms, data = problem.terms, problem.data
    if len(shortlist) == len(terms.prices):
        return problem
    columns = _columns(terms, shortlist).tolist()
    features = [terms.prices.features[index] for index in shortlist]
    prices = PriceList(
        [f.model_copy(update={"columns": tuple(map(columns.index, f.columns))}) for f in features]
    )
    prices.largest = terms.prices.largest  # λ must keep its meaning.
    kept = tuple(terms.schema.columns[column] for column in columns)
    schema = terms.schema.model_copy(update={"columns": kept})

    def cut(rows: Rows) -> Rows:
        return replace(rows, values=rows.values.take(columns, axis=1))

    train, validation = cut(data.train), cut(data.validation)
    no_test = validation.take(slice(0))
    return Problem(
        replace(data, schema=schema, train=train, validation=validation, test=no_test),
        replace(terms, schema=schema, prices=prices),
    )


def widen(agent: FastAgent, terms: Terms, shortlist: Ints) -> FastAgent:
    """The same policy over all features. The others get no channel, and so are never bought."""
    if len(shortlist) == len(terms.prices):
        return agent
    codes = [ColumnCode(form="one-hot")] * len(terms.schema.columns)
    for column, code in zip(_columns(terms, shortlist), agent.encoding.columns, strict=True):
        codes[column] = code

    def spread(array: Floats, start: int) -> Floats:
        """Replace the rows for the shortlist, from `start` on, with one for every feature."""
        wide = np.zeros((len(terms.prices), *array.shape[1:]), array.dtype)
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
    encoding = Encoding(codes, terms.prices)
    return replace(agent, terms=terms, encoding=encoding, classifier=classifier, planner=planner)


def _columns(terms: Terms, shortlist: Ints) -> Ints:
    return np.flatnonzero(np.isin(terms.prices.feature_of_column, shortlist))
