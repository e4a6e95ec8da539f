"""How people write numbers, dates, truth values, blanks and names. The standard library only."""

import math
import re
import reprlib
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.schema import Mark

# In lower case.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)"}
    | {"none", "nil", "missing", "(blank)", "\\n", "?", ".", "-", "--", "---", "–", "—", "#nv"}
)
# Among words, these are an answer: no pain, no garage.
NONES = ("none", "nil")
TRUTH = {
    **dict.fromkeys(("true", "yes", "t", "y", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "no", "f", "n", "falsch", "faux", "falso"), False),
}
CURRENCIES = "$€£¥₹₩₽₺₪฿"
OTHER_MARK: dict[Mark, Mark] = {".": ",", ",": "."}

_PADDING = "\0\ufeff\u200b"
_TO_ASCII = str.maketrans("−－＋．，０１２３４５６７８９", "--+.,0123456789")
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_WHOLE = re.compile(r"([+-]?\d+)[.,]0{1,2}|([+-]?\d+)[.,]0{4,}")
_CLOCK = re.compile(r"(?:(-?\d+) days?,? ?)?(?:([+-]?)(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?))?")
_BOUND = re.compile(r"^(?:[<>]=?|[≤≥])\s*")
_SPACES = "[ \u00a0\u202f\u2009'’]"
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:\{other}\d{{3}})+|(?:{_SPACES}\d{{3}})+)"
        rf"|[1-9]\d?(?:\{other}\d\d)+\{other}\d{{3}})(?:\{mark}\d*)?|\{mark}\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, other in OTHER_MARK.items()
}
_SEPARATOR = {mark: re.compile(rf"\{other}|{_SPACES}") for mark, other in OTHER_MARK.items()}
_DIGITS = rf"[.,]?\d(?:[\d.,]|{_SPACES}\d{{3}})*(?:[eE][+-]?\d+)?"
_MONEY = rf"[A-Z]{{0,2}}[{CURRENCIES}]|[A-Z]{{3}} |Rs\.?|(?:Rp|kr|Fr)\.? "
_UNIT_BEFORE = re.compile(rf"([+-]?)\s*({_MONEY})\s*([+-]?{_DIGITS})")
# The parts of units such as "x10^9/L", "mm Hg" and "mL/min/1.73 m2".
# Only known words may stand beside a unit's, or "12 High Street" would be a quantity.
_WORD = (
    rf"(?:(?:sq|cu|fl|deg|degrees|log|log10)\.? )?(?:[^\W\d_]|[%‰°{CURRENCIES}])[^\s\d/]{{0,11}}"
    r"(?:[23]|2O)?(?: ?(?:Hg|H2O)|(?<=°) [CF]| (?:FEU|DDU|[Cc]reat(?:inine)?|vol|old))?"
)
_EXPONENT = r"(?:\^|\*\*?|[eE])\d\d?|\(\d\d?\)|[⁰¹²³⁴-⁹]{1,2}"
_POWER = rf"(?:[x×*] ?|(?<=\s))10(?:{_EXPONENT})|(?<=\s)E\d\d?(?=/)"
_PER = rf"(?: ?/ ?| per )(?:[\d.,]{{1,7}} ?)?{_WORD}| [^\W\d_]{{1,4}}[-−][123]"
_UNIT = rf"(?:(?:{_POWER})(?: ?{_WORD})?|{_WORD}|(?<=\s)10*(?=/)|(?=/))(?:{_PER}){{0,3}}"
_UNIT_AFTER = re.compile(rf"([+-]?{_DIGITS})\s*((?=\S){_UNIT})")
_UNIT_SPELLINGS = str.maketrans("Lμ", "lu", " ^*")
# As accounts write a loss: ($5), $(5), (5)% and 5-. A typeset minus may be a dash.
_LOSS = re.compile(
    rf"({_MONEY})?\s*(?:\(\s*([^()+-]+?)\s*\)([^\d()]*)|([^()+-]*\d)-( [{CURRENCIES}])?|–([^+-]+))"
)
_NO_MONEY = re.compile(rf"({_MONEY})\s*[-–]|[-–]\s+({_MONEY})")


def clean(text: str) -> str:
    """Without padding, and with accents in one form."""
    text = text.strip().strip(_PADDING).strip()
    if len(text) <= 256 or text.isascii():
        return unicodedata.normalize("NFC", text)
    # Ordering a run of accents takes the square of its length, so no word may be longer than this.
    return "".join(unicodedata.normalize("NFC", word) for word in re.findall(" ?[^ ]{,255}", text))


def is_missing(text: str) -> bool:
    return clean(text).lower() in MISSING


