"""What a table's columns mean. Policies store this, so it imports nothing heavy."""

from typing import Literal, TypeAlias

from cwcf_ray.settings.base import Frozen

Label: TypeAlias = str | bool | int | float

# The code of a category that training never saw.
UNSEEN = -1.0


class Column(Frozen):
    name: str
    kind: Literal["numeric", "categorical"] = "numeric"
    # A categorical value is coded as its position here.
    categories: tuple[str, ...] = ()
    # Whether a missing value can't be bought, as opposed to being bought and found missing.
    missing_is_unavailable: bool = False


class Schema(Frozen):
    columns: tuple[Column, ...]
    classes: tuple[Label, ...]
    label: str = "label"
