"""How a policy would do live, estimated from rows whose blanks were drawn.

A mean over the draws is only as good as they are. So it gets a one-step correction, as in targeted
learning: hiding the recorded values too shows how much drawing adds to the loss, and that is taken
off in proportion to what the blanks leave unknown. docs/records.md has the formula.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.intervals import Estimate, amount_interval, effective_rows, standard_error
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.terms import Terms
from cwcf_ray.results.metrics.scores import Scores, score_rows
from cwcf_ray.settings.base import Frozen

# From values, and from the rows' `terms` if they have some.
Play: TypeAlias = Callable[..., Outcomes]
# With more than this share unknown, a full correction would be mostly noise.
_MOST_UNKNOWN = 0.75


class RowResults(NamedTuple):
    """Where blanks were drawn, one row's figure may be out of range. Means and intervals hold."""

    losses: Floats
    costs: Floats
    groups: Ints | None
    # Whether the class was right or, for a number, the interval held it. A run keeps these of
    # test rows alone, and from format 5.
    right: Bools | Floats | None = None
    referred: Bools | Floats | None = None
    # The losses are already times these. A run keeps them from format 6.
    weights: Floats | None = None
    # With referral: neither right nor referred. Of drawn rows, those two means don't tell it.
    wrong: Bools | Floats | None = None

    @classmethod
    def of(cls, spec: ProblemSpec, rows: Rows, outcomes: Outcomes) -> "RowResults":
        right = spec.task.is_right(rows.labels, outcomes.predictions, outcomes.probabilities)
        losses, referred = outcomes.losses(spec, rows), outcomes.referred
        wrong = None if referred is None else ~right & ~referred
        return cls(losses, outcomes.costs, rows.groups, right, referred, rows.weights, wrong)

    def each(self, kind: str) -> Floats:
        """Each row's "error", or whether it was "referred" or got a "wrong" answer."""
        if kind == "error":
            return self.losses
        referred = np.asarray(0 if self.referred is None else self.referred, float)
        if kind == "referred":
            return referred
        if self.wrong is not None:
            return np.asarray(self.wrong, float)
        wrong: Floats = (1 - np.asarray(self.right, float)) * (1 - referred)
        return wrong


@dataclass(frozen=True)
class Played:
    """A policy's outcomes on some rows. There is one draw unless it bought a drawn value."""

    spec: ProblemSpec
    rows: Rows
    draws: Sequence[Outcomes]
    # On the rows' `hidden` values.
    hidden: Sequence[Outcomes] = ()

    @classmethod
    def on(
        cls, spec: ProblemSpec, rows: Rows, first: Outcomes, play: Play, terms: Terms | None = None
    ) -> "Played":
        """`first` is what `play` gives for the rows' own values. The rows' charges hold."""
        charged = partial(Outcomes.charged, spec=spec, rows=rows, terms=terms)
        first = charged(first)
        if rows.unrecorded is None or rows.redrawn is None or rows.hidden is None:
            return cls(spec, rows, [first])
        bought = first.with_purchases(np.zeros((len(rows), len(spec.prices)), bool))
        read = bought[:, spec.prices.feature_of_column]
        if not (read & rows.unrecorded).any():
            return cls(spec, rows, [first])
        is_hidden = rows.unrecorded | (rows.hidden != rows.values[:, None]).any(axis=1)
        again = _replayed(first, rows.redrawn, read & rows.unrecorded, play, terms)
        hidden = _replayed(first, rows.hidden, read & is_hidden, play, terms)
        return cls(spec, rows, [first, *map(charged, again)], [*map(charged, hidden)])

    @cached_property
    def each_row(self) -> RowResults:
        if not self.hidden:
            return RowResults.of(self.spec, self.rows, self.draws[0])
        (losses, costs, right, referred, wrong), by = self._figures, self._figures[0].leverage
        refers = self.draws[0].referred is not None
        return RowResults(
            losses.corrected(by),
            # Draws get the cost nearly right, so a correction adds more noise than it removes.
            costs.drawn.mean(axis=0),
            self.rows.groups,
            right.corrected(by),
            referred.corrected(by) if refers else None,
            self.rows.weights,
            wrong.corrected(by) if refers else None,
        )

    def corrected(self, of: Callable[[Outcomes], Floats]) -> tuple[Floats, float]:
        """Any other amount for each row, and how far its mean was corrected."""
        if not self.hidden:
            return of(self.draws[0]), 0.0
        figure = _Figure(*(np.array([*map(of, own)], float) for own in (self.draws, self.hidden)))
        each = figure.corrected(figure.leverage)
        return each, abs(float(each.mean() - figure.drawn.mean()))

    def scores(self, positive: int | None = None) -> Scores:
        drawn, hidden = (
            [score_rows(self.spec, self.rows, outcomes, positive) for outcomes in own]
            for own in (self.draws, self.hidden)
        )
        if not hidden:
            return drawn[0]
        rows, each, losses = self.rows, self.each_row, self._figures[0]
        errors = [standard_error(own, rows.groups)[0] for own in (each.losses, *losses.drawn)]
        # The rows' own spread is too small where by luck few mistakes were recorded.
        widening = max(errors[0] / (np.mean(errors[1:]) or np.inf), math.sqrt(1 + losses.leverage))
        of_answers, of_purchases = _Pooling(losses.leverage, widening), _Pooling(0, 1)
        right = np.asarray(each.right)
        classes = [np.flatnonzero(rows.labels == label) for label in range(drawn[0].classes)]
        return Scores(
            **of_answers.fields(
                drawn, hidden, ("accuracy", "error", "pr_auc", "referrals", "number", "choice")
            ),
            **of_purchases.fields(
                drawn, hidden, ("largest_cost", "purchases", "waiting", "classes")
            ),
            cost=self._cost(),
            cells=tuple(of_answers.cells(drawn, hidden)),
            effective_rows=tuple(
                effective_rows(right[at], None if rows.groups is None else rows.groups[at])
                if len(at)
                else 0
                for at in classes
            ),
        )

    def _cost(self) -> Estimate:
        """The draws' mean, with as wide an interval as a corrected one has."""
        costs = self._figures[1]
        spread = costs.corrected(costs.leverage)
        return amount_interval(spread + (costs.drawn.mean() - spread.mean()), self.rows.groups)

    @cached_property
    def _figures(self) -> list["_Figure"]:
        """The loss, the cost, and being right, referred or wrong."""
        drawn, hidden = (
            [RowResults.of(self.spec, self.rows, outcomes) for outcomes in own]
            for own in (self.draws, self.hidden)
        )
        return [
            _Figure(*(np.array([getattr(r, name) for r in own], float) for own in (drawn, hidden)))
            for name in ("losses", "costs", "right", "referred", "wrong")
        ]


