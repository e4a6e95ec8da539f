"""Which encoding a text file is in."""

import codecs
import re

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.table import Origin, shorten
from cwcf_ray.data.io.location import Location

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OTHER_SCRIPTS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gbk", "cp949", "cp950"]
_BLOCK = 1 << 20


def detect_encoding(location: Location, origin: Origin) -> str:
    with location.stream() as stream:
        block = stream.read(_BLOCK)
        if wide := _wide_encoding(block):
            return wide
        if len(re.findall(rb"[\x01-\x08\x0e-\x19]", block[:4096])) > len(block[:4096]) / 50:
            raise CwcfError(f"{origin.name} is not a CSV, Parquet, Arrow or Excel file.")
        # The whole file is checked, since its one accent may be in the last row.
        decoder = codecs.getincrementaldecoder("utf-8")()
        while True:
            try:
                decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                return _guess_code_page(error.object, origin)
            if not block:
                return "utf-8"
            block = stream.read(_BLOCK)


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[:2000:2], start[1:2000:2]
    for zeros, others, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if zeros.count(0) > len(zeros) / 2 and others.count(0) < len(others) / 10:
            return encoding
    return None


def _guess_code_page(block: bytes, origin: Origin) -> str:
    cells = [cell for cell in re.split(rb'[,;\t"\r\n]', block) if not cell.isascii()]
    foreign = [cell for cell in cells if not _decodes(cell, "utf-8")] or cells
    if len(foreign) < len(cells) / 2:
        raise CwcfError(
            f"{origin.name} is UTF-8 except for {shorten(foreign[0].decode(errors='replace'))!r}. "
            "Mend that cell, or pass --encoding."
        )
    sample = b" ".join(list(dict.fromkeys(foreign))[:500])
    # Accents stand alone among Latin letters; other scripts make runs of high bytes.
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}", sample)))
    encoding = "cp1252"
    if in_runs > len(re.findall(rb"[\x80-\xff]", sample)) / 3 or not _decodes(sample, encoding):
        from charset_normalizer import from_bytes

        best = from_bytes(sample, cp_isolation=[*_OTHER_SCRIPTS, "cp1250", "mac_roman"]).best()
        if best is None:
            raise CwcfError(f"{origin.name} is not UTF-8. Name its encoding with --encoding.")
        encoding = best.encoding
    origin.note(
        f"{origin.name} is not UTF-8, and was read as {encoding}. If "
        f"{shorten(foreign[0].decode(encoding, 'replace').strip())!r} looks wrong, pass --encoding."
    )
    return encoding


def _decodes(text: bytes, encoding: str) -> bool:
    try:
        text.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True
