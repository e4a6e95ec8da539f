"""Telling dates from other text, and finding their format."""

import math
import re
from collections.abc import Sequence

import numpy as np

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.conversion import distinct_texts, is_datetime
from cwcf_ray.data.cells.spellings import days, is_missing
from cwcf_ray.data.cells.table import Table

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:[12]\d{{3}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2[12]\d{{3}}|\d\d?([-/])\d\d?\3\d\d"
    rf"|\d\d\.\d\d\.\d\d|\d\d?\.?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
    rf"|(?:19|20)\d\d-(?:0[1-9]|1[0-2]))(?:,?[ T]\d\d?:\d\d.*)?",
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
    *("%d.%m.%Y", "%d.%m.%y", "%Y-%m", "%d-%b-%Y", "%d-%b-%y"),
    *(form.replace("M", m) for m in ("%b", "%B") for form in ("%d M %Y", "M %d, %Y", "M %d %Y")),
]
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def look_like_dates(texts: Sequence[str], date_format: str | None) -> bool:
    def is_date(text: str) -> bool:
        return bool(_DATE.fullmatch(text) or (date_format and days(text, date_format) > -math.inf))

    return sum(map(is_date, texts)) > 0.8 * len(texts)


def find_date_format(table: Table, name: str, given: str | None) -> str:
    """The format that reads the most cells. Two that read as many, differently, are refused."""
    if is_datetime(table.column(name).type):
        return "iso"
    texts = [text for text in distinct_texts(table.column(name))[1] if not is_missing(text)]
    texts = texts[:: len(texts) // 2000 + 1]
    if given:
        return given
    probes = texts[:: len(texts) // 5 + 1]
    formats = ["iso", *(day + time for day in _DAY_FORMATS for time in _TIME_FORMATS)]
    readings = {
        form: np.array([days(text, form) for text in texts])
        for form in formats
        if any(not math.isnan(days(text, form)) for text in probes)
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
