"""Fill each value that nobody ordered with that of a like row, in two steps.

A mixture for each class draws a row's blank numbers together, which keeps how they go with each
other. Then each feature in turn takes a donor's value, as in chained equations, which keeps
thresholds, categories and bundles. Both read the label, and neither reads what was ordered.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Rows, join_rows
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.records.channels import Channels
from cwcf_ray.problem.records.matching import Matcher, most_telling
from cwcf_ray.problem.records.mixture import Mixture

# These bound the time: the cells that all mixtures learn from, and the rows that all trees do.
_MIXTURE_CELLS, _TREE_ROWS = 800_000, 120_000
_ROWS_OF_A_MIXTURE, _ROWS_OF_A_TREE = (200, 2000), (1000, 20_000)
_CELLS_AT_ONCE = 200_000
# A feature reads a less recorded one if at least this share of the rows that lack it have that.
_HELPFUL_SHARE = 0.02
# What the mixture doesn't draw starts from any donor, and needs these rounds more to settle.
_SETTLING_ROUNDS = 2
# With fewer donors than this, other rows borrow the training rows'.
_LEAST_OWN_DONORS = 10
# Every policy plays each draw of the rows that score it, so many rows get few.
_DRAWS, _SCORED_ROWS = (2, 10), 5000
# So a feature that a quarter of the rows lack is hidden in them all.
_HIDDEN_FOR_A_BLANK = 3


class _Model(NamedTuple):
    # The channels that it reads.
    inputs: Ints
    matcher: Matcher


@dataclass
class _Draft:
    """Rows while they are being filled."""

    values: Floats
    channels: Floats
    classes: Ints
    # Rows x features: what is to be filled, and how many times the row counts as a donor.
    blank: Bools
    gives: Ints
    # Likewise, if they are wanted: the row that each value came from.
    donors: Ints | None = None


class Imputer:
    """It learns from the training rows which rows are alike, and `filled` has their values."""

    def __init__(
        self, spec: ProblemSpec, train: Rows, blank: Bools, seed: int, effort: float = 1
    ) -> None:
        """`blank` is rows x features. One that no row has stays blank.

        `effort` multiplies the most rows that a model learns from.
        """
        self._spec, self._random, self._effort = spec, np.random.default_rng(seed), effort
        self._channels = Channels(spec, train, blank)
        # The most recorded first, as tests tend to be ordered.
        order = np.argsort(blank.sum(axis=0), kind="stable").tolist()
        self._order = [f for f in order if not blank[:, f].all()]
        self._models: dict[int, _Model] = {}
        self._mixtures: dict[int, Mixture] = {}
        self._train = self._draft(train, blank, ~blank * np.int8(1))
        self._fit_mixtures()
        self._start(self._train)
        for feature in self._turns(blank):
            self._models[feature] = self._fit(feature)
            self._redraw(self._train, feature)
        self.filled = self._marked(train, self._train.values, blank)

    def fill(self, rows: Rows, blank: Bools, *, resample: bool = False) -> Rows:
        """Other rows, filled from each other. To `resample` the donors shows how few they are.

        With the training rows' values, they would repeat those rows' chance patterns, and flatter
        a policy that had learned them.
        """
        return self._marked(rows, self._draw(rows, blank, ~blank, resample), blank)

    def fill_to_score(self, rows: Rows, blank: Bools, hidden: Bools | None = None) -> Rows:
        """With all the draws that an estimate of live figures needs.

        Its correction must see the same mix of features drawn, so by default each is `hidden` in
        proportion to its blanks.
        """
        count = len(rows)
        if hidden is None:
            shares = blank.mean(axis=0)
            hidden = self._random.random(blank.shape) * (1 - shares) < _HIDDEN_FOR_A_BLANK * shares
        # The rows come twice: as they are, and as copies that lack those too.
        lacks = np.vstack([blank, blank | hidden])
        has, twice = np.vstack([~blank, np.zeros_like(blank)]), join_rows([rows, rows])
        draws = range(np.clip(_SCORED_ROWS // count, *_DRAWS))
        values = np.stack([self._draw(twice, lacks, has, False) for _ in draws], axis=1)
        first = self._marked(rows, values[:count, 0].copy(), blank)
        return replace(first, redrawn=values[:count, 1:].copy(), hidden=values[count:].copy())

    def donors(self) -> Ints:
        """One more draw of the training rows, as rows x features: the row whose value each has."""
        draft = self._draft(self.filled, self._train.blank, self._train.gives)
        donors: Ints = np.indices(draft.blank.shape, np.int32)[0].copy()
        self._fill(replace(draft, donors=donors))
        return donors

    def _marked(self, rows: Rows, values: Floats, blank: Bools) -> Rows:
        unrecorded = blank[:, self._spec.prices.feature_of_column]
        return replace(rows, values=values, unrecorded=unrecorded)

    def _draw(self, rows: Rows, blank: Bools, has: Bools, resample: bool) -> Floats:
        """The donors are marked in `has`."""
        count, scarce = len(rows), blank.any(axis=0) & (has.sum(axis=0) < _LEAST_OWN_DONORS)
        lenders = (self._train.gives > 0) & scarce
        if len(lent := np.flatnonzero(lenders.any(axis=1))):
            rows, has = join_rows([rows, self.filled.take(lent)]), np.vstack([has, lenders[lent]])
            blank = np.pad(blank, ((0, len(lent)), (0, 0)))
        gives = has * np.int8(1)
        if resample:
            again = gives * self._random.poisson(1, (len(rows), 1)).astype(np.int8)
            gives = np.where(again.any(axis=0), again, gives)
        draft = self._draft(rows, blank, gives)
        self._fill(draft)
        return draft.values[:count]

    def _fill(self, draft: _Draft) -> None:
        self._start(draft)
        for feature in self._turns(draft.blank):
            if feature not in self._models:
                self._models[feature] = self._fit(feature)
            self._redraw(draft, feature)

    def _draft(self, rows: Rows, blank: Bools, gives: Ints) -> _Draft:
        classes = self._spec.task.class_of(rows.labels)
        return _Draft(rows.values.copy(), self._channels.of(rows), classes, blank, gives)

    def _turns(self, blank: Bools) -> list[int]:
        features = [f for f in self._order if blank[:, f].any()]
        drawn = self._channels.feature[self._channels.smooth]
        return [f for f in features if f not in drawn] * _SETTLING_ROUNDS + features

    def _seen(self, draft: _Draft, rows: Ints) -> Bools:
        """Which of the mixtures' channels these rows have. The last column is the outcome's."""
        has = np.pad(~draft.blank[rows], ((0, 0), (0, 1)), constant_values=True)
        return has[:, self._channels.feature[self._channels.smooth]]

    def _fit_mixtures(self) -> None:
        train, smooth = self._train, self._channels.smooth
        if not len(smooth):
            return
        classes, cells = np.unique(train.classes).tolist(), _MIXTURE_CELLS // (len(smooth) + 64)

        def some(rows: Ints, most: int) -> tuple[Floats, Bools, np.random.Generator]:
            rows = self._random.permutation(rows)[: self._within(most, _ROWS_OF_A_MIXTURE)]
            return train.channels[np.ix_(rows, smooth)], self._seen(train, rows), self._random

        whole = Mixture.fit(*some(np.arange(len(train.classes)), cells))
        for label in classes:
            own = some(np.flatnonzero(train.classes == label), cells // len(classes))
            self._mixtures[label] = whole.for_class(*own)

    def _within(self, rows: int, bounds: tuple[int, int]) -> int:
        return int(np.clip(rows, bounds[0], self._effort * bounds[1]))

    def _by_class(self, classes: Ints, width: int) -> Iterator[tuple[Mixture, Ints]]:
        """Positions in `classes`, so few at a time that memory doesn't grow with them."""
        for label, mixture in self._mixtures.items():
            own, step = np.flatnonzero(classes == label), 1 + _CELLS_AT_ONCE // (width + 64)
            yield from ((mixture, own[at : at + step]) for at in range(0, len(own), step))

    def _start(self, draft: _Draft) -> None:
        for feature in dict.fromkeys(self._turns(draft.blank)):
            wanting, giving = self._sides(draft, feature)
            self._copy(draft, feature, wanting, self._random.choice(giving, len(wanting)))
        smooth, gappy = self._channels.smooth, np.flatnonzero(draft.blank.any(axis=1))
        for mixture, at in self._by_class(draft.classes[gappy], len(smooth)):
            cells, seen = np.ix_(gappy[at], smooth), self._seen(draft, gappy[at])
            draft.channels[cells] = mixture.draw(draft.channels[cells], seen, self._random)

    def _fit(self, feature: int) -> _Model:
        train, owners = self._train, self._channels.feature
        # One that is blank whenever this is has nothing to add, and is filled after it.
        lacking = train.blank[train.blank[:, feature]][: _ROWS_OF_A_TREE[1]]
        is_idle = (~lacking).sum(axis=0) < _HELPFUL_SHARE * max(len(lacking), 1)
        later = self._order[self._order.index(feature) :]
        unread = [f for f in later if f == feature or (is_idle[f] and train.blank[:, f].any())]
        candidates = np.flatnonzero(~np.isin(owners, unread))
        most = self._within(_TREE_ROWS // max(train.blank.any(axis=0).sum(), 1), _ROWS_OF_A_TREE)
        rows = self._sample(np.flatnonzero(train.gives[:, feature]), train.classes, most)
        channels = train.channels[rows]
        own = channels[:, owners == feature]
        inputs = candidates[most_telling(channels[:, candidates], own)]
        read = self._read(train, rows, feature, inputs)
        return _Model(inputs, Matcher(read, own, int(self._random.integers(2**31))))

    def _sample(self, rows: Ints, classes: Ints, most: int) -> Ints:
        """About so many. Rows are matched within their class, so a rare one can be kept whole."""
        counts = np.bincount(classes[rows])
        chances = np.maximum(most / len(rows), most / 4 / len(counts) / counts.clip(1))
        return rows.compress(self._random.random(len(rows)) < chances[classes[rows]])

    def _read(self, draft: _Draft, rows: Ints, feature: int, inputs: Ints) -> Floats:
        """The `inputs`, and what the mixture expects of the feature's numbers from those."""
        smooth, channels = self._channels.smooth, draft.channels.take(rows, 0).take(inputs, 1)
        wanted = np.flatnonzero(self._channels.feature[smooth] == feature)
        _, given, places = np.intersect1d(smooth, inputs, return_indices=True)
        expected = np.zeros((len(rows), len(wanted)), np.float32)
        for mixture, at in self._by_class(draft.classes[rows], len(given)) if len(wanted) else ():
            expected[at] = mixture.expected(wanted, given, channels.take(at, 0).take(places, 1))
        return np.hstack([expected, channels])

    def _sides(self, draft: _Draft, feature: int) -> tuple[Ints, Ints]:
        """The rows that lack it, and its donors, each as often as it counts."""
        wanting, times = np.flatnonzero(draft.blank[:, feature]), draft.gives[:, feature]
        giving = np.repeat(np.arange(len(times)), times)
        return wanting, self._sample(giving, draft.classes, 2 * len(wanting) + _ROWS_OF_A_TREE[0])

    def _redraw(self, draft: _Draft, feature: int) -> None:
        (inputs, matcher), (wanting, giving) = self._models[feature], self._sides(draft, feature)
        leaves = matcher.leaves(self._read(draft, np.append(wanting, giving), feature, inputs))
        chosen = matcher.match(leaves[: len(wanting)], leaves[len(wanting) :], self._random)
        self._copy(draft, feature, wanting, giving[chosen])

    def _copy(self, draft: _Draft, feature: int, wanting: Ints, donors: Ints) -> None:
        columns = np.array(self._spec.prices.features[feature].columns)
        own = np.flatnonzero(self._channels.feature == feature)
        draft.values[np.ix_(wanting, columns)] = draft.values[np.ix_(donors, columns)]
        draft.channels[np.ix_(wanting, own)] = draft.channels[np.ix_(donors, own)]
        if draft.donors is not None:
            draft.donors[wanting, feature] = donors
