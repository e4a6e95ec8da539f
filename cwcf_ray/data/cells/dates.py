"""Telling dates from other text, and finding their format, century and zone."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.conversion import distinct_texts, is_datetime
from cwcf_ray.data.cells.spellings import days, is_missing, moment
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.schema import Clock

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:[12]\d{{3}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2[12]\d{{3}}|\d\d?([-/])\d\d?\3\d\d"
    rf"|\d\d\.\d\d\.\d\d|\d\d?\.?[-/ ]{_MONTH}[-/ ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
    rf"|\d\d{_MONTH}(?:\d\d){{1,2}}|(?:19|20)\d\d-(?:0[1-9]|1[0-2]))(?:,?[ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_DAY_FORMATS = [
    *(f"%Y{s}%m{s}%d" for s in "-/."),
    *(
        f"{a}{s}{b}{s}{y}"
        for y in ("%Y", "%y")
        for a, b in (("%d", "%m"), ("%m", "%d"))
        for s in "/-"
    ),
    *("%d.%m.%Y", "%d.%m.%y", "%Y-%m", "%Y/%m", "%b-%y", "%d %B %y"),
    *(f"%d{s}%b{s}{year}" for s in ("-", "/", " ", "") for year in ("%Y", "%y")),
    *(f"{month}{s}%Y" for month in ("%m", "%b", "%B") for s in "./- "),
    *(form.replace("M", m) for m in ("%b", "%B") for form in ("%d M %Y", "M %d, %Y", "M %d %Y")),
]
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DOTTED_MONTH = re.compile(r"(?:0[1-9]|1[0-2])\.(?:19|20)\d\d")
_PAIRS = r"^(?:[0-3]\d\.\d\d|(?:0[1-9]|1[0-2])\d\d|(?:0[1-9]|[12]\d|3[01]){2}\d\d)$"
_CENTURY = re.compile(r"(19|20)%y")
_PAST = re.compile(r"birth|born|dob|geb|naiss|nacim", re.IGNORECASE)
_FUTURE = re.compile(r"expir|matur|due|until|deadline|renew|retire", re.IGNORECASE)


def look_like_dates(texts: Sequence[str], date_format: str | None) -> bool:
    form = _CENTURY.sub("%y", date_format or "")
    # No number starts with a zero as 03.2019 does.
    padded = any(text[0] == "0" for text in texts)

    def is_date(text: str) -> bool:
        is_month = padded and _DOTTED_MONTH.fullmatch(text)
        return bool(_DATE.fullmatch(text) or is_month or (form and moment(text, form)))

    return sum(map(is_date, texts)) > 0.8 * len(texts)


def date_rules(table: Table, name: str, given: str | None) -> dict[str, Any]:
    """The fields of `Column` that read these dates."""
    cells = table.column(name)
    if is_datetime(cells.type):
        zone = getattr(cells.type, "tz", None)
        if zone:
            clock = "utc" if zone.removeprefix("Etc/") in ("UTC", "+00:00") else "zoned"
        else:
            clock = "days" if pc.floor_temporal(cells, unit="day").equals(cells) else "local"
        return {"date_format": "iso", "clock": clock}
    texts = [text for text in distinct_texts(cells)[1] if not is_missing(text)]
    sample = texts[:: len(texts) // 2000 + 1]
    form = _CENTURY.sub("%y", given) if given else _find_format(table, name, sample)
    moments = [found for text in sample if (found := moment(text, form))]
    rules: dict[str, Any] = {"date_format": form, "clock": _clock(moments)}
    if century := _CENTURY.search(given or ""):
        rules["last_year"] = int(century[1]) * 100 + 99
    elif "%y" in form and moments:
        rules["last_year"] = _last_year(table, name, form, {found.year for found in moments})
    return rules


def in_calendar_order(table: Table, name: str, numbers: Floats, given: str | None) -> Floats:
    """Times whose digits end with the year, as in 3.2019 and 15032019, with the year first."""
    digits = numbers if (numbers == np.round(numbers)).all() else np.round(numbers * 10_000, 2)
    rest, year = np.divmod(digits, 10_000)
    ends_with_year = (year == np.round(year)) & (year >= 1900) & (year < 2100) & (rest > 0)
    if not ends_with_year.all() or rest.min() == rest.max():
        if _has_padded_pairs(table, name):
            raise CwcfError(
                f"Can't tell the order of the dates in column {name!r} of {table.origin.name}. "
                "Give their --date-format, such as %m.%y."
            )
        return numbers
    # A quarter, a month or a week.
    orders = {"": rest} if rest.max() <= 53 else {}
    first, second = np.divmod(rest, 100)
    for form, day, month in (("%d%m%Y", first, second), ("%m%d%Y", second, first)):
        if ((day >= 1) & (day <= 31) & (month >= 1) & (month <= 12)).all():
            orders[form] = month * 100 + day
    if len(orders) > 1 and given not in orders:
        raise CwcfError(
            f"Can't tell day from month in the dates in column {name!r} of {table.origin.name}. "
            "Pass --date-format '%d%m%Y' or --date-format '%m%d%Y'."
        )
    if not orders:
        return numbers
    table.origin.note(
        f"The times in column {name!r} were read as dates that end with the year. "
        "If they don't, pass --date-format."
    )
    ordered: Floats = year * 10_000 + orders.get(given or "", next(iter(orders.values())))
    return ordered


def _has_padded_pairs(table: Table, name: str) -> bool:
    """Such as 03.19, 0319 and 010319, where the year may be first, last or absent."""
    cells = table.column(name)
    if cells.type != "string" or not pc.any(pc.starts_with(cells, "0")).as_py():
        return False
    return bool(pc.all(pc.match_substring_regex(cells, _PAIRS)).as_py())


def _clock(moments: Sequence[datetime]) -> Clock:
    if offsets := {found.utcoffset() for found in moments} - {None}:
        return "zoned" if any(offsets) else "utc"
    return "days" if all(found.time() == time() for found in moments) else "local"


def _last_year(table: Table, name: str, form: str, years: set[int]) -> int:
    """The end of the hundred years that keep the dates closest together, and not far ahead."""

    def within(last: int) -> list[int]:
        return sorted(last - (last - year) % 100 for year in years)

    now = date.today().year
    ahead = 0 if _PAST.search(name) or len(years) > 95 else 60 if _FUTURE.search(name) else 10
    last = min(range(now + ahead, now - 20, -1), key=lambda end: np.ptp(within(end)))
    earliest, latest = min(within(last)), max(within(last))
    table.origin.note(
        f"The two-digit years in column {name!r} were read as {earliest} to {latest}. "
        f"To set the century, pass --date-format {form.replace('%y', '20%y')!r} or the like."
    )
    # New values get half of the years that are left over.
    return max(last, (latest + earliest + 99) // 2)


def _find_format(table: Table, name: str, texts: Sequence[str]) -> str:
    """The format that reads the most cells. Two that read as many, differently, are refused."""
    probes = texts[:: len(texts) // 5 + 1]
    formats = ["iso", *(day + clock for day in _DAY_FORMATS for clock in _TIME_FORMATS)]
    readings = {
        form: np.array([days(moment(text, form)) for text in texts])
        for form in formats
        if any(moment(text, form) for text in probes)
    }
    read = {form: np.isfinite(reading).sum() for form, reading in readings.items()}
    best = [form for form in read if read[form] == max(read.values())]
    where = f"the dates in column {name!r} of {table.origin.name}, such as {texts[0]!r}"
    if not best:
        raise CwcfError(f"Can't read {where}. Give their --date-format, such as %d/%m/%Y.")
    for rival in best[1:]:
        if not np.array_equal(readings[rival], readings[best[0]], equal_nan=True):
            raise CwcfError(
                f"Can't tell day from month in {where}. "
                f"Pass --date-format {best[0]!r} or --date-format {rival!r}."
            )
    return best[0]
