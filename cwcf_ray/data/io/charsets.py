"""Which encoding a text file is in, as charset-normalizer reads it."""

import codecs
import math
import re

from charset_normalizer import from_bytes

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import shorten
from cwcf_ray.data.cells.table import Origin
from cwcf_ray.data.io.location import Location

_UNICODE = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32")
_CODE_PAGES = (
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "cp874"),
    *("cp932", "gbk", "cp949", "cp950", "mac_roman"),
)
# A table has too little prose to tell similar readings apart, so the usual encodings are forgiven
# this much of the library's "chaos". Text has under 1 of it.
_ALLOWANCES = {"utf_8": 3.0, "cp1252": 0.5}
_BLOCK = 1 << 20


def detect_encoding(location: Location, origin: Origin) -> str:
    candidates = [*_UNICODE, *([origin.code_page] if origin.code_page else _CODE_PAGES)]
    matches = from_bytes(_sample(location, origin), cp_isolation=candidates, threshold=9)
    readings = [
        (match.chaos - _ALLOWANCES.get(encoding, 0), encoding, match)
        for match in matches
        for encoding in match.could_be_from_charset
    ]
    chaos, encoding, match = min(
        readings, key=lambda reading: reading[0], default=(math.inf, "", 0)
    )
    if chaos >= (math.inf if origin.code_page else 1):
        raise CwcfError(
            f"{origin.name} is not a CSV, Parquet, Arrow or Excel file. If it is text, name its "
            "encoding with --encoding."
        )
    if encoding not in _UNICODE and not origin.code_page:
        cell = next(cell for cell in re.split(r'[,;\t"\r\n]', str(match)) if not cell.isascii())
        origin.note(
            f"{origin.name} is not UTF-8, and was read as {encoding}. If "
            f"{shorten(cell.strip())!r} looks wrong, pass --encoding."
        )
    return codecs.lookup(encoding).name


def _sample(location: Location, origin: Origin) -> bytes:
    """The first block that is more than ASCII. The file may be larger than memory."""
    with location.stream(origin.name, lines=True) as stream:
        sample = stream.read(_BLOCK)
        while sample.isascii() and (block := stream.read(_BLOCK)):
            sample = block
        # It must not end within a character.
        more = stream.read(_BLOCK)
    ends = range(len(sample), len(whole := sample + more), 4)
    return whole[: next((end for end in ends if whole[end - 1] < 128), len(whole))]
