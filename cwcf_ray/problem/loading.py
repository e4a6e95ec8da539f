"""From settings to a checked problem."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Bools
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed, suggestion
from cwcf_ray.data.cells.spellings import match_name, split_names
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.prepare.building import load_dataset
from cwcf_ray.data.prepare.labelled_rows import Given
from cwcf_ray.data.prepare.logged import Logged
from cwcf_ray.data.schema import Schema
from cwcf_ray.decision.loading import make_rule
from cwcf_ray.problem.cost_columns import CostColumns, check_settings
from cwcf_ray.problem.forecasting import with_expected_charges
from cwcf_ray.problem.price_file import PricedIdentifiers, UnpricedSubgroups, read_prices
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.problem.records.completion import complete, unrecorded
from cwcf_ray.problem.records.reading import read_blanks
from cwcf_ray.problem.states import RoundLimits, most_within
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.tasks.classification.mistakes_file import class_position
from cwcf_ray.tasks.registry import task_type

ONLY_SUBGROUPS = "a subgroup column with no price"


def load_problem(
    settings: ProblemSettings,
    *,
    data: Any = None,
    labels: Any = None,
    weights: Any = None,
    groups: Any = None,
    logged: Logged | None = None,
    first_look: bool = False,
    earlier: PriceList | None = None,
    identifiers: Collection[str] | None = (),
    adjust: Callable[[Dataset], Dataset] = lambda data: data,
) -> Problem:
    """`data` is a table in memory. `labels`, `weights` and `groups` stand in for its columns.

    With a `test_share` of 0, the test split is empty. A `first_look` at a table fills no blanks
    and, if no label is named, takes the last column that could be one. `earlier` is for repricing.
    `identifiers` stay features, and with None all do.
    `adjust` changes the rows before the problem is posed.
    """
    features = earlier.names if earlier and identifiers is not None else identifiers
    given = Given(data, labels, weights, groups, features, logged)
    reader = task_type(settings).label_reader()
    unpriced: dict[str, str] = {}
    # The price list is read against the features, yet can add one or take one away.
    while True:
        dataset = adjust(load_dataset(settings, given, reader, first_look))
        try:
            problem = _pose(
                replace(dataset, left_out=dataset.left_out | unpriced), settings, earlier
            )
        except PricedIdentifiers as priced:
            given = replace(given, features=(*(given.features or ()), *priced.args))
        except CostColumns as named:
            given = replace(given, cost_columns=named.args)
        except UnpricedSubgroups as found:
            settings = settings.model_copy(update={"ignore": (*settings.ignore, *found.args)})
            unpriced = dict.fromkeys(found.args, ONLY_SUBGROUPS)
        else:
            if first_look:
                return problem
            return with_expected_charges(complete(problem, settings.split_seed))


def _pose(data: Dataset, settings: ProblemSettings, earlier: PriceList | None) -> Problem:
    """Put the settings' prices, mistakes and budget to a dataset."""
    notes: list[str] = []
    if settings.costs is None:
        prices = PriceList.uniform([column.name for column in data.schema.columns])
    else:
        prices = read_prices(settings.costs, data, settings, notes, earlier)
    check_settings(prices, settings)
    _check_budget(prices, settings.hard_budget, notes)
    limits = _round_limits(prices, settings, notes)
    data, rule = make_rule(data, settings, notes)
    notes += rule.task.warnings(data, settings)
    positive = rule.floor.label if rule.floor else None
    if settings.positive is not None:
        positive = class_position(settings.positive, data.schema.classes, "--positive names")
    spec = ProblemSpec(data.schema, prices, rule, settings.hard_budget, limits, positive)
    problem = Problem(replace(data, warnings=(*data.warnings, *notes)), spec)
    named = partial(named_features, data.schema, prices)
    results = named(settings.blank_is_result, "--blank-is-result")
    # What was free in training keeps that reading, and so does what had a price.
    free = [f.name for f in (earlier or prices).features if f.is_free and f.unrecorded is None]
    results |= np.isin(prices.names, free)
    # A column that lacks a value only where it has a code was always ordered.
    coded = [at for at, column in enumerate(data.schema.columns) if column.blank_is_result]
    results[prices.feature_of_column[coded]] = True
    return read_blanks(problem, named(settings.unavailable, "--unavailable"), results)


