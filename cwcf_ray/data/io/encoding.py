"""A text file's encoding, as chardet finds it."""

import io
import itertools
import re
from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import shorten
from cwcf_ray.data.cells.spellings import name_key
from cwcf_ray.data.cells.table import Origin
from cwcf_ray.data.io.location import Location

# What spreadsheets save. A table has too little prose to rule out rarer encodings.
_CANDIDATES = (
    "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp874 cp932 cp949 "
    "cp950 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 gb18030 mac-roman"
)
# A lone £ or ï gives every code page almost no confidence, and this one is by far the commonest.
_HEAD_START: dict[str | None, float] = {"cp1252": 0.01}
# Bytes: how many are read at a time, and how many of the lines that are not ASCII are judged.
_BLOCK, _SAMPLE = 1 << 20, 1 << 18


def find_encoding(location: Location, origin: Origin) -> str:
    """Decode strictly with it, so that later bytes in another encoding are refused."""
    if not (sample := _sample(location, origin)):
        return "utf-8"
    # It is slow to load, and plain ASCII has no need of it.
    import chardet

    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample) + 1,
        include_encodings=_CANDIDATES.split(),
        no_match_encoding=None,
        compat_names=False,
    )
    if not guesses[0]["encoding"] or guesses[0]["encoding"].startswith("utf"):
        return guesses[0]["encoding"] or "utf-8"
    cells = list(dict.fromkeys(sample.splitlines()))
    others = [cell for cell in cells if cell.decode(errors="ignore").encode() != cell]
    if 0 < len(others) <= len(cells) / 2:
        raise CwcfError(
            f"{origin.name} is partly UTF-8, but {shorten(others[0].decode(errors='replace'))!r} "
            "is not. Save all of it in one encoding, or if it has only one, pass --encoding."
        )
    if origin.code_page:
        return origin.code_page
    known = {name_key(word) for word in origin.words if not word.isascii()}

    def merit(guess: Any) -> tuple[int, float]:
        """The names and categories that the file should hold outweigh any statistics."""
        page = guess["encoding"]
        read = (name_key(cell.decode(page, "replace")) for cell in cells if known)
        return len(known.intersection(read)), guess["confidence"] + _HEAD_START.get(page, 0)

    origin.code_page = encoding = str(max(guesses, key=merit)["encoding"])
    origin.note(
        f"{origin.name} is not UTF-8, and was read as {encoding}. If "
        f"{shorten(cells[0].decode(encoding, 'replace'))!r} looks wrong, pass --encoding."
    )
    # A wrong guess may show as a stray cell or an unknown column, so every later message says it.
    origin.name += f" (encoding guessed as {encoding})"
    return encoding


def _sample(location: Location, origin: Origin) -> bytes:
    """The first cells that are not ASCII, one to a line. The others would drown them out."""
    stream = location.stream(origin.name, lines=True)
    # Latin-1 gives each byte as it is.
    with io.TextIOWrapper(stream, "latin-1", newline="") as file:
        if b"\0" in (start := stream.peek()):
            # UTF-16 and UTF-32 are told by their zeros.
            return start
        lines = ""
        while len(lines) < _SAMPLE and (block := file.read(_BLOCK) + file.readline()):
            if not block.isascii():
                lines += "\n".join(
                    ["", *itertools.filterfalse(str.isascii, re.split("[\r\n]", block))]
                )
    cells = re.split('[,;\t"\n]', lines[:_SAMPLE] + lines[_SAMPLE:].partition("\n")[0])
    return "".join(f"{cell}\n" for cell in cells if not cell.isascii()).encode("latin-1")
