"""`cwcf inspect`: how a table is read."""

import json
from typing import Annotated, Any

import typer
from rich.console import Console

from cwcf_ray.cli.options import with_options
from cwcf_ray.cli.policy_options import say
from cwcf_ray.cli.table_options import LOG_OPTIONS, PROBLEM_OPTIONS
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.tables import TextTable, print_table
from cwcf_ray.core.text import joined

_SPLITS = {
    "random": "at random, by {}",
    "group": "at random, with groups kept whole",
    "time": "in time order",
    "given": "as given",
}
_MOST_SHOWN = 100


@with_options("table", PROBLEM_OPTIONS | LOG_OPTIONS)
def command(
    table: dict[str, Any],
    file: Annotated[str | None, typer.Argument(help="A table, a log or a named set.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON for a script.")] = False,
) -> None:
    """Show how a table and its prices are read. Trains nothing.

    \b
    Examples:
      cwcf inspect digits
      cwcf inspect patients.csv --label diagnosis --costs prices.csv
      cwcf inspect export.xlsx --sheet 2024 --label -1 --missing=-999 --json
    """
    from cwcf_ray.problem.description import describe
    from cwcf_ray.settings.problem import SourceSettings
    from cwcf_ray.sweeps.logs.source import find_source

    if (file is None) == ("data" not in table):
        raise CwcfError("Give one table to inspect, as in: cwcf inspect FILE --label COLUMN")
    source = find_source(SourceSettings.parse({"data": file, **table}))
    facts, settings = describe(source.load(first_look=True)), source.settings
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        _show(facts, settings.mistakes is not None or settings.class_weights is not None)


def _show(facts: dict[str, Any], with_loss: bool) -> None:
    splits = ", ".join(f"{count:,} {name}" for name, count in facts["splits"].items())
    how = _SPLITS[facts["split_by"]].format("best answer" if facts["answers"] else "label")
    say(f"{facts['rows']:,} rows, split {how}: {splits}")
    classes = facts["classes"]
    if number := facts["number"]:
        _table([facts["label"], "in training"], [[k, f"{v:,.6g}"] for k, v in number.items()])
    elif answers := facts["answers"]:
        rows = [[name, f"{a['mean_loss']:,.6g}", f"{a['best']:.1%}"] for name, a in answers.items()]
        _table([facts["label"], "mean loss in training", "best for"], rows)
    else:
        rows = [[name, f"{n:,}", f"{n / facts['rows']:.1%}"] for name, n in classes.items()]
        _table([facts["label"], "rows", "share"], rows)
    features = facts["features"]
    _table(["column", "kind", "missing", "cost", "training values"], list(map(_feature, features)))
    if with_loss and len(classes) <= 12:
        unit = facts["loss_unit"] or 1
        pairs = zip(classes, facts["loss"], strict=True)
        _table(
            ["true \\ predicted", *classes],
            [[name, *(f"{loss * unit:.4g}" for loss in losses)] for name, losses in pairs],
        )
    others = [[name, why] for name, why in facts["left_out"].items() if name != facts["label"]]
    if others:
        _table(["not a feature", "why"], others)
    if facts["assumption"]:
        print()
        say(facts["assumption"])
        say("If a blank is what a purchase returns, name its feature in --blank-is-result.")
    for position, warning in enumerate(facts["warnings"]):
        if not position:
            print()
        say(f"warning: {warning}")


def _feature(feature: dict[str, Any]) -> list[str]:
    cost = f"{feature['cost']:g}"
    if feature["group"] and feature["discounted_cost"] is not None:
        cost += f" ({feature['discounted_cost']:g} later in {feature['group']})"
    if feature["bundle"]:
        cost += f" for all of {feature['bundle']}"
    if feature["cost_column"]:
        cost += f", charged as in {feature['cost_column']}"
    if feature["requires"]:
        cost += f", after {joined(feature['requires'], 4)}"
    values = joined([name[:24] for name in feature["categories"]], 4)
    if feature["low"] is not None:
        values = f"{feature['low']:g} to {feature['high']:g} {feature['unit'] or ''}"
    return [feature["name"], feature["kind"], _missing(feature), cost, values]


def _missing(feature: dict[str, Any]) -> str:
    count, reading = feature["missing"], feature["blank_means"]
    if reading == "not ordered":
        # The other blanks are parts of a bundle that was ordered.
        unordered, others = feature["not_ordered"], count - feature["not_ordered"]
        parts = [f"{unordered:,} {reading}"] * bool(unordered)
        return ", ".join(parts + [f"{others:,} as a result"] * bool(others)) or "0"
    if reading == "unavailable":
        return f"{count:,} {reading}"
    return f"{count:,} as a {reading}" if count else "0"


def _table(headers: list[str], rows: list[list[str]]) -> None:
    more = len(rows) - _MOST_SHOWN
    note = f"and {more:,} more, which --json lists" if more > 0 else ""
    print_table(Console(), TextTable("", headers, rows[:_MOST_SHOWN], note, words=headers))
