"""The options that describe a table and its prices, shared by the commands that read one."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

Command = Callable[..., None]


def option(flag: str, metavar: str, help: str, kind: Any = str) -> Any:
    # By default a value stays text, so that the settings judge a flag and a file's entry alike.
    return Annotated[kind | None, typer.Option(flag, metavar=metavar or None, help=help)]


def _column(flag: str, help: str) -> Any:
    return option(flag, "COLUMN", help)


def _columns(flag: str, help: str) -> Any:
    return option(flag, "COLUMNS", f"{help} Repeat it, or separate names by commas.", list[str])


# The keys are the fields of `FileSettings`.
FILE_OPTIONS = {
    "sheet": option("--sheet", "NAME", "A workbook's sheet, by name or number."),
    "delimiter": option("--delimiter", "CHAR", "What separates cells, or 'tab'."),
    "decimal": option("--decimal", ".|,", "The decimal mark."),
    "encoding": option("--encoding", "NAME", "The text encoding, such as cp1252."),
    "header": option("--header/--no-header", "", "Whether a row names the columns.", bool),
    "skip_rows": option("--skip-rows", "N", "Lines above the table.", int),
    "units_row": option("--units-row/--no-units-row", "", "Whether units follow the header.", bool),
}

# The keys are the fields of `ProblemSettings`.
PROBLEM_OPTIONS = {
    "data": option(
        "--data", "FILE|NAME", "A table, a folder of Parquet files or a named set (digits)."
    ),
    "label": _column("--label", "What to predict, by name or position (1 is first, -1 last)."),
    "task": option("--task", "classification|regression", "Predict a class, or a number."),
    "coverage": option("--coverage", "X", "What a number's interval should cover (0.9).", float),
    "costs": option("--costs", "FILE", "Prices: feature, cost, and optionally a group."),
    "split_column": _column("--split-column", "Holds train, validation or test."),
    "validation_data": option("--validation-data", "FILE", "The validation rows."),
    "test_data": option("--test-data", "FILE", "The test rows."),
    "group_column": _column("--group-column", "Keeps one patient's or customer's rows together."),
    "time_column": _column("--time-column", "Splits in time order, the latest rows for test."),
    "subgroup": _columns("--subgroup", "Break the results down by these, features or not."),
    "validation_share": option("--validation-share", "X", "Share of rows (0.2).", float),
    "test_share": option("--test-share", "X", "Share of rows (0.2).", float),
    "split_seed": option("--split-seed", "N", "Seeds the random split (0).", int),
    "class_weights": option("--class-weights", "balanced", "Count every class equally."),
    "weight_column": _column("--weight-column", "How much a mistake on each row counts."),
    "mistakes": option("--mistakes", "FILE", "Costs of mistakes, a row per true label."),
    "same_unit": option("--same-unit", "", "Mistakes are in the prices' unit.", bool),
    "hard_budget": option("--hard-budget", "COST", "The most that any row may cost.", float),
    "max_rounds": option("--max-rounds", "N", "The most rounds of purchases for a row.", int),
    "max_latency": option("--max-latency", "T", "The most that a row may wait in all.", float),
    "min_recall": option("--min-recall", "CLASS=X", "A floor on a class's recall.", list[str]),
    "recall_confidence": option("--recall-confidence", "X", "That it holds (0.9).", float),
    "positive": option("--positive", "CLASS", "The class that PR-AUC is for."),
    "refer_cost": option("--refer-cost", "X", "Of handing a case on; a mistake is 1.", float),
    "ignore": _columns("--ignore", "Columns that are not features."),
    "numeric": _columns("--numeric", "Columns to read as numbers."),
    "categorical": _columns("--categorical", "Columns to read as categories."),
    "missing": option("--missing", "[COLUMN=]CODE", "A code that means missing.", list[str]),
    "not_missing": option("--not-missing", "TEXT", "A real value, such as NA.", list[str]),
    "unavailable": _columns("--unavailable", "Features that can't be bought if missing, or all."),
    "stray_text": option(
        "--stray-text", "refuse|missing|bound", "What to do with '<0.01' among numbers."
    ),
    "merge_labels": option("--merge-labels", "", "Read 'Yes' and 'yes.' as one class.", bool),
    "date_format": option("--date-format", "FORMAT", "Such as %d/%m/%Y."),
    "source": option("--source", "FILE", "A named set's original file, already here."),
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
