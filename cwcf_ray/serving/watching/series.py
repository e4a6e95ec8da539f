"""What is watched in a log: values, how they go together, blanks, purchases, cost and answers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.text import listed
from cwcf_ray.data.log.reading import Log
from cwcf_ray.data.schema import UNSEEN, Column
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving.log.records import to_cell

Kind = Literal["values", "relation", "blanks", "failures", "purchases", "cost", "answers"]
_MOST_CATEGORIES = 10
# A value of at least this share of the cases is watched by itself.
_COMMON = 0.25
# A pair of columns is watched if this many cases have both, and they are this correlated.
_LEAST_PAIRS, _LEAST_CORRELATION = 200, 0.2
_MOST_CELLS = 5_000_000


class Series(NamedTuple):
    kind: Kind
    # The column or the feature, if it is about one.
    name: str | None
    # How a sentence names it, with its verb.
    subject: str
    # Its cases in the log, and for each trait, such as "are blank", whether each has it.
    rows: Ints
    traits: Mapping[str, Floats | Bools]
    # For an amount, which is its one trait: what 1 stands for.
    unit: float | None = None
    # In a relation: the other column.
    other: str | None = None


def own_orders(log: Log) -> Bools:
    orders: Bools = (log.bought | log.failed) & ~log.extra
    return orders


def own_costs(log: Log) -> Floats:
    costs: Floats = log.cases["cost"].to_numpy() - log.cases["explore_cost"].to_numpy()
    return np.maximum(costs, 0)


def all_series(spec: ProblemSpec, log: Log, values: Floats) -> Iterator[Series]:
    """The policy's own purchases are kept apart from exploration's, whose share may change."""
    came = (log.known | log.bought) & ~log.empty
    own = (came & ~log.extra)[:, spec.prices.feature_of_column]
    yield from _value_series(spec, log, values, own)
    yield from _relations(spec, np.where(own, values, np.nan))
    yield from _order_series(spec, log)
    everyone, costs = np.arange(len(log)), own_costs(log)
    if most := float(costs.max()):
        yield Series("cost", None, "The cost has", everyone, {"": costs / most}, most)
    traits = _answer_traits(log.cases["label"], spec.task.classes)
    traits["are referred"] = log.cases["referred"].to_numpy()
    yield Series("answers", None, "The answers have", everyone, traits)


def _value_series(spec: ProblemSpec, log: Log, values: Floats, own: Bools) -> Iterator[Series]:
    explored = log.cases["explored"].to_numpy()
    for at, column in enumerate(spec.schema.columns):
        feature, name = spec.prices.feature_of_column[at], column.name
        blank, rows = np.isnan(values[:, at]), own[:, at].nonzero()[0]
        if len(spec.prices.features[feature].columns) > 1:
            subject = f"The blanks of {name!r} have"
            yield Series("blanks", name, subject, rows, {"are blank": blank[rows]})
        # Only the explored cases show a column where the policy doesn't buy it.
        for among in [own[:, at], explored][: 1 + log.extra[:, feature].any()]:
            rows = (among & ~blank).nonzero()[0]
            traits = _traits(column, values[rows, at])
            yield Series("values", name, f"The values of {name!r} have", rows, traits)


def _order_series(spec: ProblemSpec, log: Log) -> Iterator[Series]:
    orders, everyone = own_orders(log), np.arange(len(log))
    for at, name in enumerate(spec.prices.names):
        rows = (log.known[:, at] | log.bought[:, at]).nonzero()[0]
        empty = {"came back empty": log.empty[rows, at]}
        yield Series("blanks", name, f"The blanks of {name!r} have", rows, empty)
        rows = (log.bought[:, at] | log.failed[:, at]).nonzero()[0]
        failed = {"of the orders failed": log.failed[rows, at]}
        yield Series("failures", name, f"The failures of {name!r} have", rows, failed)
        absent = {"of the cases can't have it": log.unavailable[:, at]}
        yield Series("failures", name, f"The availability of {name!r} has", everyone, absent)
        if not spec.prices.free[at]:
            ordered = {"of the cases order it": orders[:, at]}
            yield Series("purchases", name, f"The purchases of {name!r} have", everyone, ordered)


def _traits(column: Column, values: Floats) -> dict[str, Floats | Bools]:
    def spelt(value: float) -> str:
        cell = to_cell(column, float(str(value)))
        return f"{cell:.6g}" if isinstance(cell, float) else listed([cell])

    if not len(values):
        return {}
    if column.kind == "categorical":
        codes, counts = np.unique(values[values != UNSEEN], return_counts=True)
        common = codes[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
        unseen = {"are categories that training never saw": values == UNSEEN}
        return {f"are {spelt(code)}": values == code for code in common} | unseen
    # A value that has stuck is common in some stretch, if not in the whole log.
    stretches = [*np.array_split(values, 20), values[-50:]]
    tallies = (np.unique(part, return_counts=True) for part in stretches if len(part) >= 20)
    stuck = {own[n.argmax()] for own, n in tallies if n.max() >= _COMMON * n.sum()}
    edges = np.unique(np.quantile(values, np.linspace(0.1, 0.9, 9), method="lower"))
    traits: dict[str, Floats | Bools] = {f"are {spelt(v)}": values == v for v in sorted(stuck)}
    return traits | {f"are at most {spelt(edge)}": values <= edge for edge in edges}


def _answer_traits(labels: pa.ChunkedArray, classes: Sequence[object]) -> dict[str, Floats | Bools]:
    if not classes and pa.types.is_floating(labels.type):
        return _traits(Column(name="label"), labels.to_numpy())
    coded = labels.combine_chunks().dictionary_encode()
    codes, names = coded.indices.to_numpy(), coded.dictionary.to_pylist()
    common = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_CATEGORIES]
    # The rarest first, as of two classes that one is the news.
    return {f"are {listed([names[code]])}": codes == code for code in common[::-1]}


def _relations(spec: ProblemSpec, values: Floats) -> Iterator[Series]:
    """A vendor that answers about the wrong case keeps its usual values, but not their ties."""
    columns = spec.schema.columns
    sides = np.zeros(values.shape, np.int8)
    for at, column in enumerate(columns):
        present = ~np.isnan(values[:, at])
        if column.kind == "numeric" and present.any():
            own = values[present, at]
            middle = np.median(own)
            high = own > middle if (own > middle).any() else own == middle
            sides[present, at] = np.where(high, 1, -1)
    sample = sides[:: 1 + sides.size // _MOST_CELLS].astype(np.float32)
    pairs = np.abs(sample).T @ np.abs(sample)
    # Each column's mean side, among the cases that have the other too.
    means = sample.T @ np.abs(sample) / np.maximum(pairs, 1)
    covariances = sample.T @ sample / np.maximum(pairs, 1) - means * means.T
    strengths = np.abs(covariances) * (pairs >= _LEAST_PAIRS) * ~np.eye(len(columns), dtype=bool)
    partners = {
        (min(at, other), max(at, other))
        for at, other in enumerate(strengths.argmax(axis=1).tolist())
        if strengths[at, other] >= _LEAST_CORRELATION
    }
    for first, second in sorted(partners):
        names, agreement = (
            (columns[first].name, columns[second].name),
            sides[:, first] * sides[:, second],
        )
        rows = agreement.nonzero()[0]
        subject = f"The way that {names[0]!r} goes with {names[1]!r} has"
        traits = {"are both high or both low": agreement[rows] > 0}
        yield Series("relation", names[0], subject, rows, traits, other=names[1])
