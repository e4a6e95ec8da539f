"""`cwcf evaluate`: how a policy does on new labelled rows, or on a log."""

import json
from typing import Annotated, Any

import typer
from rich.console import Console

from cwcf_ray.cli import policy_options as options
from cwcf_ray.cli.options import Option, under, with_options
from cwcf_ray.cli.table_options import FILE_OPTIONS

_ROWS = {
    "labels": Option("--labels", "FILE", "Labels that came later, with each case's id."),
    "id": Option("--id", "COLUMN", "The column that holds the ids (id)."),
    "label": Option("--label", "COLUMN", "If not named as it was in training."),
    "loss_columns": Option("--loss-columns", "PATTERN", "Likewise, for each answer's loss."),
    "against": Option("--against", "POLICY", "Compare with this policy, or with a log's own."),
    "where": Option(
        "--where", "COLUMN=TEXT", "Score only these rows. If repeated, all hold.", list[str]
    ),
    "subgroup": Option(
        "--subgroup", "COLUMNS", "Break the scores down by these, features or not.", list[str]
    ),
    "blank_is_result": Option(
        "--blank-is-result",
        "FEATURES",
        "Features whose blank is what a purchase returned, or all.",
        list[str],
    ),
}
_COUNTING = {
    "weight_column": Option(
        "--weight-column", "COLUMN", "How much each row's mistake counts, if not training's."
    ),
    "unweighted": Option(
        "--unweighted", None, "Count every row once, though training didn't.", bool
    ),
    "keep_zero_weights": Option("--keep-zero-weights", None, "Score rows of weight 0 too.", bool),
    "group_column": Option(
        "--group-column", "COLUMN", "Which rows belong together, if not training's."
    ),
    "independent_rows": Option(
        "--independent-rows", None, "Take each row for a case of its own.", bool
    ),
}


@with_options(
    "given",
    {**_ROWS, **under("Weights and groups", _COUNTING), **options.TERM_OPTIONS, **FILE_OPTIONS},
)
@with_options("choice", options.POLICY_OPTIONS)
def command(
    source: options.PolicySource,
    choice: dict[str, Any],
    file: Annotated[
        str, typer.Argument(metavar="ROWS", help="Rows with their true labels, or a log's folder.")
    ],
    given: dict[str, Any],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    address: options.Address = None,
) -> None:
    """Score a policy on labelled rows or a log, compare it with another, and warn of drift.

    Where the rows hold only what was ordered, and the policy orders more, it gives an estimate,
    or names the features that they lack. On a log without labels, it shows drift over time.

    \b
    Examples:
      cwcf evaluate policy.safetensors last-month.csv
      cwcf evaluate runs/clinic last-month.csv --mean-budget 25 --withhold scan
      cwcf evaluate runs/clinic patients.csv --where split=test --json
      cwcf evaluate runs/new log --labels outcomes.csv --id payment --against runs/old
    """
    from cwcf_ray.api.evaluation import as_policy, report_on
    from cwcf_ray.settings.evaluate import EvaluateSettings

    labels, against = given.pop("labels", None), given.pop("against", None)
    policy, withheld, hard_budget = options.load_policy(source, choice)
    settings = EvaluateSettings.parse(given | {"unavailable": withheld, "hard_budget": hard_budget})
    options.warn_of_floor(policy, settings)
    if against is not None:
        against = as_policy(against, choice.get("recipe"))
        options.note(f"Against: {against}")
    with options.spread_over(address) as spread:
        report = report_on(policy, source, file, labels, against, settings, spread)
    if as_json:
        print(json.dumps(report.as_json(), indent=1))
    else:
        report.show(Console())
    for warning in report.warnings:
        options.note(f"warning: {warning}")
