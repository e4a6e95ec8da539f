"""A text file's encoding, as chardet finds it."""

import codecs
import re

import chardet

from cwcf_ray.core.text import shorten
from cwcf_ray.data.cells.table import Origin
from cwcf_ray.data.io.location import Location

# What spreadsheets save. A table has too little prose to rule out rarer encodings.
_CANDIDATES = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp874 cp932 cp949 "
    "cp950 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 gb18030 mac-roman"
)
# A lone £ or ï fits several code pages about as well, and this one is by far the commonest.
_PRIOR: dict[str | None, int] = {"cp1252": 2}
# The bytes that chardet sees, since the file may be larger than memory.
_SAMPLE = 1 << 23


def find_encoding(location: Location, origin: Origin) -> str:
    """Decode strictly with it, so that later bytes in another encoding are refused."""
    sample = _sample(location, origin)
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=_SAMPLE,
        include_encodings=_CANDIDATES.split(),
        no_match_encoding=None,
        compat_names=False,
    )
    best = max(guesses, key=lambda guess: guess["confidence"] * _PRIOR.get(guess["encoding"], 1))
    encoding = best["encoding"]
    if encoding and encoding.startswith("utf"):
        return encoding
    if not encoding or sample[:_SAMPLE].isascii():
        return "utf-8"
    if origin.code_page:
        return origin.code_page
    text = codecs.getincrementaldecoder(encoding)().decode(sample[:_SAMPLE])
    cells = (cell[0] for cell in re.finditer(r'[^,;\t"\r\n]+', text))
    example = next((cell for cell in cells if not cell.isascii()), "")
    origin.note(
        f"{origin.name} is not UTF-8, and was read as {encoding}. If "
        f"{shorten(example)!r} looks wrong, pass --encoding."
    )
    # A wrong guess may show as a stray cell or an unknown column, so every later message says it.
    origin.name += f" (encoding guessed as {encoding})"
    return encoding


def _sample(location: Location, origin: Origin) -> bytes:
    """From the first block that tells encodings apart. ASCII doesn't, but UTF-16's zeros do."""
    with location.stream(origin.name, lines=True) as stream:
        start = b""
        while start.isascii() and b"\0" not in start and (block := stream.read(_SAMPLE // 8)):
            start = block
        # One byte more tells chardet that the sample may end within a character.
        return start + stream.read(_SAMPLE + 1 - len(start))
