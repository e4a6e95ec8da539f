"""All that defines a problem: the table, how to read it, prices, mistakes and a hard budget."""

import codecs
import os
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from cwcf_ray.settings.base import Frozen
from cwcf_ray.settings.price_rows import PriceRows, price_rows

# The settings that may hold a path.
PATH_FIELDS = (
    *("data", "source", "validation_data", "test_data", "costs", "mistakes"),
    *("labels", "first_table"),
)

_FOR_CLASSES = ("class_weights", "mistakes", "min_recall", "positive", "refer_cost", "merge_labels")
USUAL_COVERAGE = _USUAL_CONFIDENCE = 0.9
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _text(value: Any) -> Any:
    """Lets a path or a number stand where text is stored."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if isinstance(value, int | float) else value


def _several(value: Any) -> Any:
    return (value,) if isinstance(value, str | int | float) else value


def _text_keys(value: Any) -> Any:
    """A pandas Series is a mapping too, but a data frame is not."""
    if hasattr(value, "items") and not hasattr(value, "columns"):
        return {str(key): _text_keys(entry) for key, entry in value.items()}
    return value


def _path_or_mapping(value: Any) -> Any:
    value = os.fspath(value) if isinstance(value, os.PathLike) else _text_keys(value)
    if not isinstance(value, str | dict):
        raise ValueError("it must be text or a mapping by name")
    return value


def _prices(value: Any) -> Any:
    rows = price_rows(value)
    rows = value if rows is None else rows
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        if not rows:
            raise ValueError("the price table has no rows")
        return [{str(key): cell for key, cell in row.items()} for row in rows]
    if not (isinstance(value, str | os.PathLike) or hasattr(value, "items")):
        raise ValueError("it must be text, a table or a mapping by name")
    return _path_or_mapping(value)


def check_pattern(pattern: str) -> str:
    if pattern.count("*") != 1:
        raise ValueError("it needs one * where the answer's name stands, as in 'loss:*'")
    return pattern


def _floors(value: Any) -> Any:
    """From "CLASS=0.95", which may be a list of them, or from a mapping."""
    if not isinstance(value, str | float | list | tuple):
        return {} if value is None else _text_keys(value)
    pairs = [str(text).rpartition("=") for text in _several(value)]
    if not all(name for name, _, _ in pairs):
        raise ValueError("it must name the class, as in sick=0.95")
    return {name.strip(): recall for name, _, recall in pairs}


Chance = Annotated[float, Field(gt=0, lt=1)]
Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_several)]
# Their entries are checked where they are read, so that a file and a mapping fail alike.
PathOrMapping = Annotated[str | dict[str, Any], BeforeValidator(_path_or_mapping)]


class FileSettings(Frozen):
    """How a file is laid out. What is left unset is detected."""

    sheet: Text | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header: bool | None = None
    # Lines or sheet rows above the table.
    skip_rows: NonNegativeInt | None = None
    # Whether the row under the header holds units, and is no case.
    units_row: bool | None = None

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = _DELIMITER_NAMES.get(value, value) if value is not None else None
        if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n'):
            raise ValueError("it must be one ASCII character, 'tab' or 'space'")
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        if value is None:
            return None
        try:
            "".encode(value)
        except LookupError:
            raise ValueError("it must name a text encoding, such as utf-8 or cp1252") from None
        return codecs.lookup(value).name


class TableSettings(FileSettings):
    # A file, a folder of Parquet files or a named set.
    data: Text = "digits"
    # A named set's original file, in place of a download.
    source: Text | None = None
    validation_data: Text | None = None
    test_data: Text | None = None

    # A name, or a position: 1 is the first column, and -1 the last. By default, "label".
    label: Text | None = None
    # In the label's place: the columns that hold each answer's loss, such as "loss:*".
    loss_columns: Annotated[str, AfterValidator(check_pattern)] | None = None
    # By default the label's values are classes, with a warning if they look like a number.
    task: Literal["classification", "regression"] | None = None
    # Whether labels that differ only in case or punctuation are one class.
    merge_labels: bool = False

    split_column: Text | None = None
    group_column: Text | None = None
    time_column: Text | None = None
    weight_column: Text | None = None
    # Whether each row is a case of its own, even a copy or one of a patient's several.
    independent_rows: bool = False
    # Whether rows of weight 0 still count for all but their mistakes.
    keep_zero_weights: bool = False
    # Columns to break the results down by. They may be features, and need not be.
    subgroup: Texts = ()
    validation_share: PositiveFloat = 0.2
    test_share: NonNegativeFloat = 0.2
    split_seed: NonNegativeInt = 0

    ignore: Texts = ()
    numeric: Texts = ()
    categorical: Texts = ()
    # "CODE" for every feature, or "COLUMN=CODE" for one.
    missing: Texts = ()
    # Usual spellings of a missing value that are real values here, as "NA" is for Namibia.
    not_missing: Texts = ()
    # Columns or bundles whose missing values can't be bought, or "all".
    unavailable: Texts = ()
    # Those whose blank is what a purchase returns, or "all". Any other priced one wasn't ordered.
    blank_is_result: Texts = ()
    # Text among numbers is refused, read as missing, or read as its bound ("<0.01" as 0.01).
    stray_text: Literal["refuse", "missing", "bound"] = "refuse"
    # For `datetime.strptime`.
    date_format: str | None = None

    @property
    def label_name(self) -> str | None:
        return self.loss_columns or self.label

    @model_validator(mode="after")
    def _splits_agree(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share leave no training rows")
        if self.split_column and (self.validation_data or self.test_data):
            raise ValueError("give either a split column or separate validation and test files")
        return self


class ProblemSettings(TableSettings):
    # A price file or its rows, or feature -> price, or feature -> {cost, columns, group, ...}.
    costs: Annotated[str | dict[str, Any] | PriceRows, BeforeValidator(_prices)] | None = None
    # "balanced", or label -> how much a mistake on that class counts.
    class_weights: PathOrMapping | None = None
    # A matrix file, or true label -> predicted label -> cost.
    mistakes: PathOrMapping | None = None
    # Whether the cost of mistakes is in the same unit as the prices.
    same_unit: bool = False
    hard_budget: NonNegativeFloat | None = None
    # The most rounds of purchases for a row, and the most that they may take in all.
    max_rounds: PositiveInt | None = None
    max_latency: NonNegativeFloat | None = None
    # One class, and the recall that it must have on new rows with `recall_confidence`.
    min_recall: Annotated[dict[str, Chance], BeforeValidator(_floors)] = {}
    recall_confidence: Chance = _USUAL_CONFIDENCE
    # The class that PR-AUC and the report speak of.
    positive: Text | None = None
    # What it costs to hand a case to a person, in the unit of mistakes.
    refer_cost: PositiveFloat | None = None

    # In regression: the share of new rows whose label their interval should hold.
    coverage: Chance = USUAL_COVERAGE

    @model_validator(mode="after")
    def _task_agrees(self) -> Self:
        flags = [f"--{name.replace('_', '-')}" for name in _FOR_CLASSES if getattr(self, name)]
        if self.loss_columns:
            # A sweep's settings have the last two.
            others = [n for n in ("label", "task", "labels", "id") if getattr(self, n, None)]
            if flags := [*(f"--{name}" for name in others), *flags]:
                raise ValueError(f"--loss-columns can't be combined with {' or '.join(flags)}")
        if self.task == "regression" and flags:
            raise ValueError(f"--task regression can't be combined with {' or '.join(flags)}")
        if self.coverage != USUAL_COVERAGE and self.task != "regression":
            raise ValueError("--coverage goes with --task regression")
        return self

    @model_validator(mode="after")
    def _losses_agree(self) -> Self:
        if isinstance(self.class_weights, str) and self.class_weights != "balanced":
            raise ValueError("class_weights must be 'balanced', or a weight for each label")
        if self.class_weights is not None and self.mistakes is not None:
            raise ValueError("give either class_weights or mistakes, not both")
        priced = self.mistakes or self.weight_column or isinstance(self.class_weights, dict)
        if self.same_unit and not (priced or self.loss_columns):
            raise ValueError("same_unit needs the cost of mistakes: mistakes or weight_column")
        if len(self.min_recall) > 1:
            raise ValueError("min_recall can name only one class")
        if self.recall_confidence != _USUAL_CONFIDENCE and not self.min_recall:
            raise ValueError("--recall-confidence goes with --min-recall")
        return self


class SourceSettings(ProblemSettings):
    """A problem whose `data` may be a log's folder, and whose labels may come apart."""

    # A file of late labels, and its column that matches them to their cases.
    labels: Text | None = None
    id: Text | None = None
    # With a log: earlier rows to train on too.
    first_table: Text | None = None
    # Whether to learn from the values that a feature gave before it changed.
    keep_old_values: bool = False
