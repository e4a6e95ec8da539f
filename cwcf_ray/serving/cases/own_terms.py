"""From a caller's `weight`, `prices` and `hard_budget` to checked `Terms`, and back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.kinds.subset import SubsetAgent
from cwcf_ray.agents.kinds.waterfall import WaterfallAgent
from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed, shorten
from cwcf_ray.problem.terms import Terms
from cwcf_ray.serving.cases.named import by_name, by_position, find_names, one_row
from cwcf_ray.serving.cases.readers import Readers
from cwcf_ray.settings.price_rows import INDEX, price_rows


def checked_terms(agent: Agent, facts: Facts, given: Terms) -> Terms | None:
    """As this policy reads them. None if no row has any of its own."""
    if given.is_usual:
        return None if np.isnan(given.hard_budgets).all() else given
    lam, prices = facts.implied_lam if facts.lam is None else facts.lam, agent.spec.prices
    if not agent.heeds_terms:
        raise CwcfError(
            f"A policy of the method {facts.method!r} can't weigh a case's own prices or weight. "
            "Use one of the fast recipe, a waterfall or a fixed subset, or leave those out."
        )
    if lam is None and isinstance(agent, SubsetAgent | WaterfallAgent):
        raise CwcfError(
            "An earlier release made this policy with no λ, so it can't weigh a case's own prices "
            "or weight. Run its sweep again in a new folder, or use a policy of the fast recipe."
        )
    if len(free := np.flatnonzero(prices.free & (given.prices > 0).any(axis=0))):
        raise CwcfError(
            f"{listed([prices.names[at] for at in free])} was free in training, so the policy "
            "never learned to do without it. Leave its price at 0, or name it as unavailable."
        )
    return given._replace(usual_weight=facts.weight_unit or 1.0, lam=lam)


def read_terms(
    readers: Readers, weight: Any, prices: Any, hard_budget: Any, count: int | None
) -> Terms:
    """Without a `count` they are one case's. In a batch, each may have an entry for each row."""
    own = np.full((1 if count is None else count, len(readers.all)), np.nan)
    for name, price in _by_feature(_unlisted(prices, readers), count).items():
        reader = readers.named(name)
        own[:, reader.index] = _amounts(f"price of {reader.name!r}", price, count)
    return Terms(
        own, _amounts("weight", weight, count), _amounts("hard budget", hard_budget, count)
    )


def as_given(terms: Terms | None, readers: Readers) -> dict[str, Any]:
    """The first row's `weight` and `prices`, where it has them."""
    if terms is None:
        return {}
    pairs = zip(readers.all, terms.prices[0].tolist(), strict=True)
    prices = {reader.name: price for reader, price in pairs if not math.isnan(price)}
    weight = {} if math.isnan(terms.weights.item(0)) else {"weight": terms.weights.item(0)}
    return weight | ({"prices": prices} if prices else {})


def is_by_row(given: Any) -> bool:
    return isinstance(given, Mapping | list | tuple | range) or np.ndim(given) > 0


def _unlisted(prices: Any, readers: Readers) -> Any:
    """A price list, with a row for each feature, as a mapping. Other tables have rows of cases."""
    is_table = hasattr(prices, "columns")
    if not is_table or "cost" not in by_name(prices) or "cost" in (r.name for r in readers.all):
        return prices
    listing: dict[str, Any] = {}
    for row in price_rows(prices) or ():
        own = {key: cell for key, cell in row.items() if not key.startswith(INDEX)}
        index = next((cell for key, cell in row.items() if key not in own), None)
        name, price = own.pop("feature", index), own.pop("cost")
        if name is None or any(cell is not None for cell in own.values()):
            raise CwcfError(
                "A list of a case's own prices has only the columns 'feature' and 'cost', "
                "or the features as its index."
            )
        if str(name) in listing:
            raise CwcfError(f"{name!r} is priced twice.")
        listing[str(name)] = price
    return listing


def _by_feature(prices: Any, count: int | None) -> Mapping[str, Any]:
    if prices is None:
        return {}
    if (named := find_names(prices)) is not None:
        return one_row(prices) if count is None else named
    if count is None or not isinstance(prices, list | tuple):
        raise CwcfError(f"Give prices by their features' names, not as a {type(prices).__name__}.")
    if len(prices) != count:
        raise CwcfError(f"There are prices for {len(prices):,} rows, not {count:,}.")
    rows = [_by_feature(row, None) for row in prices]
    return {name: [row.get(name) for row in rows] for name in {n: 0 for row in rows for n in row}}


def _amounts(what: str, given: Any, count: int | None) -> Floats:
    """NaN where a row has none. That is a blank cell in a column, but by itself a mistake."""
    if count is None or not is_by_row(given):
        return np.full(1 if count is None else count, _amount(what, given))
    if isinstance(given, Mapping):
        if stray := [row for row in given if row not in range(count)]:
            raise CwcfError(f"The {what} is given for row {stray[0]!r}, of {count:,} rows.")
        given = [given.get(row) for row in range(count)]
    if len(entries := by_position(given)) != count:
        raise CwcfError(f"The {what} needs one value or {count:,}, not {len(entries):,}.")
    if isinstance(entries, np.ndarray) and entries.ndim == 1 and entries.dtype.kind in "fiu":
        if not ((entries < 0) | np.isinf(entries)).any():
            return entries.astype(np.float64)
        entries = entries.tolist()
    named = ((f"{what} in row {row}", entry) for row, entry in enumerate(entries))
    return np.array([_amount(name, None if _is_blank(own) else own) for name, own in named], float)


def _is_blank(entry: Any) -> bool:
    is_nan = isinstance(entry, float | np.floating) and math.isnan(entry)
    return is_nan or type(entry).__name__ in ("NAType", "MaskedConstant")


def _amount(what: str, given: Any) -> float:
    if given is None:
        return math.nan
    try:
        is_number = not (isinstance(given, str | bytes | bool | np.bool_) or is_by_row(given))
        if is_number and 0 <= (amount := float(given)) < math.inf:
            return amount
    except (TypeError, ValueError, OverflowError):
        pass
    raise CwcfError(
        f"The {what} must be a number of at least 0, or None, not {shorten(repr(given))}."
    )
