"""What a column holds: numbers, categories or dates."""

import re
from collections import Counter
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed, read_as
from cwcf_ray.data.cells import spellings, values
from cwcf_ray.data.cells.codes import looks_like_code
from cwcf_ray.data.cells.conversion import convert_column, distinct_texts, is_datetime
from cwcf_ray.data.cells.dates import date_rules, in_calendar_order, look_like_dates
from cwcf_ray.data.cells.decimals import contains, decimal_mark
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.schema import BOOLEAN, MOST_CATEGORIES, Column

Kind = Literal["numeric", "categorical", "date"]

_SAMPLE = 500
_STRAY_ADVICE = (
    " Pass --stray-text missing to read such cells as missing, --stray-text bound to read"
    " '<0.01' as 0.01, or name the column in --categorical or --ignore."
)


def detect_kind(table: Table, column: Column, date_format: str | None) -> Kind:
    cells = table.column(column.name)
    if is_datetime(cells.type):
        return "date"
    if pa.types.is_boolean(cells.type) or hasattr(cells.type, "closed"):
        return "categorical"
    declared = pa.types.is_dictionary(table.cells.schema.field(column.name).type)
    if not pa.types.is_string(cells.type):
        return "categorical" if declared else "numeric"
    sample = _sample(cells, column)
    if sample and look_like_dates(list(sample), date_format):
        return "date"
    if not declared and (times := _times(sample)):
        # Anything else may be a time of day, such as a shift's.
        long = any("day" in text or not 0 <= time < 86_400 for text, time in times.items())
        return "numeric" if long or table.quantity(column.name) else "categorical"
    if declared or _are_bands(sample, column):
        return "categorical"
    plain = {
        text for text in sample if spellings.any_number(spellings.without_bound(text)) is not None
    }
    # On their own, (1) and (2) are codes.
    if plain:
        plain |= {t for t in sample if spellings.any_number(spellings.with_minus(t)) is not None}
    if 2 * sum(sample[text] for text in plain) > sample.total() or not sample:
        return "numeric"
    quantities = [text for text in sample if text in plain or spellings.is_quantity(text)]
    # A few values such as "6 months" and "1 year" are categories; many are measurements.
    many = 1 if table.quantity(column.name) else 10 if plain else 20
    varied = len(quantities) >= many and 2 * len(quantities) > len(sample)
    unit, others = _unit(sample)
    has_one_unit = unit and (
        unit[-1] in spellings.CURRENCIES or others.total() < sample.total() / 10
    )
    return "numeric" if varied or has_one_unit else "categorical"


def read_numeric(
    table: Table, column: Column, advice: str = _STRAY_ADVICE
) -> tuple[Column, Floats]:
    """The numbers, and the column with the rules that read them."""
    cells = table.column(column.name)
    rules: dict[str, Any] = {"quantity": table.quantity(column.name) or "plain"}
    if hasattr(cells.type, "freq"):
        rules = {"quantity": "period", "unit": cells.type.freq}
    elif pa.types.is_string(cells.type) and _times(sample := _sample(cells, column)):
        rules = {"quantity": "duration"}
    elif pa.types.is_string(cells.type):
        mark = decimal_mark(table, column.name)
        other = spellings.OTHER_MARK[mark or "."]
        unit, others = _unit(sample)
        rules |= {"decimal": mark or ".", "unit": unit * (rules["quantity"] == "plain")}
        if others:
            units = f"is in {unit!r}, but some of its cells have another unit: {listed([*others])}."
            if column.stray_text == "missing":
                table.origin.note(
                    f"Column {column.name!r} {units} Those were read as missing. "
                    "To keep them, convert them."
                )
            advice = f" It {units} Convert those.{advice}"
        if contains(cells, other):
            grouped = pc.match_substring_regex(cells, rf"\d\{other}\d{{3}}")
            rules["groups_thousands"] = bool(pc.any(grouped).as_py())
        if padded := [text for text in sample if re.fullmatch(r"0\d{3,}", text)]:
            table.origin.note(
                f"Column {column.name!r} was read as numbers, though {padded[0]!r} looks like a "
                "code. If it is one, pass --categorical."
            )
    column = column.model_copy(update=rules)
    return column, convert_column(table, column.name, column, advice)


