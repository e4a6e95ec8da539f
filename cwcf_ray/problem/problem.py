"""The whole decision problem: a table, its prices and limits, and how a case is decided."""

import math
from dataclasses import dataclass

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.schema import Schema
from cwcf_ray.decision.rule import DecisionRule
from cwcf_ray.problem.objective import Amount, objective
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits, States
from cwcf_ray.tasks.task import Task


@dataclass(frozen=True)
class ProblemSpec:
    """The problem without its rows. A policy carries this."""

    schema: Schema
    prices: PriceList
    rule: DecisionRule
    hard_budget: float | None = None
    limits: RoundLimits | None = None
    # The class that PR-AUC and the report speak of, if one was named.
    positive: int | None = None

    @property
    def task(self) -> Task:
        return self.rule.task

    @property
    def counts_rounds(self) -> bool:
        """Whether the user has shown that waiting matters."""
        return self.limits is not None or self.prices.has_latencies

    def unavailable(self, values: Floats) -> Bools:
        """Which features can't be bought: those with every column missing and so marked.

        So is one that repricing made free, as training never saw its blank as a value.
        """
        made_free = self.prices.free & [f.unrecorded is not None for f in self.prices.features]
        return self.blank(values, self.of_features("missing_is_unavailable") | made_free)

    def empty(self, values: Floats) -> Bools:
        """Which priced features are blank in a way that tells nothing.

        In past records, nobody ordered those. In a live case, the order came back empty.
        """
        telling = self.of_features("missing_is_unavailable") | self.of_features("blank_is_result")
        return self.blank(values, ~(telling | self.prices.free))

    def blank(self, values: Floats, among: Bools) -> Bools:
        """Rows x features: which of those `among` have every column missing."""
        if not among.any():
            return np.zeros((len(values), len(self.prices)), bool)
        # Features with equally many columns are looked at together.
        own, present = [feature.columns for feature in self.prices.features], ~np.isnan(values)
        widths = [len(columns) for columns in own]
        parts = [
            present.take([columns for columns in own if len(columns) == width], axis=1).any(axis=2)
            for width in sorted(set(widths))
        ]
        has_value = np.hstack(parts)[:, np.argsort(widths, kind="stable").argsort()]
        blank: Bools = ~has_value & among
        return blank

    def start(
        self, values: Floats, withheld: Bools | bool = False, charges: Floats | None = None
    ) -> States:
        """Where rows with these values, and any `Rows.charges`, stand before any purchase."""
        unavailable, met = self.unavailable(values) | withheld, self.prices.support.met(values)
        empty = self.empty(values) if np.isnan(values).any() else None
        limits = self.limits
        states = States.start(self.prices, unavailable, self.hard_budget, None, limits, met, empty)
        states.charges, states.forecasts = self.by_feature(charges), self.prices.forecast(values)
        return states

    def by_feature(self, charges: Floats | None) -> Floats | None:
        """`Rows.charges` as rows x features, with NaN for what has no cost column."""
        if charges is None:
            return None
        wide = np.full((len(charges), len(self.prices)), np.nan)
        for name, column in zip(self.schema.cost_columns, charges.T, strict=True):
            if name in self.prices.cost_columns:
                wide[:, self.prices.cost_columns[name]] = column
        return wide

    def of_features(self, mark: str) -> Bools:
        """Which features have this mark on all their columns."""
        marked = [getattr(column, mark) for column in self.schema.columns]
        return np.array([all(marked[at] for at in f.columns) for f in self.prices.features])

    def objective(self, error: Amount, cost: Amount, lam: float) -> Amount:
        return objective(error, cost, lam, self.prices.largest)


@dataclass(frozen=True)
class Problem:
    data: Dataset
    spec: ProblemSpec

    def prior(self) -> Floats:
        return self.spec.task.prior(self.data.train)

    def blind_error(self) -> float:
        """All the error that purchases can remove from the best constant answer's."""
        return float(self.spec.task.risks(self.prior()).min()) or 1.0

    def default_lambdas(self, *, fine: bool) -> tuple[float, ...]:
        """Round values, from where hardly a purchase pays to where cost hardly counts."""
        prices = self.spec.prices
        paid = prices.costs[(prices.costs > 0) & ~prices.gone]
        cheapest = float(paid.min()) / prices.largest if len(paid) else 1.0
        blind_error = self.blind_error()
        # At the top, the cheapest feature must remove half of all the error to pay. At the bottom,
        # the dearest pays by removing a thousandth of it.
        top, bottom = blind_error / 2 / cheapest, blind_error / 1000
        exponents = range(math.ceil(math.log10(top)), math.floor(math.log10(bottom)) - 1, -1)
        digits = (5, 3, 2, 1) if fine else (3, 1)
        grid = [float(f"{digit}e{power}") for power in exponents for digit in digits]
        first = min(lam for lam in grid if lam >= top)
        lambdas, task = {lam for lam in grid if bottom <= lam <= first}, self.spec.task
        if task.unit and task.few_rows_decide:
            # The least total is then left to the policy that was made for it. A policy's file is
            # named by six digits of its λ, so no two may differ by less.
            lambdas.add(max(float(f"{prices.largest / task.unit:g}"), min(lambdas)))
        return tuple(sorted(lambdas, reverse=True))
