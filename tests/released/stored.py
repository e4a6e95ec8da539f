"""What each release stored, and how to compare with it. `write.py` in its folder wrote it.

These tests use only what the user docs show, so they hold wherever the code moves.
"""

import importlib
import json
import lzma
import re
from pathlib import Path

import pandas as pd
import pytest

HERE = Path(__file__).parent
FIRST, SECOND = "f3cbdc5", "37f562f"
EXPECTED = {
    FIRST: json.loads((HERE / FIRST / "expected.json").read_text()),
    SECOND: json.loads(lzma.decompress((HERE / SECOND / "expected.json.xz").read_bytes())),
}
SECOND_WRITER = importlib.import_module(f"tests.released.{SECOND}.write")
FIRST_TABLE = pd.read_csv(HERE / FIRST / "clinic.csv")
FIRST_TEACHER = "sweep/policies/fast-seed0/lambda-0.03.safetensors"
_DECIMAL = re.compile(r"(-?\d+\.\d+)")


def assert_alike(now, before, where="it"):
    """Up to another processor's rounding. A dict may have gained keys, unless it was empty."""
    if isinstance(before, dict) and before:
        for key, value in before.items():
            assert key in now, f"{where} lacks {key!r}"
            assert_alike(now[key], value, f"{where}[{key!r}]")
    elif isinstance(before, list):
        assert len(now) == len(before), f"{where} is {now}, and was {before}"
        for at, value in enumerate(before):
            assert_alike(now[at], value, f"{where}[{at}]")
    elif isinstance(before, float):
        assert now == pytest.approx(before, rel=1e-4, abs=1e-4, nan_ok=True), where
    elif isinstance(before, str) and " " in before and now != before:
        assert _words_and_numbers(now) == _words_and_numbers(before, _to_last_digit), where
    else:
        assert now == before, where


def _words_and_numbers(text, number=float):
    return [number(part) if at % 2 else part for at, part in enumerate(_DECIMAL.split(text))]


def _to_last_digit(decimal):
    return pytest.approx(float(decimal), abs=1.1 / 10 ** len(decimal.partition(".")[2]))