def fingerprint(problem: Problem) -> str:
    """A hash of the rows, prices and losses. How the files were written doesn't change it."""
    spec, data = problem.spec, problem.data
    meaning = [
        [[c.name, c.kind, c.categories, c.missing_is_unavailable] for c in spec.schema.columns],
        spec.schema.classes,
        [[f.name, f.columns, f.cost, f.group, f.discounted_cost] for f in spec.prices.features],
        [spec.task.identity, spec.hard_budget, spec.task.unit],
    ]
    digest = hashlib.sha256(json.dumps(meaning).encode())
    for at, column in enumerate(spec.schema.columns):
        digest.update(repr((at, column.offset)).encode() if column.offset else b"")
    digest.update(spec.prices.gone.tobytes() if spec.prices.gone.any() else b"")
    for at, feature in enumerate(spec.prices.features):
        digest.update(repr((at, feature.requires)).encode() if feature.requires else b"")
    digest.update(repr(spec.prices.cost_columns).encode() if spec.prices.cost_columns else b"")
    # Runs that knew nothing of latencies were trained from price files that had them.
    if spec.limits and spec.limits.max_latency is not None:
        digest.update(repr(spec.prices.latencies.tolist()).encode())
    for rows in data.parts.values():
        if (drawn := unrecorded(spec, rows).any(axis=0)).any():
            digest.update(drawn.tobytes())
        digest.update(repr((len(rows), rows.weights is None, rows.groups is None)).encode())
        for start in range(0, len(rows), 8192):
            block = rows.take(slice(start, start + 8192)).as_recorded()
            # NaN and zero each have several bit patterns.
            values = np.where(np.isnan(block.values), np.nan, block.values + 0)
            digest.update(values.astype("<f4").tobytes())
            for array in (block.labels, block.weights, block.groups, block.empty):
                digest.update(b"" if array is None else array.astype("<f8").tobytes())
            if block.charges is not None:
                digest.update(np.nan_to_num(block.charges + 0, nan=-1).astype("<f8").tobytes())
    return digest.hexdigest()[:16]


def _check_budget(prices: PriceList, budget: float | None, notes: list[str]) -> None:
    if not prices.costs[~prices.gone].any():
        raise CwcfError("Every feature has a price of zero, so there is nothing to decide.")
    if budget is None:
        return
    paths = prices.of_paths(prices.costs, prices.free[None]).ravel()
    cheapest, most = float(paths[~prices.free & ~prices.gone].min()), most_within(budget)
    if most < cheapest:
        raise CwcfError(
            f"A hard budget of {budget:.13g} buys nothing: "
            f"the cheapest feature costs {cheapest:.13g}."
        )

    def least_total(at: int) -> float:
        own = prices.features[at]
        mates = [m for m, f in enumerate(prices.features) if own.group and f.group == own.group]
        path = prices.prerequisites.path(at, prices.free)
        return min(
            map(prices.total, [path, *([mate, *path] for mate in mates if mate not in path)])
        )

    dear = np.flatnonzero((paths > most) & ~prices.gone)
    if beyond := [prices.names[at] for at in dear if least_total(int(at)) > most]:
        notes.append(
            f"The hard budget of {budget:.13g} can never buy {listed(beyond)}. "
            "To allow that, raise --hard-budget."
        )


def _round_limits(
    prices: PriceList, settings: ProblemSettings, notes: list[str]
) -> RoundLimits | None:
    limits = RoundLimits(settings.max_rounds, settings.max_latency)
    sold = {f.name: f.latency for f in prices.features if not (f.is_free or f.gone)}
    blank = [name for name, latency in sold.items() if latency is None]
    if (most := limits.max_latency) is not None:
        if blank:
            raise CwcfError(
                "--max-latency needs the price file's column 'latency', and there is none for "
                f"{listed(blank)}."
            )
        slow = [name for name, latency in sold.items() if (latency or 0) > most_within(most)]
        if len(slow) == len(sold):
            quickest = min(filter(None, sold.values()))
            raise CwcfError(f"A latency of {most:g} buys nothing: the quickest takes {quickest:g}.")
        if slow:
            notes.append(
                f"A latency of {most:g} is too short ever to buy {listed(slow)}. "
                "To allow that, raise --max-latency."
            )
    late = np.flatnonzero(~limits.allow(prices) & (prices.first_rounds > 1))
    if names := [prices.names[at] for at in late]:
        notes.append(
            f"The limit of {limits} leaves no time for {listed(names)} after its prerequisites. "
            "To allow that, raise the limit."
        )
    if blank and prices.has_latencies:
        notes.append(
            f"There is no latency for {listed(blank)}, so results count it as 0. "
            "Give one with its price."
        )
    if free := [f.name for f in prices.features if f.latency and f.is_free]:
        notes.append(
            f"The latency of {listed(free)} is not counted, as what is free is known from the "
            "start. Give a small price to what has to be waited for."
        )
    return None if limits == RoundLimits() else limits


def named_columns(schema: Schema, prices: PriceList, wanted: Sequence[str], flag: str) -> set[int]:
    """The columns that an option names: by their own names, by their features', or as "all"."""
    by_name: dict[str, Sequence[int]] = {c.name: [at] for at, c in enumerate(schema.columns)}
    by_name |= {feature.name: feature.columns for feature in prices.features}
    by_name.setdefault("all", range(len(schema.columns)))
    known, named = list(by_name), set[int]()
    for text in split_names(wanted, known):
        if (name := match_name(text, known)) is None:
            raise CwcfError(f"{flag} names {text!r}, which is no feature.{suggestion(text, known)}")
        named.update(by_name[name])
    return named


def named_features(schema: Schema, prices: PriceList, wanted: Sequence[str], flag: str) -> Bools:
    """Likewise for an option that takes only whole features."""
    named = named_columns(schema, prices, wanted, flag)
    for feature in prices.features:
        if named.intersection(feature.columns) and not named.issuperset(feature.columns):
            raise CwcfError(
                f"{feature.name!r} is bought whole, so name it in {flag}, not its columns."
            )
    return np.array([feature.columns[0] in named for feature in prices.features])