def clean_text(value: Any) -> str:
    """Clean text as it stands, and any other value as it would be typed."""
    if hasattr(value, "dtype") and value.dtype.kind == "f":
        value = float(str(value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return clean(_text(value))


def cell_text(cell: Any, mark: Mark = ".") -> str:
    """A typed cell as a CSV file with this decimal mark would hold it."""
    if not isinstance(cell, float):
        return _text(cell)
    if cell.is_integer():
        return str(int(cell))
    text = repr(float(cell))
    # A fourth decimal keeps a true number from being taken for one with a thousands separator.
    return (text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text).replace(".", mark)


def _text(value: Any) -> str:
    try:
        return value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError:
        raise CwcfError(f"The bytes {reprlib.repr(value)} are not UTF-8. Pass text.") from None


def as_text(value: Any) -> str:
    """One text for one category, whether it came as 3, 3.0 or " 3.0"."""
    whole = _WHOLE.fullmatch(text := clean_text(value))
    return (whole[1] or whole[2]) if whole else text


def number(text: str, mark: Mark) -> float | None:
    """The number that clean text spells with this decimal mark, thousands separators allowed."""
    text = text if text.isascii() else text.translate(_TO_ASCII)
    if not _NUMBER[mark].fullmatch(text):
        return None
    return float(_SEPARATOR[mark].sub("", text).replace(",", "."))


def any_number(text: str) -> float | None:
    """The number under either mark, the point first."""
    value = number(text, ".")
    return number(text, ",") if value is None else value


def split_unit(text: str) -> tuple[str, str]:
    """ "$5" as ("5", "$"), "(5 kg)" as ("-5", "kg"). Other text has no unit."""
    text = with_minus(text if text.isascii() else text.translate(_TO_ASCII))
    if before := _UNIT_BEFORE.fullmatch(text):
        return before[1] + before[3], before[2].strip()
    if text[-1:].isdigit() and any_number(text) is not None:
        return text, ""
    if after := _UNIT_AFTER.fullmatch(text):
        return after[1], after[2]
    # A spreadsheet's accounting format shows zero as a dash beside the currency.
    zero = _NO_MONEY.fullmatch(text)
    return ("0", zero[1] or zero[2]) if zero else (text, "")


def with_minus(text: str) -> str:
    loss = ")" in text or "–" in text or text.rstrip(f" {CURRENCIES}").endswith("-")
    found = _LOSS.fullmatch(text) if loss and len(text) < 100 else None
    return "-" + "".join(filter(None, found.groups())) if found else text


@lru_cache(maxsize=1024)
def unit_key(unit: str) -> str:
    """One text for "x10^9/L" and "10⁹/l". Other capitals matter, as in mg and Mg."""
    plain = unicodedata.normalize("NFKC", unit).translate(_UNIT_SPELLINGS)
    return re.sub(r"^[x×]?10[eE]?", "10", plain)


def without_bound(text: str) -> str:
    return _BOUND.sub("", text)


def is_quantity(text: str) -> bool:
    """Whether clean text is a number, perhaps with a unit or a bound."""
    return any_number(split_unit(without_bound(text))[0]) is not None


def moment(text: str, date_format: str = "iso", last_year: int = 2068) -> datetime | None:
    try:
        if date_format == "iso":
            return datetime.fromisoformat(text)
        found = datetime.strptime(text, date_format)
        if "%y" in date_format:
            return found.replace(year=last_year - (last_year - found.year) % 100)
    except (ValueError, re.error):
        return None
    return found


def days(value: datetime | None) -> float:
    """Days since 1970, or NaN for None. A time without a zone is taken as UTC."""
    if value is None:
        return math.nan
    return value.replace(tzinfo=value.tzinfo or UTC).timestamp() / 86_400


def seconds(text: str) -> float | None:
    """A duration or a time of day, such as "29:00:00" or "1 day, 5:00:00"."""
    if not text or not (found := _CLOCK.fullmatch(text)):
        return None
    whole_days, hours, minutes, rest = (float(found[part] or 0) for part in (1, 3, 4, 5))
    return whole_days * 86_400 + (hours * 3600 + minutes * 60 + rest) * float(f"{found[2] or ''}1")


def name_key(name: str) -> str:
    return " ".join(clean(name).casefold().split())


def word_key(text: str) -> str:
    """Alike whatever the case, the spaces, the letters' width or a final full stop."""
    return name_key(text.translate(_NARROW)).removesuffix(".")


def respellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each text that is surely a commoner one typed otherwise, that one."""
    alike = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        alike[word_key(text)].append(text)
    same = (texts for texts in alike.values() if len(texts) > 1 and not _case_matters(texts))
    return {text: usual for usual, *others in same for text in others}


def _case_matters(texts: list[str]) -> bool:
    """It does in codes, such as a and A, mM and mm, or the genotypes AaBb and AABB."""
    spelt = {tuple(re.findall(r"[^\W\d_]+", text.translate(_NARROW))) for text in texts}
    if len(spelt) == 1:
        return False
    letters = "".join(min(spelt)).lower()
    is_short = len(letters) < 3 and letters != "no"
    words = (word for words in spelt for word in words)
    return is_short or any(w not in (w.lower(), w.upper(), w.capitalize()) for w in words)


def match_name(wanted: str, names: Sequence[str]) -> str | None:
    """`wanted`, or the one name that differs from it only in case or spacing."""
    if wanted in names:
        return wanted
    key = name_key(wanted)
    close = [name for name in names if name_key(name) == key]
    return close[0] if len(close) == 1 else None


def split_names(wanted: Sequence[str], known: Sequence[str]) -> list[str]:
    """Each entry is a name, or several with commas between."""
    lists = ([entry] if match_name(entry, known) else entry.split(",") for entry in wanted)
    return [name.strip() for names in lists for name in names if name.strip()]


def split_pair(text: str, known: Sequence[str]) -> tuple[str, str]:
    """NAME=VALUE. Either may hold the sign too, so the longest `known` name says where it ends."""
    pairs = [(text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == "="]
    named = [pair for pair in pairs if match_name(pair[0], known)]
    return named[-1] if named else (*pairs, ("", text))[0]


def split_pairs(given: Sequence[str], flag: str, known: Sequence[str]) -> dict[str, str]:
    """The values of a repeated NAME=VALUE, by name."""
    pairs: dict[str, str] = {}
    for entry in given:
        name, value = split_pair(entry, known)
        name, value = match_name(name, known) or name.strip(), value.strip()
        if not name:
            raise CwcfError(f"{flag} needs NAME=VALUE, not {entry!r}.")
        if pairs.setdefault(name, value) != value:
            raise CwcfError(f"{flag} gives {name!r} twice, as {pairs[name]!r} and {value!r}.")
    return pairs
