"""Reading the label as classes. A row's label is its class's position among them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted, joined, listed, read_as
from cwcf_ray.data.cells.codes import code_text
from cwcf_ray.data.cells.conversion import distinct_texts
from cwcf_ray.data.cells.kinds import real_values
from cwcf_ray.data.cells.spellings import (
    NONES,
    any_number,
    as_text,
    match_name,
    respellings,
    split_names,
)
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.cells.values import find_label
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.prepare.labels import (
    BLANK,
    LabelReader,
    Meaning,
    codes_among_words,
    label_codes,
    loose_label,
    near_duplicates,
    with_counts,
)
from cwcf_ray.data.prepare.partition import PARTS
from cwcf_ray.data.schema import BOOLEAN, MOST_CLASSES, Column, Label, Schema
from cwcf_ray.settings.problem import TableSettings

TRY_REGRESSION = "To predict it as a number, pass --task regression, or use CostlyFeatureRegressor."
# A numeric label with more values than this is seldom meant as classes.
_MANY_NUMBERS = 15


class ClassReader(LabelReader):
    needed_rows = "rows of each class"

    def read(
        self, tables: Sequence[Table], column: Column, settings: TableSettings, notes: list[str]
    ) -> tuple[Meaning, Ints]:
        columns = [table.column(table.find(column.name, "label column")) for table in tables]
        codes, texts = distinct_texts(*columns, apart=True)
        has_words = any(any_number(text) is None for text in real_values(texts, column, ()))
        stated = match_name(column.name, split_names(settings.categorical, [column.name]))
        found: list[str] = []
        if not has_words and not stated:
            codes, texts = distinct_texts(*columns)
            own = {text: any_number(text) for text in real_values(texts, column, ())}
            numbers = np.array([own.get(text) for text in texts], float)[codes]
            sure = label_codes(numbers, column.name, settings, notes)[0]
            found = [text for text in own if own[text] in sure]
        counts = dict(zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True))
        if has_words and not stated:
            filled = {text: counts[text] for text in real_values(texts, column, ())}
            found = codes_among_words(filled, column.name, settings, notes)
        column = column.model_copy(update={"missing_codes": (*column.missing_codes, *found)})
        # "None" is a usual name for a class of text, such as no disease.
        nones = [text for text in texts if text.lower() in NONES and has_words]
        real = real_values(texts, column, (*settings.not_missing, *nones))
        _check_count(real, column.name, len(codes))
        if blanks := {text: counts[text] for text in sorted(set(texts) - set(real))}:
            advice = "To use them, fill it in."
            advice = "If one is a class, pass --not-missing with it." if any(blanks) else advice
            notes.append(
                f"Left out {counted(sum(blanks.values()), 'row')} with a blank label: "
                f"{with_counts(blanks)}. {advice}"
            )

        spelling = {text: text for text in real}
        is_plain = stated or settings.merge_labels or _are_truths(real)
        if others := {} if is_plain else respellings({text: counts[text] for text in real}):
            spelling |= others
            notes.append(f"The label {read_as(others)}. If they differ, name it in --categorical.")
        kept = [text for text in real if text not in others]
        for alike in near_duplicates(kept) if not _are_truths(kept) else ():
            shown = with_counts({text: counts[text] for text in alike})
            if settings.merge_labels:
                spelling |= dict.fromkeys(alike, max(alike, key=lambda text: counts[text]))
                notes.append(
                    f"These labels were read as one class: {shown}. "
                    "If they differ, leave out --merge-labels."
                )
            else:
                notes.append(
                    f"These labels are nearly identical, yet separate classes: {shown}. "
                    "Pass --merge-labels to make them one."
                )
        typed = _typed(sorted(set(spelling.values())))
        classes = sorted(set(typed.values()))
        _check_count(classes, column.name, len(codes))
        position = {text: classes.index(typed[spelling[text]]) for text in real}
        labels = np.array([position.get(text, BLANK) for text in texts])[codes]
        return {"classes": tuple(classes), "label_codes": column.missing_codes}, labels

    def read_array(
        self, array: Any, settings: TableSettings, notes: list[str]
    ) -> tuple[Meaning, Ints]:
        """The labels keep their own values."""
        distinct, codes = np.unique(array, return_inverse=True)
        if array.dtype.kind in "iuf":
            sure = label_codes(array.astype(float), "y", settings, notes)[0]
            found, real = [*map(code_text, sure)], ~np.isin(distinct, sure)
        else:
            texts = [*map(as_text, distinct)]
            counts = dict(zip(texts, np.bincount(codes.ravel()).tolist(), strict=True))
            found = codes_among_words(counts, "y", settings, notes)
            real = ~np.isin(texts, found)
        classes = [c.item() if isinstance(c, np.generic) else c for c in distinct[real]]
        _check_count(classes, "y", len(codes))
        meaning = {"classes": tuple(classes), "label_codes": tuple(found)}
        return meaning, np.where(real, real.cumsum() - 1, BLANK)[codes]

    def read_new(self, table: Table, name: str, schema: Schema) -> Ints:
        codes, texts = distinct_texts(table.column(name), apart=True)
        loose = [loose_label(str(label)) for label in schema.classes]
        positions, column = [], Column(name=name, missing_codes=schema.label_codes)
        for code, text in enumerate(texts):
            position = find_label(schema.classes, text)
            if position is None and loose.count(loose_label(text)) == 1:
                position = loose.index(loose_label(text))
            if position is None and real_values([text], column, ()):
                raise CwcfError(
                    f"The label {table.quote(name, np.flatnonzero(codes == code)[:1])} of "
                    f"{table.origin.name} is none of the policy's: {listed(schema.classes, 10)}."
                )
            positions.append(BLANK if position is None else position)
        return np.array(positions, np.int64)[codes]

    def guess(self, table: Table) -> str | None:
        """The last column with only a few distinct values."""
        for name in reversed(table.names):
            texts = real_values(distinct_texts(table.column(name))[1], Column(name=name), ())
            if 2 <= len(texts) <= 50 and not {text.lower() for text in texts} <= PARTS.keys():
                table.origin.note(f"No --label was given, so {name!r} stands in for it here.")
                return name
        return None

    def warnings(self, data: Dataset) -> Iterator[str]:
        classes = data.schema.classes
        parts = [rows for rows in (data.train, data.validation, data.test) if len(rows)]
        counts = np.array([np.bincount(rows.labels, minlength=len(classes)) for rows in parts])
        untrained = counts[0] == 0
        for flagged, problem in (
            (untrained, "have no training rows, so they are never predicted"),
            (
                ~untrained & (counts == 0).any(axis=0),
                "are too small or clustered to be in every split",
            ),
        ):
            if flagged.any():
                totals = {classes[at]: int(counts[:, at].sum()) for at in np.flatnonzero(flagged)}
                yield (
                    f"These classes {problem}: {with_counts(totals)}. "
                    "Add rows of them, or merge them with others."
                )


def looks_like_a_number(schema: Schema, settings: TableSettings) -> Iterator[str]:
    classes = schema.classes
    are_numbers = not any(isinstance(label, str) for label in classes)
    if settings.task is None and are_numbers and len(classes) > _MANY_NUMBERS:
        yield (
            f"The label {schema.label!r} has {len(classes):,} different numbers, and each is "
            f"taken as a class, so a near miss counts as any other mistake. {TRY_REGRESSION}"
        )


def too_few_rows(data: Dataset, heavy: Bools) -> Iterator[str]:
    """`heavy` marks the classes whose few validation rows carry much of the error."""
    counts = np.bincount(data.validation.labels, minlength=len(heavy)).tolist()
    thin = [
        f"{label!r} has only {counted(count, 'validation row')}"
        for label, count, is_heavy in zip(data.schema.classes, counts, heavy, strict=True)
        if count == 1 or is_heavy
    ]
    if thin:
        yield (
            f"Class {joined(thin)}. That is too few to calibrate or choose a policy by, so how "
            "it does on such a class is mostly luck. Add rows, or merge the class with another."
        )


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
