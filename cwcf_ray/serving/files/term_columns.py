"""The columns of a file that hold its rows' own weights, prices and hard budgets."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import shorten
from cwcf_ray.data.cells.spellings import clean, match_name
from cwcf_ray.problem.terms import Terms
from cwcf_ray.serving.cases.limits import LoadedPolicy
from cwcf_ray.settings.evaluate import TermSettings


class TermColumns(NamedTuple):
    weight: str | None = None
    hard_budget: str | None = None
    # Pairs of a feature and its column.
    prices: tuple[tuple[str, str], ...] = ()
    # What a blank weight counts for, where rows are scored.
    usual_weight: float = 1.0

    @classmethod
    def find(cls, policy: LoadedPolicy, settings: TermSettings, names: Sequence[str]) -> Self:
        """`names` are the file's columns."""
        pattern, usual = settings.price_columns, policy.facts.weight_unit or 1.0
        prices = () if pattern is None else _price_columns(policy, pattern, names)
        weight = settings.stakes_column and match_name(settings.stakes_column, list(names))
        return cls(weight or settings.stakes_column, settings.budget_column, prices, usual)

    @property
    def names(self) -> list[str]:
        return [*filter(None, (self.weight, self.hard_budget)), *(own for _, own in self.prices)]

    def terms(self, features: list[str], amounts: Mapping[str, Floats]) -> Terms | None:
        """From `NewRows.amounts`. A policy that is compared may lack some of the features."""
        if not amounts:
            return None
        blank = np.full(len(next(iter(amounts.values()))), np.nan)
        columns = dict(self.prices)

        def of(column: str | None) -> Floats:
            return blank if column is None else amounts[column]

        prices = np.column_stack([of(columns.get(feature)) for feature in features])
        return Terms(prices, of(self.weight), of(self.hard_budget))


def _price_columns(
    policy: LoadedPolicy, pattern: str, names: Sequence[str]
) -> tuple[tuple[str, str], ...]:
    before, star, after = pattern.lower().partition("*")
    if not star or "*" in after or not (before + after).strip():
        raise CwcfError(
            "--price-columns needs some text and one * in the place of the feature's name, as in "
            f"'price:*', not {shorten(pattern)!r}."
        )
    features, found = policy.agent.spec.prices.names, dict[str, str]()
    read = {column.name for column in policy.agent.spec.schema.columns}
    for name in (name for name in names if name not in read):
        start, end = name[: len(before)], name[len(name) - len(after) :]
        part = clean(name[len(before) : len(name) - len(after)])
        if (start.lower(), end.lower()) != (before, after) or not part:
            continue
        try:
            feature = policy.readers.named(match_name(part, features) or part).name
        except CwcfError as error:
            raise CwcfError(f"Column {name!r} matches --price-columns. {error}") from None
        if found.setdefault(feature, name) != name:
            raise CwcfError(f"Both {found[feature]!r} and {name!r} hold the price of {feature!r}.")
    if not found:
        example = pattern.replace("*", features[-1])
        raise CwcfError(f"No column matches --price-columns, as {example!r} would.")
    return tuple(found.items())
