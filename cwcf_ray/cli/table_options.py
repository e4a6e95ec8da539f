"""The options that describe a table and its prices, shared by the commands that read one."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

Command = Callable[..., None]


def _option(kind: Any, flag: str, metavar: str | None, help: str) -> Any:
    return Annotated[kind | None, typer.Option(flag, metavar=metavar, help=help)]


def _column(flag: str, help: str) -> Any:
    return _option(str, flag, "COLUMN", help)


def _columns(flag: str, help: str) -> Any:
    return _option(list[str], flag, "COLUMNS", f"{help} Repeat it, or separate names by commas.")


# The keys are the fields of `FileSettings`.
FILE_OPTIONS = {
    "sheet": _option(str, "--sheet", "NAME", "A workbook's sheet, by name or number."),
    "delimiter": _option(str, "--delimiter", "CHAR", "What separates cells, or 'tab'."),
    "decimal": _option(str, "--decimal", ".|,", "The decimal mark."),
    "encoding": _option(str, "--encoding", "NAME", "The text encoding, such as cp1252."),
    "header": _option(bool, "--header/--no-header", None, "Whether a row names the columns."),
    "skip_rows": _option(int, "--skip-rows", "N", "Lines above the table."),
}

# The keys are the fields of `ProblemSettings`.
PROBLEM_OPTIONS = {
    "data": _option(
        str, "--data", "FILE|NAME", "A table, a folder of Parquet files or a named set (digits)."
    ),
    "label": _column("--label", "What to predict, by name or position (1 is first, -1 last)."),
    "costs": _option(str, "--costs", "FILE", "Prices: feature, cost, and optionally a group."),
    "split_column": _column("--split-column", "Holds train, validation or test."),
    "validation_data": _option(str, "--validation-data", "FILE", "The validation rows."),
    "test_data": _option(str, "--test-data", "FILE", "The test rows."),
    "group_column": _column("--group-column", "Keeps one patient's or customer's rows together."),
    "time_column": _column("--time-column", "Splits in time order, the latest rows for test."),
    "validation_share": _option(float, "--validation-share", "X", "Share of rows (0.2)."),
    "test_share": _option(float, "--test-share", "X", "Share of rows (0.2)."),
    "split_seed": _option(int, "--split-seed", "N", "Seeds the random split (0)."),
    "class_weights": _option(str, "--class-weights", "balanced", "Count every class equally."),
    "weight_column": _column("--weight-column", "How much a mistake on each row counts."),
    "mistakes": _option(str, "--mistakes", "FILE", "Costs of mistakes, a row per true label."),
    "same_unit": _option(bool, "--same-unit", None, "Mistakes are in the prices' unit."),
    "hard_budget": _option(float, "--hard-budget", "COST", "The most that any row may cost."),
    "ignore": _columns("--ignore", "Columns that are not features."),
    "numeric": _columns("--numeric", "Columns to read as numbers."),
    "categorical": _columns("--categorical", "Columns to read as categories."),
    "missing": _option(list[str], "--missing", "[COLUMN=]CODE", "A code that means missing."),
    "not_missing": _option(list[str], "--not-missing", "TEXT", "A real value, such as NA."),
    "unavailable": _columns("--unavailable", "Features that can't be bought if missing, or all."),
    "stray_text": _option(
        str, "--stray-text", "refuse|missing|bound", "What to do with '<0.01' among numbers."
    ),
    "merge_labels": _option(bool, "--merge-labels", None, "Read 'Yes' and 'yes.' as one class."),
    "date_format": _option(str, "--date-format", "FORMAT", "Such as %d/%m/%Y."),
    "source": _option(str, "--source", "FILE", "A named set's original file, already here."),
    **FILE_OPTIONS,
}


def with_options(parameter: str, options: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Put `options` in the place of a command's `parameter`, which gets those given as a dict.

    An option that the command declares itself is left to it.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command, eval_str=True).parameters
        added = [name for name in options if name not in own or name == parameter]
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = []
        for name, declared in own.items():
            if name == parameter:
                parameters += [
                    inspect.Parameter(key, keyword, default=None, annotation=options[key])
                    for key in added
                ]
            else:
                parameters.append(declared.replace(kind=keyword))

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            values = {name: arguments.pop(name, None) for name in added}
            given = {name: value for name, value in values.items() if value not in (None, [])}
            command(**arguments, **{parameter: given})

        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {entry.name: entry.annotation for entry in parameters}
        return wrapper

    return decorate
