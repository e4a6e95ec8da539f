"""The options and messages shared by the commands that use a policy."""

import sys
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated

import typer

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import for_terminal

if TYPE_CHECKING:
    from cwcf_ray.serving.policy import Policy

PolicySource = Annotated[
    str,
    typer.Argument(metavar="POLICY", help="A policy file or a sweep's folder; a path or a URI."),
]
Lambda = Annotated[
    float | None, typer.Option("--lambda", metavar="X", help="In a folder, the best for this λ.")
]
MeanBudget = Annotated[
    float | None, typer.Option(metavar="COST", help="In a folder, the best within this mean cost.")
]
HardBudget = Annotated[
    float | None, typer.Option(metavar="COST", help="The most that any one case may cost.")
]
Withhold = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FEATURES", help="Features that can't be had. Repeat it, or separate by commas."
    ),
]


def load_policy(source: str, lam: float | None, mean_budget: float | None) -> "Policy":
    from cwcf_ray.serving.policy import Policy

    policy = Policy.load(source, lam=lam, mean_budget=mean_budget)
    note(f"Policy: {policy}")
    return policy


def split_names(options: list[str] | None, known: Collection[str]) -> list[str]:
    """Split at commas, unless the whole of an option is a name."""
    return [
        name
        for option in options or ()
        for name in ([option] if option in known else map(str.strip, option.split(",")))
    ]


def split_pair(option: str, flag: str) -> tuple[str, str]:
    name, equals, value = option.rpartition("=")
    if not equals or not name:
        raise CwcfError(f"{flag} needs NAME=VALUE, not {option!r}.")
    return name.strip(), value.strip()


def say(line: str = "") -> None:
    print(for_terminal(line))


def note(line: str) -> None:
    print(for_terminal(line), file=sys.stderr)
