"""`cwcf evaluate`: how a policy does on new labelled rows."""

import json
import math
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from cwcf_ray.cli import policy_options as options
from cwcf_ray.cli.options import with_options
from cwcf_ray.cli.table_options import FILE_OPTIONS
from cwcf_ray.core.text import counted
from cwcf_ray.report.table import TextTable, print_table

if TYPE_CHECKING:
    from cwcf_ray.report.subgroups import Breakdown
    from cwcf_ray.serving.evaluation import Evaluation
    from cwcf_ray.serving.policy import Policy

_MOST_FEATURES_SHOWN = 10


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
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    address: options.Address = None,
) -> None:
    """Score a policy on labelled rows, and warn if cost or values have drifted.

    \b
    Examples:
      cwcf evaluate policy.safetensors last-month.csv
      cwcf evaluate runs/clinic last-month.csv --mean-budget 25 --withhold scan
      cwcf evaluate runs/clinic patients.csv --where split=test --json
    """
    from cwcf_ray.data.cells.spellings import split_names
    from cwcf_ray.data.prepare.new_rows import column_names
    from cwcf_ray.report.wording import poor_coverage
    from cwcf_ray.serving.evaluation import LabelledFile, evaluate
    from cwcf_ray.serving.tables import Limits
    from cwcf_ray.settings.problem import FileSettings

    settings = FileSettings.parse(layout)
    policy, withheld, hard_budget = options.load_policy(source, choice)
    limits = Limits.of(policy, withheld, hard_budget)
    schema = policy.agent.spec.schema
    label = label or schema.label
    names = column_names(file, settings, schema) if where or subgroup else []
    selection = options.split_pairs(list(filter(None, where or ())), "--where", names)
    columns = list(dict.fromkeys(split_names(subgroup or (), names)))
    rows = LabelledFile(file, settings, label, weight_column, selection, columns)
    with options.spread_over(address) as spread:
        result = evaluate(policy, rows, limits, spread)
    if coverage := policy.agent.spec.task.coverage:
        result.warnings.extend(poor_coverage(result.scores.number, coverage, "rows"))
    if as_json:
        print(json.dumps(_as_json(policy, result), indent=1))
    else:
        _show(policy, result)
    for warning in result.warnings:
        options.note(f"warning: {warning}")


def _as_json(policy: "Policy", result: "Evaluation") -> dict[str, Any]:
    scores, validation = result.scores, policy.facts.validation
    estimates = {"accuracy": scores.accuracy, "error": scores.error, "cost": scores.cost}
    return {
        "policy": policy.source,
        "rows": result.rows,
        **{name: estimate.value for name, estimate in estimates.items()},
        "intervals": {name: [estimate.low, estimate.high] for name, estimate in estimates.items()},
        "on_ordering": result.on_ordering
        and {name: getattr(result.on_ordering, name).value for name in estimates},
        "validation": validation.model_dump() if validation else None,
        "classes": policy.classes,
        "recall": scores.recall,
        "precision": scores.precision,
        "confusion": scores.confusion,
        "pr_auc": scores.pr_auc,
        "waiting": scores.waiting and scores.waiting.model_dump(),
        "referrals": scores.referrals and scores.referrals.model_dump(),
        "number": scores.number and scores.number.model_dump(),
        "bought": result.bought,
        "subgroups": _breakdown(policy, result).rows(),
        "warnings": result.warnings,
    }


def _breakdown(policy: "Policy", result: "Evaluation") -> "Breakdown":
    from cwcf_ray.report.error_scale import ErrorScale
    from cwcf_ray.report.subgroups import Breakdown

    scores = result.scores
    is_plain = math.isclose(scores.error.value + scores.accuracy.value, 1)
    scale = ErrorScale.of_scores(scores, is_plain=is_plain)
    return Breakdown(result.subgroups, policy.classes, scale, policy.agent.spec.positive)


def _floor(policy: "Policy", result: "Evaluation") -> list[str]:
    from cwcf_ray.report.wording import floor_kept

    floor = policy.agent.spec.rule.floor
    return [floor_kept(floor, policy.classes, result.scores)] if floor else []


def _show(policy: "Policy", result: "Evaluation") -> None:
    from cwcf_ray.report.wording import misses, referral_and_waiting

    scores, validation, rows = result.scores, policy.facts.validation, []
    styles = {"accuracy": ".4f", "error": ".4f", "cost": ".5g"}
    if scores.number:
        del styles["accuracy"]
    for name, style in styles.items() if result.on_ordering else ():
        found = getattr(result.on_ordering, name)
        if found != getattr(scores, name):
            interval = f"{found.low:{style}} to {found.high:{style}}"
            rows.append([f"{name}, gaps found on ordering", f"{found.value:{style}}", interval, ""])
    for name, style in styles.items():
        estimate = getattr(scores, name)
        interval = f"{estimate.low:{style}} to {estimate.high:{style}}"
        before = f"{getattr(validation, name):{style}}" if validation else ""
        rows.append([name, f"{estimate.value:{style}}", interval, before])
    if scores.pr_auc is not None:
        rows.append(["PR-AUC", f"{scores.pr_auc:.4f}", "", ""])
    headers = ["score", "value", "95% interval", "validation"]
    print_table(Console(), TextTable(counted(result.rows, "row"), headers, rows, words=["score"]))

    if scores.number and (coverage := policy.agent.spec.task.coverage):
        options.say(misses(scores.number, coverage))
    else:
        _show_classes(policy, result)
    most = sorted(result.bought.items(), key=lambda entry: -entry[1])[:_MOST_FEATURES_SHOWN]
    options.say()
    for line in (*referral_and_waiting(scores), *_floor(policy, result)):
        options.say(line)
    options.say(f"Bought most: {', '.join(f'{n} {share:.0%}' for n, share in most) or 'nothing'}")
    _breakdown(policy, result).show(Console())


def _show_classes(policy: "Policy", result: "Evaluation") -> None:
    scores = result.scores
    by_class = zip(policy.classes, scores.confusion, scores.recall, scores.precision, strict=True)
    rows = [
        [str(label), f"{sum(counts):,}", *("-" if s is None else f"{s:.3f}" for s in shares)]
        for label, counts, *shares in by_class
    ]
    headers = ["class", "rows", "recall", "precision"]
    print_table(Console(), TextTable("", headers, rows, words=["class"]))
