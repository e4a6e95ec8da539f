"""The options that describe a table and its prices, shared by the commands that read one."""

from cwcf_ray.cli.options import Option, under


def _column(flag: str, help: str) -> Option:
    return Option(flag, "COLUMN", help)


def _columns(flag: str, help: str) -> Option:
    return Option(flag, "COLUMNS", f"{help} Repeat it, or separate names by commas.", list[str])


_LAYOUT = {
    "sheet": Option("--sheet", "NAME", "A workbook's sheet, by name or number."),
    "delimiter": Option("--delimiter", "CHAR", "What separates cells, or 'tab'."),
    "decimal": Option("--decimal", ".|,", "The decimal mark."),
    "encoding": Option("--encoding", "NAME", "The text encoding, such as cp1252."),
    "header": Option("--header/--no-header", None, "Whether a row names the columns.", bool),
    "skip_rows": Option("--skip-rows", "N", "Lines above the table.", int),
    "units_row": Option(
        "--units-row/--no-units-row", None, "Whether units follow the header.", bool
    ),
}
USUAL_TABLE_OPTIONS = {
    "data": Option(
        "--data", "FILE|NAME", "A table, a folder of Parquet files or a named set (digits)."
    ),
    "label": _column("--label", "What to predict, by name or position (1 is first, -1 last)."),
    "task": Option("--task", "classification|regression", "Predict a class, or a number."),
    "loss_columns": Option(
        "--loss-columns", "PATTERN", "In place of --label: each answer's loss, as in 'loss:*'."
    ),
    "costs": Option("--costs", "FILE", "Prices: feature, cost, and optionally a group."),
}
_COLUMNS = {
    "ignore": _columns("--ignore", "Columns that are not features."),
    "numeric": _columns("--numeric", "Columns to read as numbers."),
    "categorical": _columns("--categorical", "Columns to read as categories."),
    "missing": Option("--missing", "[COLUMN=]CODE", "A code that means missing.", list[str]),
    "not_missing": Option("--not-missing", "TEXT", "A real value, such as NA.", list[str]),
    "unavailable": _columns("--unavailable", "Features that can't be bought if missing, or all."),
    "blank_is_result": _columns(
        "--blank-is-result", "Features whose blank is what a purchase returns, or all."
    ),
    "stray_text": Option(
        "--stray-text", "refuse|missing|bound", "What to do with '<0.01' among numbers."
    ),
    "merge_labels": Option("--merge-labels", None, "Read 'Yes' and 'yes.' as one class.", bool),
    "date_format": Option("--date-format", "FORMAT", "Such as %d/%m/%Y."),
}
_SPLITS = {
    "split_column": _column("--split-column", "Holds train, validation or test."),
    "group_column": _column("--group-column", "Keeps one patient's or customer's rows together."),
    "time_column": _column("--time-column", "Splits in time order, the latest rows for test."),
    "independent_rows": Option(
        "--independent-rows", None, "Let copies, or a patient's rows, fall on both sides.", bool
    ),
    "validation_data": Option("--validation-data", "FILE", "The validation rows."),
    "test_data": Option("--test-data", "FILE", "The test rows."),
    "validation_share": Option("--validation-share", "X", "Share of rows (0.2).", float),
    "test_share": Option("--test-share", "X", "Share of rows (0.2).", float),
    "split_seed": Option("--split-seed", "N", "Seeds the random split (0).", int),
}
_LIMITS = {
    "hard_budget": Option("--hard-budget", "COST", "The most that any row may cost.", float),
    "max_rounds": Option("--max-rounds", "N", "The most rounds of purchases for a row.", int),
    "max_latency": Option("--max-latency", "T", "The most that a row may wait in all.", float),
}
_MISTAKES = {
    "class_weights": Option("--class-weights", "balanced", "Count every class equally."),
    "weight_column": _column("--weight-column", "How much a mistake on each row counts."),
    "keep_zero_weights": Option("--keep-zero-weights", None, "Keep rows of weight 0.", bool),
    "mistakes": Option("--mistakes", "FILE", "Costs of mistakes, a row per true label."),
    "same_unit": Option("--same-unit", None, "Mistakes are in the prices' unit.", bool),
    "min_recall": Option("--min-recall", "CLASS=X", "A floor on a class's recall.", list[str]),
    "recall_confidence": Option(
        "--recall-confidence", "X", "The chance that it holds (0.9).", float
    ),
    "refer_cost": Option("--refer-cost", "X", "Of handing a case on; a mistake is 1.", float),
}
_RESULTS = {
    "subgroup": _columns("--subgroup", "Break the results down by these, features or not."),
    "positive": Option("--positive", "CLASS", "The class that PR-AUC is for."),
    "coverage": Option("--coverage", "X", "What a number's interval should cover (0.9).", float),
}
_SOURCE = Option("--source", "FILE", "A named set's original file, already here.")

_LATE = {
    "labels": Option("--labels", "FILE", "Labels that came later, with each case's id."),
    "id": _column("--id", "Holds those ids (id)."),
    "first_table": Option("--first-table", "FILE", "Train on these rows too, beside a log."),
    "keep_old_values": Option(
        "--keep-old-values", None, "Learn from what a feature gave before it changed.", bool
    ),
}

LOG_OPTIONS = under("Late labels, and a service's log as --data", _LATE)
# The keys are the fields of `FileSettings`, and of `ProblemSettings`.
FILE_OPTIONS = under("Reading the file", _LAYOUT)
PROBLEM_OPTIONS = {
    **USUAL_TABLE_OPTIONS,
    **under("Limits for each row", _LIMITS),
    **under("Mistakes", _MISTAKES),
    **under("Splits", _SPLITS),
    **under("Columns", _COLUMNS),
    **under("Reading the file", {**_LAYOUT, "source": _SOURCE}),
    **under("Results", _RESULTS),
}
