"""`cwcf evaluate`: how a policy does on new labelled rows."""

import json
from typing import Annotated, Any

import typer
from rich.console import Console

from cwcf_ray.cli import policy_options as options
from cwcf_ray.cli.options import with_options
from cwcf_ray.cli.table_options import FILE_OPTIONS


@with_options("layout", FILE_OPTIONS)
@with_options("choice", options.POLICY_OPTIONS)
def command(
    source: options.PolicySource,
    choice: dict[str, Any],
    file: Annotated[str, typer.Argument(metavar="FILE", help="Rows with their true labels.")],
    layout: dict[str, Any],
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="If not named as it was in training.")
    ] = None,
    weight_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="How much a mistake on each row counts.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=TEXT", help="Score only these rows. If repeated, all hold."),
    ] = None,
    subgroup: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Break the scores down by these, features or not."),
    ] = None,
    blank_is_result: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FEATURES", help="Features whose blank is what a purchase returned, or all."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    address: options.Address = None,
) -> None:
    """Score a policy on labelled rows, and warn if cost or values have drifted.

    Where the rows hold only what was ordered, and the policy orders more, it gives an estimate,
    or names the features that they lack.

    \b
    Examples:
      cwcf evaluate policy.safetensors last-month.csv
      cwcf evaluate runs/clinic last-month.csv --mean-budget 25 --withhold scan
      cwcf evaluate runs/clinic patients.csv --where split=test --json
    """
    from cwcf_ray.data.cells.spellings import split_names
    from cwcf_ray.data.prepare.new_rows import column_names
    from cwcf_ray.report.evaluation import EvaluationReport
    from cwcf_ray.serving.cases.limits import Limits
    from cwcf_ray.serving.evaluation.rows import LabelledFile
    from cwcf_ray.serving.evaluation.scoring import evaluate
    from cwcf_ray.settings.problem import FileSettings

    settings = FileSettings.parse(layout)
    policy, withheld, hard_budget = options.load_policy(source, choice)
    limits = Limits.of(policy, withheld, hard_budget)
    schema = policy.agent.spec.schema
    label = label or schema.label
    names = column_names(file, settings, schema) if where or subgroup else []
    selection = options.split_pairs(list(filter(None, where or ())), "--where", names)
    columns = list(dict.fromkeys(split_names(subgroup or (), names)))
    results = blank_is_result or ()
    with options.spread_over(address) as spread:
        rows = LabelledFile(
            file, settings, label, weight_column, selection, columns, results, spread
        )
        report = EvaluationReport(policy, evaluate(policy, rows, limits))
    if as_json:
        print(json.dumps(report.as_json(), indent=1))
    else:
        report.show(Console())
    for warning in report.warnings:
        options.note(f"warning: {warning}")