def mean_scores(drawn: Sequence[Scores]) -> Scores:
    """Over the draws, with no correction."""
    pooling, own = _Pooling(0, 1), {"cells", "effective_rows"}
    means = pooling.fields(drawn, drawn, Scores.model_fields.keys() - own)
    return Scores(**means, cells=tuple(pooling.cells(drawn, drawn)))


def whole_cells(counts: Floats, class_rows: Sequence[int]) -> list[Any]:
    """The cells of an estimated confusion matrix, rounded so that each class keeps its rows."""
    totals = counts.cumsum(axis=1)
    totals *= np.array(class_rows)[:, None] / totals[:, -1:].clip(1e-9)
    whole = np.diff(totals.round().astype(np.int64), axis=1, prepend=0)
    return list(zip(*whole.nonzero(), whole[whole > 0], strict=True))


def _replayed(
    first: Outcomes, values: Floats, varied: Bools, play: Play, terms: Terms | None
) -> list[Outcomes]:
    """For each draw of rows x draws x columns. A row that read nothing `varied` ends alike."""
    count, rows = len(values), np.flatnonzero(varied.any(axis=1))
    if terms is not None:
        play = partial(play, terms=terms.take(np.tile(rows, values.shape[1])))
    every, draws = Outcomes.join([first, play(np.concatenate(values[rows].swapaxes(0, 1)))]), []
    for start in range(count, len(every.costs), len(rows)):
        index = np.arange(count)
        index[rows] = start + np.arange(len(rows))
        draws.append(every.take(index))
    return draws


class _Figure(NamedTuple):
    """Each is draws x rows."""

    drawn: Floats
    hidden: Floats

    @property
    def leverage(self) -> float:
        """The odds of the share of its variance that the blanks leave unknown."""
        left, whole = (float(own.var(axis=0, ddof=1).mean()) for own in self)
        unknown = min(left / whole, _MOST_UNKNOWN) if whole else 0.0
        return unknown / (1 - unknown)

    def corrected(self, leverage: float) -> Floats:
        return _extrapolated(self.drawn, self.hidden, leverage)


def _extrapolated(drawn: Any, hidden: Any, leverage: float) -> Floats:
    mean: Floats = np.mean(drawn, axis=0)
    corrected: Floats = mean + leverage * (mean - np.mean(hidden, axis=0))
    return corrected


class _Pooling(NamedTuple):
    """One score from those of all the draws. None is negative, but for a share of the variance."""

    leverage: float
    # Of an interval, against one draw's.
    widening: float

    def fields(self, drawn: Sequence[Any], hidden: Sequence[Any], names: Any) -> dict[str, Any]:
        def of(name: str, parts: Sequence[Any]) -> list[Any]:
            return [value for part in parts if (value := getattr(part, name)) is not None]

        return {name: self._pooled(name, of(name, drawn), of(name, hidden)) for name in names}

    def cells(self, drawn: Sequence[Scores], hidden: Sequence[Scores]) -> list[Any]:
        if not drawn[0].classes:
            return []
        counts = self._amount(*([scores.confusion for scores in own] for own in (drawn, hidden)))
        return whole_cells(counts, drawn[0].class_rows)

    def _pooled(self, name: str, drawn: list[Any], hidden: list[Any]) -> Any:
        if not drawn or name.startswith("largest"):
            return max(drawn, default=None)
        hidden = hidden or drawn
        if isinstance(drawn[0], Estimate):
            return self._estimate(drawn, hidden)
        if isinstance(drawn[0], Frozen):
            return self.fields(drawn, hidden, type(drawn[0]).model_fields)
        amount = self._amount(drawn, hidden).clip(max=1 if name == "pr_auc" else np.inf)
        return (amount if isinstance(drawn[0], float) else amount.round()).tolist()

    def _amount(self, drawn: Any, hidden: Any) -> Floats:
        return _extrapolated(drawn, hidden, self.leverage).clip(0)

    def _estimate(self, drawn: list[Estimate], hidden: list[Estimate]) -> Estimate:
        value = _extrapolated([e.value for e in drawn], [e.value for e in hidden], self.leverage)
        lows, values, highs = np.array([(e.low, e.value, e.high) for e in drawn]).T
        bounds = 0 if lows.min() >= 0 else -np.inf, 1 if highs.max() <= 1 else np.inf
        # The correction is only of the first order, so it may be half as large again, or half.
        doubt = abs(value - values.mean()) / 2
        below, above = (np.hypot(self.widening * np.mean(e - values), doubt) for e in (lows, highs))
        low, value, high = np.clip(np.clip(value, *bounds) + np.array([-below, 0, above]), *bounds)
        return Estimate(value=value, low=low, high=high)
