"""The label column. Each task has its own reader of it."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Floats, Labels
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted, joined, listed
from cwcf_ray.data.cells.codes import code_text, find_codes, looks_like_code
from cwcf_ray.data.cells.spellings import as_text
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.cells.values import safe_for_numpy
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.settings.problem import TableSettings

BLANK = -1
_NINES = re.compile(r"(-9|99)9*(\.0)?")
# The fields of `Schema` that say what the labels stand for.
Meaning: TypeAlias = dict[str, Any]


class LabelReader(ABC):
    """Rows may have blank labels: see `is_labelled`."""

    # What a split must have enough of.
    needed_rows = "rows"
    # What messages call its columns.
    role = "label"
    # And what a leaking feature gives away.
    truth = "label"

    @abstractmethod
    def read(
        self, tables: Sequence[Table], column: Column, settings: TableSettings, notes: list[str]
    ) -> tuple[Meaning, Labels]:
        """For training. What the user should hear is added to `notes`."""

    @abstractmethod
    def read_array(
        self, array: Any, settings: TableSettings, notes: list[str]
    ) -> tuple[Meaning, Labels]:
        """Likewise, for labels that were passed beside a table."""

    @abstractmethod
    def read_new(self, table: Table, name: str, schema: Schema) -> Labels:
        """As training read them."""

    def find(self, table: Table, wanted: str) -> str:
        """The label's name, as the table spells it."""
        return table.find(wanted, "label column", by_position=True)

    def columns(self, table: Table, name: str) -> list[str]:
        """Those that the label of this name is read from."""
        return [name]

    def guess(self, table: Table) -> str | None:
        """A column that could be the label."""
        return None

    def warnings(self, data: Dataset) -> Iterable[str]:
        return ()


def label_array(labels: Any) -> Any:
    array = np.asarray(safe_for_numpy(labels))
    kinds = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    families = {np.dtype(kind).kind if not issubclass(kind, str) else "U" for kind in kinds}
    if not (families <= set("biufc") or families == {"U"}) or (array != array).any():
        found = sorted(kind.__name__.rstrip("_") for kind in kinds)
        raise CwcfError(
            "The labels must be all text or all numbers, and none missing (NaN), but they are "
            f"{joined(found)}. Convert them, as with astype(str), or leave the blank ones out."
        )
    return (
        np.array(array.tolist()) if array.dtype == object and families in ({"b"}, {"i"}) else array
    )


def is_labelled(labels: Labels) -> Any:
    has = ~np.isnan(labels) if labels.dtype.kind == "f" else labels != BLANK
    return has if has.ndim == 1 else has.all(axis=1)


def label_codes(
    numbers: Floats, name: str, settings: TableSettings, notes: list[str]
) -> tuple[list[float], list[float]]:
    """The codes that are surely no label, and those that might be one, such as a fixed loss."""
    sure, unsure = [], []
    for code in find_codes(numbers, settings.not_missing):
        count, text = int((numbers == code).sum()), code_text(code)
        is_usual = looks_like_code(code) and (abs(code) > 9 or count < len(numbers) / 4)
        if is_usual or text in map(as_text, settings.missing):
            sure.append(code)
            notes.append(_code_note(text, name, count))
        else:
            unsure.append(code)
    return sure, unsure


def codes_among_words(
    counts: Mapping[str, int], name: str, settings: TableSettings, notes: list[str]
) -> list[str]:
    """The labels such as -999, where no other has a digit."""
    codes = [text for text in counts if re.search(r"\d", text)]
    if len(counts) - len(codes) < 2 or not all(map(_NINES.fullmatch, codes)):
        return []
    codes = [text for text in codes if as_text(text) not in settings.not_missing]
    notes += [_code_note(as_text(text), name, counts[text]) for text in codes]
    return [as_text(text) for text in codes]


def _code_note(code: str, name: str, count: int) -> str:
    return (
        f"{code} can't be a value of the label {name!r}, so it was read as a blank in "
        f"{counted(count, 'row')}. If it is real, pass --not-missing={code}"
    )


def near_duplicates(texts: Sequence[str]) -> list[list[str]]:
    """Sets of texts that differ only in case, spacing or punctuation."""
    alike = defaultdict(list)
    for text in texts:
        alike[loose_label(text)].append(text)
    return [group for group in alike.values() if len(group) > 1]


def loose_label(text: str) -> str:
    # A sign or a decimal point changes the meaning: A+ and A-, 1.5 and 15.
    return re.sub(r"[\s_'\"]|(?<=[^\W\d])[-.](?=\w)|[.,;!]$", "", as_text(text).casefold()) or text


def with_counts(counts: dict[Any, int]) -> str:
    shown = [f"{listed([name])} ({counted(count, 'row')})" for name, count in counts.items()]
    return joined(shown, 6)
