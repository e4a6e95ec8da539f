"""`cwcf evaluate`: how a policy does on new labelled rows."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cwcf_ray.cli import policy_options as options
from cwcf_ray.cli.table_options import FILE_OPTIONS, with_options

if TYPE_CHECKING:
    from cwcf_ray.serving.evaluation import Evaluation
    from cwcf_ray.serving.policy import Policy

_MOST_FEATURES_SHOWN = 10


@with_options("layout", FILE_OPTIONS)
def command(
    source: options.PolicySource,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Rows with their true labels.")],
    layout: dict[str, Any],
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="If not named as it was in training.")
    ] = None,
    weight_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="How much a mistake on each row counts.")
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="COLUMN=TEXT", help="Score only these rows.")
    ] = None,
    lam: options.Lambda = None,
    mean_budget: options.MeanBudget = None,
    hard_budget: options.HardBudget = None,
    withhold: options.Withhold = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score a policy on labelled rows, and warn if cost or values have drifted.

    \b
    Examples:
      cwcf evaluate policy.safetensors last-month.csv
      cwcf evaluate runs/clinic last-month.csv --mean-budget 25 --withhold scan
      cwcf evaluate runs/clinic patients.csv --where split=test --json
    """
    from cwcf_ray.serving.evaluation import LabelledFile, evaluate
    from cwcf_ray.serving.tables import Limits
    from cwcf_ray.settings.problem import FileSettings

    settings = FileSettings.parse(layout)
    selection = options.split_pair(where, "--where") if where else None
    policy = options.load_policy(source, lam, mean_budget)
    limits = Limits.of(policy, options.split_names(withhold, policy.prices), hard_budget)
    label = label or policy.agent.spec.schema.label
    result = evaluate(policy, LabelledFile(file, settings, label, weight_column, selection), limits)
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
        "validation": validation.model_dump() if validation else None,
        "classes": policy.classes,
        "recall": scores.recall,
        "precision": scores.precision,
        "confusion": scores.confusion,
        "pr_auc": scores.pr_auc,
        "bought": result.bought,
        "warnings": result.warnings,
    }


def _show(policy: "Policy", result: "Evaluation") -> None:
    scores, validation = result.scores, policy.facts.validation
    options.say(f"{f'{result.rows:,} rows':<14}{'value':>10}{'95% interval':>24}{'validation':>12}")
    for name, style in (("accuracy", ".4f"), ("error", ".4f"), ("cost", ".5g")):
        estimate = getattr(scores, name)
        interval = f"{estimate.low:{style}} to {estimate.high:{style}}"
        before = f"{getattr(validation, name):{style}}" if validation else ""
        options.say(f"{name:<14}{estimate.value:>10{style}}{interval:>24}{before:>12}")
    if scores.pr_auc is not None:
        options.say(f"{'PR-AUC':<14}{scores.pr_auc:>10.4f}")
    options.say()
    options.say(f"{'rows':>10}{'recall':>10}{'precision':>11}  class")
    for label, counts, *shares in zip(
        policy.classes, scores.confusion, scores.recall, scores.precision, strict=True
    ):
        recall, precision = ("-" if share is None else f"{share:.3f}" for share in shares)
        options.say(f"{sum(counts):>10,}{recall:>10}{precision:>11}  {label}")
    most = sorted(result.bought.items(), key=lambda entry: -entry[1])[:_MOST_FEATURES_SHOWN]
    options.say()
    options.say(f"Bought most: {', '.join(f'{n} {share:.0%}' for n, share in most) or 'nothing'}")
