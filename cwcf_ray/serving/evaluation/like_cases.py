"""For each value that a logged case lacks, like cases that have it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.core.threads import one_blas_thread
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.log.reading import Log
from cwcf_ray.problem.problem import ProblemSpec

# These bound the time. The draws come in pairs, and many rows get fewer.
_PAIRS, _PAIRS_OF_MANY, _MANY_ROWS = 3, 2, 100_000
# Of the rows that need no draw and weren't explored, about so many lend their values.
_OTHER_ROWS = 3000
# The explored rows correct the draws, so their models may be quick ones.
_EFFORT = 0.25


class LikeCases:
    """Policies that are compared share these draws.

    The explored cases are halved. In turn, each half is drawn as if it had not been explored, by
    a model that never saw its extra values.
    """

    def __init__(self, spec: ProblemSpec, rows: Rows, log: Log, wanting: Bools) -> None:
        """Only the rows that are `wanting`, and the explored ones, are sure to get draws."""
        self._spec, self._rows, self._log, self._wanting = spec, rows, log, wanting
        explored = log.extra.any(axis=1)
        # 0 or 1, and -1 for the other rows.
        self.halves: Ints = np.where(explored, explored.cumsum() % 2, -1)

    def covers(self, spec: ProblemSpec) -> bool:
        return set(spec.prices.names) <= set(self._spec.prices.names)

    def pairs(self, spec: ProblemSpec) -> list[list[Ints]]:
        """For each half: rows x that problem's features, with the row whose value each gets."""
        order = [self._spec.prices.names.index(name) for name in spec.prices.names]
        return [[own[:, order] for own in pair] for pair in zip(*self._donors, strict=True)]

    @cached_property
    def _donors(self) -> list[list[Ints]]:
        # scikit-learn takes over a second to import.
        from cwcf_ray.problem.records.imputation import Imputer

        spec, at = self._spec, np.flatnonzero(self._wanting | (self.halves >= 0) | self._sample())
        rows, log, drawn = self._rows.take(at), self._log.take(at), list[list[Ints]]()
        for half in range(2):
            # An order that failed lends that too, so that drawn orders fail as often.
            blank = ~(log.known | log.bought | log.failed)
            blank |= log.extra & (self.halves[at] == half)[:, None]
            values = np.where(blank[:, spec.prices.feature_of_column], np.nan, rows.values)
            count = _PAIRS if len(at) <= _MANY_ROWS else _PAIRS_OF_MANY
            donors = np.zeros((count, len(self._rows), len(spec.prices)), np.int32)
            with one_blas_thread():
                imputer = Imputer(spec, replace(rows, values=values), blank, half, _EFFORT)
                for own in donors:
                    own[at] = at[imputer.donors()]
            drawn.append(list(donors))
        return drawn

    def _sample(self) -> Bools:
        """Rows are matched within their class, so a rare one is kept whole."""
        classes = self._spec.task.class_of(self._rows.labels)
        counts = np.bincount(classes)
        chances = _OTHER_ROWS / np.count_nonzero(counts) / counts[classes]
        sample: Bools = np.random.default_rng(0).random(len(classes)) < chances
        return sample
