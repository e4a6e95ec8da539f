"""What a table's columns mean. Policies store this, so it imports nothing heavy."""

from typing import Literal, TypeAlias

from cwcf_ray.settings.base import Frozen

Label: TypeAlias = str | bool | int | float
Mark: TypeAlias = Literal[".", ","]
Quantity: TypeAlias = Literal["plain", "duration", "fraction", "period"]
# How times were written: in UTC, in another zone, without a zone, or as whole days.
Clock: TypeAlias = Literal["utc", "zoned", "local", "days"]

# Beyond these, a table is almost surely not what was meant.
MOST_COLUMNS = 10_000
MOST_CLASSES = 1_000
MOST_CATEGORIES = 10_000
# The code of a category that training never saw.
UNSEEN = -1.0

# The categories of a column of truth values, however they were spelt.
BOOLEAN = ("false", "true")


class Column(Frozen):
    name: str
    kind: Literal["numeric", "categorical"] = "numeric"
    # A categorical value is coded as its position here.
    categories: tuple[str, ...] = ()
    # Whether a missing value can't be bought, as opposed to being bought and found missing.
    missing_is_unavailable: bool = False
    # Whether training saw its feature's purchase return nothing, and learned from that.
    blank_is_result: bool = False
    # Codes for a missing value, whether the user named them or training found them.
    missing_codes: tuple[str, ...] = ()
    # Codes found beside blanks, less the offset. They stay numbers, so that a policy can tell
    # a purchase that returned no value from one that nobody ordered.
    result_codes: tuple[float, ...] = ()
    # How training wrote its numbers. They settle what "1,234" means.
    decimal: Mark = "."
    groups_thousands: bool = False
    # A unit or currency written with the numbers, such as "%" or "$".
    unit: str = ""
    stray_text: Literal["refuse", "missing", "bound"] = "refuse"
    # Set for dates, whose number is the days since 1970: "iso", or a format for `strptime`.
    date_format: str | None = None
    # The latest year that two digits can stand for.
    last_year: int = 2068
    # If None, as in policies before format 4, a time without a zone is in UTC.
    clock: Clock | None = None
    # A duration's number is its seconds, a fraction's is 0.7 for "70%", and a period's is pandas'
    # count of `unit`s since 1970. If None, as in policies before format 3, the cells' type decides.
    quantity: Quantity | None = None
    # Taken from each number, where float32 would otherwise round different ones alike.
    offset: float = 0.0
    # The least and the greatest number in the training rows, less the offset.
    low: float | None = None
    high: float | None = None
    # Whether there were others between a least of 0 and a greatest of 1, so that it is no flag.
    has_fractions: bool = False

    def is_coded_like(self, other: "Column") -> bool:
        return all(getattr(self, k) == getattr(other, k) for k in ("kind", "categories", "offset"))


class Schema(Frozen):
    columns: tuple[Column, ...]
    classes: tuple[Label, ...] = ()
    label: str = "label"
    # What stands for a blank among the classes.
    label_codes: tuple[str, ...] = ()
    # In regression there are no classes, and the label is read as this column.
    number: Column | None = None
    # In a choice the classes are its answers, the label is a pattern, and these are its columns.
    losses: tuple[Column, ...] = ()
    # Those that hold real charges, in the order of `Rows.charges`. They are not among `columns`.
    cost_columns: tuple[str, ...] = ()
    # Every column of a training file that had no header, to place those of a later one.
    positions: tuple[str, ...] = ()
