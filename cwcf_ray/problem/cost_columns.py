"""Check the prices' `cost_column`s against the table and the settings."""

from collections.abc import Mapping, Sequence

import numpy as np

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed, suggestion
from cwcf_ray.data.cells.spellings import match_name
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.settings.problem import ProblemSettings


class CostColumns(Exception):
    """Its arguments are columns that hold real charges. The table must be read again for them."""


def find_cost_columns(wanted: Mapping[str, str], data: Dataset) -> dict[str, str]:
    """From each feature's cost column as its price spells it, to the table's."""
    known, found = [*(c.name for c in data.schema.columns), *data.left_out], dict[str, str]()
    for feature, text in wanted.items():
        if (name := match_name(text, known)) is None:
            raise CwcfError(
                f"The cost_column of {feature!r} is {text!r}, which is not a column of the data."
                f"{suggestion(text, known)}"
            )
        if (role := data.left_out.get(name, "")).startswith("the "):
            raise CwcfError(f"{name!r} can't be both {role} and the cost_column of {feature!r}.")
        found[feature] = name
    if set(data.schema.cost_columns) != set(found.values()):
        raise CostColumns(*sorted(set(found.values())))
    return found


def with_cost_columns(
    features: Sequence[Feature], data: Dataset, notes: list[str]
) -> list[Feature]:
    """What is charged for is not free, so a price of zero gives way to the mean charge."""
    owners, result = dict[str, str](), []
    for feature in features:
        if (column := feature.cost_column) is None:
            result.append(feature)
            continue
        if (other := owners.setdefault(column, feature.name)) != feature.name:
            raise CwcfError(
                f"{other!r} and {feature.name!r} have the same cost_column, {column!r}. Give each "
                "its own or, if they are bought together, make them one bundle."
            )
        if feature.discounted_cost not in (None, feature.cost):
            raise CwcfError(
                f"{feature.name!r} can't have both a cost_column and a discounted_cost, as a real "
                "charge doesn't say what it would have been after other purchases."
            )
        assert data.train.charges is not None
        charges = data.train.charges[:, data.schema.cost_columns.index(column)]
        cost = feature.cost
        if np.isnan(charges).all():
            notes.append(
                f"No training row has a charge in {column!r}, so {cost:g} is expected. "
                "Fill it in, or name no cost_column."
            )
        elif not cost and (cost := float(np.nanmean(charges))):
            notes.append(
                f"{feature.name!r} has charges, so its price is their mean, and not 0. "
                "To expect another, give it as the cost."
            )
        column = column if cost or feature.requires else None
        update = {"cost": cost, "discounted_cost": None, "cost_column": column}
        result.append(feature.model_copy(update=update))
    return result


def check_settings(prices: PriceList, settings: ProblemSettings) -> None:
    refuse_hard_budget(prices, settings.hard_budget is not None)
    if prices.cost_columns and (settings.max_rounds or settings.max_latency is not None):
        raise CwcfError("Prices with a cost_column can't have --max-rounds or --max-latency.")


def refuse_hard_budget(prices: PriceList, is_set: bool) -> None:
    if is_set and prices.cost_columns:
        names = listed([prices.names[at] for at in prices.cost_columns.values()])
        raise CwcfError(
            f"No hard budget can be promised, as the charge for {names} is known only once it is "
            "bought. Use a mean budget, or prices without a cost_column."
        )