def read_dates(table: Table, column: Column, date_format: str | None) -> tuple[Column, Floats]:
    column = column.model_copy(update=date_rules(table, column.name, date_format))
    advice = f" They were read as {column.date_format!r}; --date-format sets another format."
    return column, convert_column(table, column.name, column, advice)


def read_order(table: Table, column: Column, date_format: str | None) -> Floats:
    """Numbers that sort as the times in a column do."""
    if detect_kind(table, column, date_format) != "numeric":
        return read_dates(table, column, date_format)[1]
    numbers = read_numeric(table, column, advice="")[1]
    return in_calendar_order(table, column.name, numbers, date_format)


def read_categorical(
    table: Table, column: Column, train: Ints, not_missing: tuple[str, ...], stated: bool
) -> tuple[Column, Floats]:
    """Only the `train` rows' values become categories. If `stated` by the user, none merge."""
    codes, texts = distinct_texts(table.column(column.name), apart=True)
    answers = [text for text in answers_among(texts, column) if text not in not_missing]
    real = real_values(texts, column, (*not_missing, *answers))
    _note_doubtful_blanks(table, column, texts, real, answers)
    seen = {*answers, *(texts[code] for code in np.unique(codes[train]))}
    categories = [text for text in real if text in seen]
    if _are_truths({text.lower() for text in real}) and not (stated and len(real) > 2):
        categories = list(BOOLEAN)
    elif not stated and len(categories) <= MOST_CATEGORIES:
        counts = dict(zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True))
        if others := spellings.respellings({text: counts[text] for text in categories}):
            categories = [text for text in categories if text not in others]
            table.origin.note(
                f"In column {column.name!r}, {read_as(others)}. "
                "If they differ, name the column in --categorical."
            )
    if len(categories) > MOST_CATEGORIES:
        raise CwcfError(
            f"Column {column.name!r} has {len(categories):,} categories, and the limit is "
            f"{MOST_CATEGORIES:,}. If it is an identifier or free text, pass --ignore."
        )
    column = column.model_copy(update={"kind": "categorical", "categories": tuple(categories)})
    return column, np.array([values.convert(column, text) for text in texts])[codes]


def real_values(texts: list[str], column: Column, not_missing: tuple[str, ...]) -> list[str]:
    """The texts that don't mean missing. Beside a "+", a "-" is a test's result."""
    kept = {*not_missing, "-"} if "+" in texts else set(not_missing)
    kept -= {"", *column.missing_codes}
    return [t for t in texts if t in kept or not values.is_blank(column, spellings.as_text(t))]


def answers_among(texts: list[str], column: Column) -> list[str]:
    """The usual spellings of a missing value that the other texts show to be real."""
    answers = [text for text in texts if text.lower() in spellings.NONES]
    has_both = "" in texts and "NA" in texts
    real = real_values(texts, column, ()) if answers or has_both else []
    words = [text for text in real if spellings.any_number(text) is None]
    # Beside true and false, None is Python's.
    if not words or _are_truths({word.lower() for word in words}):
        return []
    # Where a blank is what is missing, NA among DE and FR is Namibia.
    if has_both and all(re.fullmatch("[A-Z]{2,5}", word) for word in words):
        answers += ["NA"] * any(len(word) == 2 for word in words)
    codes = {code.lower() for code in column.missing_codes}
    return [text for text in answers if text.lower() not in codes]


