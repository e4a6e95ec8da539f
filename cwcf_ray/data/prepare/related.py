"""Keeping a subject's rows, and a row's copies, from standing on both sides of a split."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cwcf_ray.core.arrays import Bools, Ints, Labels
from cwcf_ray.core.text import counted
from cwcf_ray.data.cells.kinds import real_values
from cwcf_ray.data.cells.spellings import as_text
from cwcf_ray.data.dataset import strata
from cwcf_ray.data.prepare import splits
from cwcf_ray.data.prepare.partition import TEST, TRAIN, VALIDATION, divided
from cwcf_ray.data.schema import Column
from cwcf_ray.settings.problem import TableSettings

UNUSED = -1
_OPPOSITE = "If each row is a case of its own, pass --independent-rows."
_NOBODY = {"0", "-1", "guest", "anonymous", "unknown"}
_COMMON = 200
# The share of a class's held-out rows that may move to training before all are dealt anew.
_FEW = 0.05
# A group with a greater share of the rows would crowd out a held-out part, so it trains.
_CROWD = 1 / 3


@dataclass
class Related:
    """The groups found in a table, and the split that they leave."""

    parts: Ints
    labels: Labels
    # The rows whose part was drawn at random. The user's split decides the others'.
    drawn: Bools
    settings: TableSettings
    notes: list[str]
    groups: Ints | None = field(default=None, init=False)
    # The columns whose subjects repeat.
    subjects: list[str] = field(default_factory=list, init=False)

    def add_subjects(self, cells: pa.Array, column: Column) -> None:
        """`cells` are text."""
        # One file may write 7 as 7.0.
        cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), r"\.0$", "")
        coded = pc.dictionary_encode(cells.fill_null(""))
        codes = coded.indices.to_numpy().astype(np.int64)
        sizes = np.bincount(codes)
        # What stands for nobody is among the most common values.
        common = np.argsort(-sizes, kind="stable")[:_COMMON]
        texts = [as_text(text) for text in coded.dictionary.take(common).to_pylist()]
        real = set(real_values(texts, column, self.settings.not_missing))
        named, crowd = np.ones(len(sizes), bool), 5 * np.median(sizes)
        for at, text in zip(common, texts, strict=True):
            named[at] = text in real and not (text.lower() in _NOBODY and sizes[at] > crowd)
        if not (sizes[named] > 1).any():
            return
        subjects = np.where(named[codes], codes, len(sizes) + np.arange(len(codes)))
        self._add(subjects)
        self.subjects.append(column.name)
        said = f"{column.name!r} names {counted(int(named.sum()), 'subject')}, and repeats"
        if shared := divided(subjects, self.parts):
            self.notes.append(
                f"{said}. The split has {shared:,} of them on more than one side, which flatters "
                "the results for new ones. "
                "Keep each one on one side, or give no split."
            )
        else:
            self.notes.append(f"{said}, so each one's rows are kept in one split. {_OPPOSITE}")

    def add_copies(self, first: Ints) -> None:
        """`first` is each row's first copy. Held-out rows that still repeat another part's go."""
        repeats = int((first != np.arange(len(first))).sum())
        said = f"The table has {counted(repeats, 'repeated row')}."
        self._add(first)
        seen = self.parts > _earliest(self.parts, first)
        if not seen.any() and self.drawn.any():
            self.notes.append(f"{said} A row's copies are kept in one split. {_OPPOSITE}")
        for part, name, others in (
            (VALIDATION, "validation", "training"),
            (TEST, "test", "training or validation"),
        ):
            own = self.parts == part
            if not (count := int(seen[own].sum())):
                continue
            said = f"The split has copies of {others} rows in {counted(count, name + ' row')}"
            if seen[own].all():
                self.notes.append(
                    f"{said}. That is all of them, so their figures mean nothing. "
                    "Hold out other rows, or give no split."
                )
            else:
                self.parts = np.where(own & seen, UNUSED, self.parts)
                self.notes.append(f"{said}, so the figures are given without those. {_OPPOSITE}")

    def _add(self, keys: Ints) -> None:
        """Join the rows of each key too, unless that leaves too few groups to split."""
        groups = keys if self.groups is None else _joined(self.groups, keys)
        if self.groups is not None and _largest(groups) > max(_largest(self.groups), _CROWD):
            return
        if self.drawn.any():
            if (parts := self._split(groups[self.drawn])) is None:
                return
            self.parts = self.parts.copy()
            self.parts[self.drawn] = parts
        self.groups = groups

    def _split(self, groups: Ints) -> Ints | None:
        before, labels = self.parts[self.drawn], self.labels[self.drawn]
        classes, parts = strata(labels), _earliest(before, groups)
        had, has = (
            np.bincount(classes * 3 + p, None, classes.max() * 3 + 3) for p in (before, parts)
        )
        if (had - has <= np.minimum(np.maximum(2, _FEW * had), had // 2)).all():
            return parts
        wanted = {VALIDATION: self.settings.validation_share, TEST: self.settings.test_share}
        shares = [share * (part in before) for part, share in wanted.items()]
        sizes, best = np.bincount(groups), None
        trains = np.zeros(len(sizes), bool)
        # Each round keeps more groups for training, for as long as the rest fill every part.
        while (rest := ~trains[groups]).any():
            parts = np.full(len(groups), TRAIN)
            seed = self.settings.split_seed
            parts[rest] = splits.at_random(labels[rest], groups[rest], shares, seed)
            if not np.isin(np.flatnonzero(shares) + 1, parts).all():
                break
            best = parts
            lost = ~np.isin(classes, classes[parts == TRAIN])
            needed = lost | ((parts != TRAIN) & (sizes[groups] > _CROWD * len(groups)))
            if not needed.any():
                break
            trains[np.bincount(groups[needed]).argmax()] = True
        return best


def _earliest(parts: Ints, groups: Ints) -> Ints:
    """For each row, the first of the parts that its group is in."""
    earliest = np.full(groups.max() + 1, TEST)
    np.minimum.at(earliest, groups, parts)
    return earliest[groups]


def _largest(groups: Ints) -> float:
    return float(np.bincount(groups).max() / len(groups))


def _joined(one: Ints, other: Ints) -> Ints:
    """Groups in which rows that share either key are together."""
    # scipy is slow to import.
    from scipy.sparse import coo_array, csgraph

    other = other + one.max() + 1
    links = coo_array((np.ones(len(one)), (one, other)), shape=(other.max() + 1,) * 2)
    return np.asarray(csgraph.connected_components(links, directed=False)[1][one], np.int64)
