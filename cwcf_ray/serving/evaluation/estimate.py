"""Play a policy on records that lack some of what it orders, with those values drawn."""

from dataclasses import replace

import numpy as np

from cwcf_ray.agents.rollout import Outcomes, play
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.threads import one_blas_thread
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.records.imputation import Imputer
from cwcf_ray.problem.terms import Terms
from cwcf_ray.results.metrics.live_estimate import Played
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.evaluation.blanks import largest_share
from cwcf_ray.serving.evaluation.donors import Doubt
from cwcf_ray.serving.evaluation.overlap import propensities, unsupported

# The rows that the records can't speak for may hold these shares of the rows or cost, and of the
# error, which is noisier.
_MOST_SHARE, _MOST_ERROR = 0.05, 0.1
# Unless they are most of the file, fewer rows than these are no ground to refuse.
_LEAST_ROWS, _LEAST_ROWS_FOR_ERROR = 5, 20
_MORE_DRAWS = 8
# A model's lowest propensities are mostly its noise.
_LEAST_PROPENSITY = 0.02


class FilledRecords:
    """One draw shows whether the records can speak, and only then are the others made."""

    def __init__(
        self, limits: Limits, spec: ProblemSpec, rows: Rows, blank: Bools, results: Floats
    ) -> None:
        """`blank` is rows x features: what is to be drawn.

        `results` has the share of each feature's orders that return a blank which is among those.
        """
        self._limits, self._spec, self._rows = limits, spec, rows
        self._random, self.blank = np.random.default_rng(0), blank
        with one_blas_thread():
            self._imputer = Imputer(spec, rows, self.blank, seed=0)
        self._first = self._play(self._imputer.filled.values)
        self._bought = self._first.with_purchases(np.zeros_like(self.blank))
        self._recorded = propensities(*self._inputs(), self.blank, self._bought)
        # Bayes' rule gives the chance that a row's blank is, or would have been, such a result.
        self._results = results
        self._chances = self.blank * results / (1 - self._recorded).clip(1e-9)
        drawn = (self.blank & self._bought).sum(axis=0) / self._bought.sum(axis=0).clip(1)
        # The correction must be of the features that are drawn. Hiding one that is nearly always
        # recorded would measure an error that the draws don't make.
        self._hidden = self.blank.any(axis=0) & (drawn >= drawn.max() / 2)

    def lacking(self) -> dict[int, float]:
        """The features whose lack would spoil an estimate, with the share of rows for each."""
        orders = unsupported(self._recorded, self.blank, self._bought)
        named: dict[int, float] = {}
        while self._is_material(orders):
            feature = int(orders.sum(axis=0).argmax())
            named[feature], orders[:, feature] = float(orders[:, feature].mean()), False
        return named

    def played(self) -> Played:
        with one_blas_thread():
            filled = self._imputer.fill_to_score(self._rows, self.blank, self._hidden)
        assert filled.redrawn is not None and filled.hidden is not None
        of_hidden = np.where(self._hidden, self._results, self._chances)[:, None]
        filled = replace(
            filled,
            values=self._with_results(filled.values, self._chances),
            redrawn=self._with_results(filled.redrawn, self._chances[:, None]),
            hidden=self._with_results(filled.hidden, of_hidden),
        )
        return Played.on(
            self._spec, filled, self._play(filled.values), self._play, self._limits.terms
        )

    def doubt(self) -> Doubt:
        draws = []
        for _ in range(_MORE_DRAWS):
            with one_blas_thread():
                values = self._imputer.fill(self._rows, self.blank).values
            outcomes = self._play(self._with_results(values, self._chances))
            draws.append(Played(self._spec, self._rows, [outcomes]))
        rarest = np.where(self.blank & self._bought, self._recorded, 1).min(axis=1)
        weights = 1 / rarest[rarest < 1].clip(_LEAST_PROPENSITY)
        return Doubt(draws, float(weights.mean()) if len(weights) else 1.0)

    def _inputs(self) -> tuple[Floats, Ints]:
        """The values and the policy's own scores of categories, with the feature of each."""
        encoding, values = self._limits.policy.agent.encoding, self._imputer.filled.values
        owners = self._spec.prices.feature_of_column
        is_category = [column.kind == "categorical" for column in self._spec.schema.columns]
        coded = np.repeat(is_category, [code.width for code in encoding.columns])
        inputs = np.hstack([values, encoding.encode(values)[:, coded]])
        return inputs, np.append(owners, encoding.feature_of_channel[coded])

    def _play(self, values: Floats, terms: Terms | None = None) -> Outcomes:
        """`terms` are for values that are not of all the rows."""
        limits = self._limits
        limited = limits.withheld, limits.hard_budget, terms or limits.terms
        return play(limits.policy.agent, values, *limited)

    def _is_material(self, orders: Bools) -> bool:
        rows = np.asarray(orders.any(axis=1))
        losses = self._first.losses(self._spec, self._rows)
        if rows.sum() >= _LEAST_ROWS_FOR_ERROR and largest_share(rows, losses) > _MOST_ERROR:
            return True
        is_enough = rows.sum() >= _LEAST_ROWS or rows.mean() > 0.5
        return bool(is_enough and largest_share(rows, self._first.costs) > _MOST_SHARE)

    def _with_results(self, values: Floats, chances: Floats) -> Floats:
        """Some drawn values are blank again, so that orders return as many blanks as they do live.

        No donor has one, and a policy tends to buy more after it.
        """
        is_result = self._random.random((*values.shape[:-1], len(self._results))) < chances
        return np.where(
            is_result[..., self._spec.prices.feature_of_column], np.float32(np.nan), values
        )