def _are_truths(words: set[str]) -> bool:
    """A letter may be a code of its own, as N is beside T and F, unless it shortens the rest."""
    truths = {word: spellings.TRUTH.get(word) for word in words}
    if set(truths.values()) != {False, True}:
        return bool(words) and words <= set(BOOLEAN)
    return all(a == b[0] for a in words for b in words if len(a) == 1 and truths[a] == truths[b])


def _are_bands(sample: Counter[str], column: Column) -> bool:
    """Whether a few texts such as "<100" and "100-500" outnumber those that are one number."""
    signed = filter(re.compile(r"^[^\d]{0,9}[<>≤≥].{0,9}\d|\d\D{0,9}[-–<>≤≥+]").search, sample)
    # A grade such as "2-" is no loss.
    bands = [
        t
        for t in signed
        if t[1:] == "-" or spellings.any_number(spellings.split_unit(t)[0]) is None
    ]
    numbers = sum(map(spellings.is_quantity, sample.keys() - bands))
    bounds = column.stray_text == "bound" and all(map(spellings.is_quantity, bands))
    stated = bounds or (numbers and column.stray_text != "refuse")
    return 20 > len(bands) > numbers and not stated


def _times(sample: Counter[str]) -> dict[str, float]:
    """Each text's seconds, if most are durations or times of day."""
    times = {t: s for t in sample if ":" in t and (s := spellings.seconds(t)) is not None}
    return times if 2 * len(times) > len(sample) else {}


def _note_doubtful_blanks(
    table: Table, column: Column, texts: list[str], real: list[str], answers: list[str]
) -> None:
    if answers:
        table.origin.note(
            f"In column {column.name!r}, {listed(answers)} was read as a category. "
            f"If it means missing, pass --missing {f'{column.name}={answers[0]}'!r}"
        )
    doubtful = {*spellings.NONES, "-"}
    if any(re.fullmatch("[A-Z][A-Za-z]", text) and text.lower() != "no" for text in real):
        doubtful.add("na")
    kept = {*real, *column.missing_codes}
    if words := [text for text in texts if text.lower() in doubtful and text not in kept]:
        table.origin.note(
            f"In column {column.name!r}, {listed(words)} was read as a missing value. "
            f"If it is a category, pass --not-missing {words[0]}"
        )


def _sample(cells: pa.ChunkedArray, column: Column) -> Counter[str]:
    """Clean texts from all over the column, none of them missing, with their counts."""

    def count(some: pa.ChunkedArray) -> Counter[str]:
        spread = np.random.default_rng(0).choice(len(some), min(_SAMPLE, len(some)), replace=False)
        counts: Counter[str] = Counter()
        for raw, times in Counter(some.take(spread).to_pylist()).items():
            if not values.is_blank(column, text := spellings.clean(raw or "")):
                counts[text] += times
        return counts

    sample = count(cells)
    if len(cells) > _SAMPLE and sample.total() < _SAMPLE / 5:
        blanks = pa.array([*spellings.MISSING, *(code.lower() for code in column.missing_codes)])
        is_blank = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), blanks)
        sample = count(cells.filter(pc.invert(is_blank)).drop_null())
    return sample


def _unit(sample: Counter[str]) -> tuple[str, Counter[str]]:
    """The unit that most numbers carry, and any others. Only money may go without: 5k is not 5."""
    units: Counter[str] = Counter()
    spelt: dict[str, str] = {}
    for text, times in sample.most_common():
        digits, unit = spellings.split_unit(spellings.without_bound(text))
        number = spellings.any_number(digits)
        # Zero and codes for a missing value are written without a unit.
        if number is not None and (unit or (number and not looks_like_code(number))):
            units[spelt.setdefault(spellings.unit_key(unit), unit)] += times
    total, bare = units.total(), units.pop("", 0)
    if not units or 2 * total <= sample.total() - sample["0"]:
        return "", Counter()
    [(unit, _)] = units.most_common(1)
    if unit[-1] not in spellings.CURRENCIES and bare >= total / 10:
        return "", Counter()
    del units[unit]
    return unit, units
