"""A live purchase's real charge. It comes beside the values, under its cost column's name."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import shorten
from cwcf_ray.data.cells.values import convert
from cwcf_ray.data.schema import Column


@dataclass(frozen=True)
class Billed:
    """An answer and its charge, both as the caller gave them."""

    answer: Any
    charge: Any


class Charged(list[float]):
    """A feature's values that keep their charge, wherever a case's events go."""

    charge: float


def with_charge(values: Iterable[float], charge: float | None) -> list[float]:
    if charge is None or math.isnan(charge):
        return list(values)
    charged = Charged(values)
    charged.charge = charge
    return charged


def charge_of(values: list[float] | None) -> float | None:
    return values.charge if isinstance(values, Charged) else None


def read_charge(column: str, raw: Any) -> float:
    """NaN for a blank, which leaves the expected charge."""
    if (charge := convert(Column(name=column), raw)) < 0:
        raise CwcfError(f"A charge can't be negative, but {column!r} is {shorten(repr(raw))}.")
    return charge
