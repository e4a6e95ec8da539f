"""What a caller sets for its cases. Every route reads it here, and hands it on whole."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.facts import Facts
from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.cost_columns import refuse_hard_budget
from cwcf_ray.problem.terms import Terms
from cwcf_ray.serving.cases.own_terms import checked_terms, is_by_row, read_terms
from cwcf_ray.serving.cases.readers import FeatureReader, Readers, by_row
from cwcf_ray.settings.base import check_amount


class LoadedPolicy(Protocol):
    """What cases need of a `Policy`."""

    agent: Agent
    facts: Facts
    readers: Readers
    fingerprint: str
    refusal: str | None


class Limits(NamedTuple):
    policy: LoadedPolicy
    # True or, in a batch, a mask of the rows that can't have it.
    unavailable: Mapping[FeatureReader, ArrayLike]
    # The lower of the caller's and training's.
    hard_budget: float | None
    # Answers that cost nothing, as they were given.
    known: Mapping[FeatureReader, Any]
    # The rows' own prices and weights and, in a batch, hard budgets.
    terms: Terms | None = None

    @classmethod
    def of(
        cls,
        policy: LoadedPolicy,
        unavailable: Iterable[str] | Mapping[str, ArrayLike] = (),
        hard_budget: Any = None,
        known: Mapping[str, Any] | None = None,
        weight: Any = None,
        prices: Any = None,
        count: int | None = None,
    ) -> Self:
        """For one case, or for a batch of `count` rows."""
        if policy.refusal:
            raise CwcfError(policy.refusal)
        readers, absent, budgets = policy.readers, {}, None
        if count is not None and is_by_row(hard_budget):
            hard_budget, budgets = None, hard_budget
        budget = _lowest(check_amount("hard budget", hard_budget), policy.agent.spec.hard_budget)
        refuse_hard_budget(policy.agent.spec.prices, budget is not None)
        for reader in readers.several(unavailable):
            absent[reader] = unavailable[reader.name] if isinstance(unavailable, Mapping) else True
        limits = cls(policy, absent, budget, {} if known is None else readers.gather(known))
        if weight is None and prices is None and budgets is None:
            return limits
        return limits.on(read_terms(readers, weight, prices, budgets, count))

    def on(self, terms: Terms | None) -> Self:
        """For rows that have these terms. A policy that can't honour them refuses."""
        policy = self.policy
        if terms:
            refuse_hard_budget(
                policy.agent.spec.prices, np.isfinite(terms.hard_budgets).any().item()
            )
        return self._replace(terms=terms and checked_terms(policy.agent, policy.facts, terms))

    def of_row(self, row: int) -> Self:
        """With just this row's terms, as one case has them."""
        if self.terms is None:
            return self
        own = self.terms.take(slice(row, row + 1))
        budget = None if np.isnan(own.hard_budgets[0]) else own.hard_budgets.item(0)
        terms = None if own.is_usual else own._replace(hard_budgets=np.full(1, np.nan))
        return self._replace(hard_budget=_lowest(self.hard_budget, budget), terms=terms)

    def by_row(self, count: int) -> list[Self]:
        """From a batch's to each of its cases'."""
        masks = {r: unavailable_rows(r, marked, count) for r, marked in self.unavailable.items()}
        known: list[dict[Any, Any]] = [{} for _ in range(count)]
        for reader, given in self.known.items():
            rows, answer = known_rows(reader, given, count)
            for row, entry in zip(rows, by_row(reader, answer, len(rows)), strict=True):
                known[row][reader] = entry
        absent = [{reader: mask[row] for reader, mask in masks.items()} for row in range(count)]
        return [
            self.of_row(row)._replace(unavailable=absent[row], known=known[row])
            for row in range(count)
        ]

    def within(self, outer: "Limits") -> Self:
        """A request's limits under those that bind all of a service's cases."""
        budget = _lowest(self.hard_budget, outer.hard_budget)
        return self._replace(
            unavailable={**outer.unavailable, **self.unavailable}, hard_budget=budget
        )

    @property
    def withheld(self) -> Bools:
        """For a table: the features that no row can have."""
        mask: Bools = self.policy.agent.spec.prices.gone.copy()
        mask[[reader.index for reader in self.unavailable]] = True
        return mask

    @property
    def withheld_columns(self) -> list[str]:
        marked = zip(self.policy.readers.all, self.withheld, strict=True)
        return [name for reader, withheld in marked if withheld for name in reader.column_names]


def unavailable_rows(reader: FeatureReader, marked: Any, count: int) -> Bools:
    mask = np.asarray(marked)
    if mask.dtype != bool or mask.shape not in ((), (count,)):
        raise CwcfError(f"unavailable[{reader.name!r}] needs True or False for each row.")
    return np.broadcast_to(mask, count)


def known_rows(reader: FeatureReader, answer: Any, count: int) -> tuple[Ints, Any]:
    """What is known is a value for every row, or a dict from row number to value."""
    if not isinstance(answer, dict) or any(isinstance(key, str) for key in answer):
        return np.arange(count), answer
    for row in answer:
        if not isinstance(row, int | np.integer) or not 0 <= row < count:
            raise CwcfError(f"known[{reader.name!r}] names row {row}, but there are {count} rows.")
    return np.array(list(answer), np.int64), list(answer.values())


def _lowest(first: float | None, second: float | None) -> float | None:
    """Of two budgets, where None is no limit."""
    return second if first is None else first if second is None else min(first, second)
