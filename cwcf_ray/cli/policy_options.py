"""The options and messages shared by the commands that use a policy."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cwcf_ray.cli.options import Option, under
from cwcf_ray.core.text import for_terminal

if TYPE_CHECKING:
    from cwcf_ray.serving.files.batches import Spread
    from cwcf_ray.serving.policy import Policy
    from cwcf_ray.settings.evaluate import TermSettings

PolicySource = Annotated[
    str,
    typer.Argument(metavar="POLICY", help="A policy file or a sweep's folder; a path or a URI."),
]
_CHOICE = {
    "lam": Option("--lambda", "X", "In a folder, the best for this λ.", float),
    "mean_budget": Option("--mean-budget", "COST", "In a folder, the best within it.", float),
    "hard_budget": Option("--hard-budget", "COST", "The most that any one case may cost.", float),
    "withhold": Option(
        "--withhold", "A,B", "Features that can't be had. May be repeated.", list[str]
    ),
    "recipe": Option("--recipe", "FILE.py:NAME", "Your code, for a policy with your own network."),
}
POLICY_OPTIONS = under("The policy", _CHOICE)
_TERMS = {
    "stakes_column": Option(
        "--stakes-column", "COLUMN", "How much each row's mistake counts. Dearer stakes buy more."
    ),
    "price_columns": Option(
        "--price-columns", "PATTERN", "Each row's own prices, as in 'price:*' for price:FEATURE."
    ),
    "budget_column": Option("--budget-column", "COLUMN", "Each row's own hard budget."),
}
TERM_OPTIONS = under("Each row's own terms", _TERMS)
Address = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT|auto|local",
        help="Share a folder of Parquet files over this Ray cluster.",
    ),
]
Log = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="Keep a record of each finished case here.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace --out even if it is no earlier output.")
]


def spread_over(address: str | None) -> AbstractContextManager["Spread | None"]:
    """With no address, the work stays in this process, and Ray is not imported."""
    if address is None:
        return nullcontext()
    from cwcf_ray.cluster.ray_data import on_ray_data

    return on_ray_data(address)


def load_policy(source: str, given: dict[str, Any]) -> tuple["Policy", list[str], float | None]:
    """The policy, the features that are withheld from it, and any hard budget."""
    from cwcf_ray.data.cells.spellings import split_names
    from cwcf_ray.serving.policy import Policy

    choice = {name: given.get(name) for name in ("lam", "mean_budget", "recipe")}
    policy = Policy.load(source, **choice)
    note(f"Policy: {policy}")
    withheld = split_names(given.get("withhold", ()), list(policy.prices))
    budget = given.get("hard_budget")
    if policy.agent.spec.rule.floor and (withheld or policy.budget(budget) != policy.budget()):
        note("warning: With --withhold or a lower --hard-budget, the floor on recall may not hold.")
    return policy, withheld, budget


def warn_of_floor(policy: "Policy", terms: "TermSettings") -> None:
    if policy.agent.spec.rule.floor and terms.names_terms:
        note("warning: On the rows' own terms, the floor on recall may not hold.")


def say(line: str = "") -> None:
    print(for_terminal(line))


def note(line: str) -> None:
    print(for_terminal(line), file=sys.stderr)
