"""A case as JSON, to be taken up later or elsewhere."""

import json
import math
from typing import Literal, TypeAlias

from pydantic import NonNegativeFloat

from cwcf_ray.core import formats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.schema import UNSEEN, Column
from cwcf_ray.settings.base import Frozen

# What "failed" was asked for in a round, and then could not be had.
How: TypeAlias = Literal["bought", "known", "unavailable", "failed"]
# These two were ordered at the case's expense.
PAID = ("bought", "failed")


class Step(Frozen):
    feature: str
    how: How
    # For each of the feature's columns: a number, a category or null.
    values: tuple[float | str | None, ...] = ()


class SavedCase(Frozen):
    version: int = formats.SAVED_CASE.version
    # The fingerprint of the policy that began the case.
    policy: str
    hard_budget: NonNegativeFloat | None
    steps: tuple[Step, ...]

    @classmethod
    def read(cls, text: str | bytes) -> "SavedCase":
        with formats.SAVED_CASE.reading("This case") as checked:
            return cls.model_validate(checked(json.loads(text)))


def to_saved(column: Column, value: float) -> float | str | None:
    """A converted value in a form that people can read. An unseen category is empty."""
    if math.isnan(value):
        return None
    if column.kind == "numeric":
        return value + column.offset
    return "" if value == UNSEEN else column.categories[int(value)]


def from_saved(column: Column, saved: float | str | None) -> float:
    if saved is None:
        return math.nan
    if column.kind == "numeric" and isinstance(saved, float):
        return saved - column.offset
    if column.kind == "categorical" and saved in ("", *column.categories):
        return float(column.categories.index(saved)) if saved else UNSEEN
    raise CwcfError(f"The saved case is damaged: {column.name!r} can't be {saved!r}.")
