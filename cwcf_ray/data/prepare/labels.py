"""The label column, as classes or as numbers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Ints, Labels
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted, joined, listed
from cwcf_ray.data.cells.conversion import convert_column, distinct_texts
from cwcf_ray.data.cells.kinds import read_numeric, real_values
from cwcf_ray.data.cells.spellings import any_number, as_text, match_name, split_names
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.cells.values import keeping_nulls
from cwcf_ray.data.prepare.partition import PARTS
from cwcf_ray.data.schema import BOOLEAN, MOST_CLASSES, Column, Label
from cwcf_ray.settings.problem import TableSettings

BLANK = -1
TRY_REGRESSION = "To predict it as a number, pass --task regression, or use CostlyFeatureRegressor."


def read_labels(
    columns: Sequence[pa.ChunkedArray], column: Column, settings: TableSettings, notes: list[str]
) -> tuple[tuple[Label, ...], Ints]:
    """The sorted classes, and each row's position among them, or BLANK."""
    codes, texts = distinct_texts(*columns, apart=True)
    has_words = any(any_number(text) is None for text in real_values(texts, column, ()))
    if not has_words and not match_name(
        column.name, split_names(settings.categorical, [column.name])
    ):
        codes, texts = distinct_texts(*columns)
    counts = dict(zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True))
    # "None" is a usual name for a class of text, such as no disease.
    nones = [text for text in texts if text.lower() in ("none", "nil") and has_words]
    real = real_values(texts, column, (*settings.not_missing, *nones))
    _check_count(real, column.name, len(codes))
    if blanks := {text: counts[text] for text in sorted(set(texts) - set(real))}:
        advice = " If one is a class, pass --not-missing with it." if any(blanks) else ""
        notes.append(
            f"Left out {counted(sum(blanks.values()), 'row')} with a blank label: "
            f"{with_counts(blanks)}.{advice}"
        )

    spelling = {text: text for text in real}
    for alike in near_duplicates(real) if not _are_truths(real) else ():
        shown = with_counts({text: counts[text] for text in alike})
        if settings.merge_labels:
            spelling |= dict.fromkeys(alike, max(alike, key=lambda text: counts[text]))
            notes.append(f"These labels were read as one class: {shown}.")
        else:
            notes.append(
                f"These labels are nearly identical, yet separate classes: {shown}. "
                "Pass --merge-labels to make them one."
            )
    typed = _typed(sorted(set(spelling.values())))
    classes = sorted(set(typed.values()))
    _check_count(classes, column.name, len(codes))
    position = {text: classes.index(typed[spelling[text]]) for text in real}
    return tuple(classes), np.array([position.get(text, BLANK) for text in texts])[codes]


def given_labels(labels: Any) -> tuple[tuple[Label, ...], Ints]:
    """Labels passed beside a table keep their own values."""
    array = label_array(labels)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise CwcfError(f"There must be one label for each row, not an array of {array.shape}.")
    distinct, codes = np.unique(array, return_inverse=True)
    classes = [label.item() if isinstance(label, np.generic) else label for label in distinct]
    _check_count(classes, "y", len(codes))
    return tuple(classes), codes


def label_array(labels: Any) -> Any:
    array = np.asarray(keeping_nulls(labels))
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


def read_numbers(tables: list[Table], column: Column, notes: list[str]) -> tuple[Column, Labels]:
    """The column with the rules that read it, and each row's number, or NaN."""
    column, first = read_numeric(tables[0], column, " Regression needs a numeric label.")
    rest = (convert_column(t, t.find(column.name, "label column"), column) for t in tables[1:])
    if blanks := int(np.isnan(numbers := np.concatenate([first, *rest])).sum()):
        notes.append(f"Left out {counted(blanks, 'row')} with a blank label.")
    return column.model_copy(update={"low": float(np.nan_to_num(numbers).min())}), numbers


def is_labelled(labels: Labels) -> Any:
    return ~np.isnan(labels) if labels.dtype.kind == "f" else labels != BLANK


def likely_label(table: Table) -> str | None:
    """The last column with only a few distinct values."""
    for name in reversed(table.names):
        texts = real_values(distinct_texts(table.column(name))[1], Column(name=name), ())
        if 2 <= len(texts) <= 50 and not {text.lower() for text in texts} <= PARTS.keys():
            table.origin.note(f"No --label was given, so {name!r} stands in for it here.")
            return name
    return None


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


def _are_truths(texts: Sequence[str]) -> bool:
    return all(text.lower() in BOOLEAN for text in texts)


def _typed(texts: list[str]) -> dict[str, Any]:
    if _are_truths(texts):
        return {text: text.lower() == "true" for text in texts}
    if all(re.fullmatch(r"[+-]?(0|[1-9][0-9]{0,17})", text) for text in texts):
        return {text: int(text) for text in texts}
    if all(re.fullmatch(r"-?(0|[1-9][0-9]{0,8})([.,][0-9]*[1-9])?", text) for text in texts):
        return {text: float(text.replace(",", ".")) for text in texts}
    return {text: text for text in texts}


def _check_count(classes: Sequence[Label], name: str, rows: int) -> None:
    if len(classes) < 2:
        found = f"only one class, {listed(classes)}" if classes else "no values"
        raise CwcfError(f"The label {name!r} has {found}. At least two classes are needed.")
    if len(classes) > MOST_CLASSES or (len(classes) > 50 and len(classes) > rows / 2):
        raise CwcfError(
            f"The label {name!r} has {len(classes):,} distinct values in {rows:,} rows, so it "
            f"looks like a measurement or an identifier. The limit is {MOST_CLASSES:,} classes, "
            f"with two rows each on average. {TRY_REGRESSION}"
        )
