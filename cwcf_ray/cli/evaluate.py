"""`cwcf evaluate`: how a policy does on new labelled rows."""

import json
from typing import Annotated, Any

import typer
from rich.console import Console

from cwcf_ray.cli import policy_options as options
from cwcf_ray.cli.options import with_options
from cwcf_ray.cli.table_options import FILE_OPTIONS
from cwcf_ray.core.errors import CwcfError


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
        str | None,
        typer.Option(
            metavar="COLUMN", help="How much each row's mistake counts, if not training's."
        ),
    ] = None,
    unweighted: Annotated[
        bool, typer.Option("--unweighted", help="Count every row once, though training didn't.")
    ] = False,
    keep_zero_weights: Annotated[
        bool, typer.Option("--keep-zero-weights", help="Score rows of weight 0 too.")
    ] = False,
    group_column: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Which rows belong together, if not training's."),
    ] = None,
    independent_rows: Annotated[
        bool, typer.Option("--independent-rows", help="Take each row for a case of its own.")
    ] = False,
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
    from cwcf_ray.data.log.reading import is_log, read_log
    from cwcf_ray.data.prepare.new_rows import column_names
    from cwcf_ray.report.evaluation import EvaluationReport
    from cwcf_ray.report.watching import WatchReport
    from cwcf_ray.serving.cases.limits import Limits
    from cwcf_ray.serving.evaluation.roles import in_file, lost_roles, trained_roles
    from cwcf_ray.serving.evaluation.rows import LabelledFile
    from cwcf_ray.serving.evaluation.scoring import evaluate
    from cwcf_ray.settings.problem import FileSettings

    settings = FileSettings.parse(layout)
    policy, withheld, hard_budget = options.load_policy(source, choice)
    limits = Limits.of(policy, withheld, hard_budget)
    if is_log(file):
        if where or subgroup:
            raise CwcfError("On a log, --where and --subgroup need --labels.")
        return _print(WatchReport(policy, read_log(file)), as_json)
    schema = policy.agent.spec.schema
    label = label or schema.label
    if weight_column and unweighted:
        raise CwcfError("Give either --weight-column or --unweighted, not both.")
    if group_column and independent_rows:
        raise CwcfError("Give either --group-column or --independent-rows, not both.")
    names, trained = column_names(file, settings, schema), trained_roles(policy.facts, source)
    stated: dict[str, Any] = {"keep_zero_weights": True} if keep_zero_weights else {}
    if weight_column or unweighted:
        stated |= {"weight": weight_column, "is_weighted": not unweighted}
    if group_column or independent_rows:
        stated |= {"group": group_column, "subjects": (), "independent_rows": independent_rows}
    roles = in_file(trained, names).model_copy(update=stated)
    selection = options.split_pairs(list(filter(None, where or ())), "--where", names)
    columns = list(dict.fromkeys(split_names(subgroup or (), names)))
    results = blank_is_result or ()
    with options.spread_over(address) as spread:
        rows = LabelledFile(file, settings, label, roles, selection, columns, results, spread)
        report = EvaluationReport(policy, evaluate(policy, rows, limits))
    report.warnings += lost_roles(trained, roles)
    return _print(report, as_json)


def _print(report: Any, as_json: bool) -> None:
    if as_json:
        print(json.dumps(report.as_json(), indent=1))
    else:
        report.show(Console())
    for warning in report.warnings:
        options.note(f"warning: {warning}")
