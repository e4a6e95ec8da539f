"""The `cwcf` command. Each command's module imports heavy libraries only when it runs."""

import importlib
import sys
from collections.abc import Sequence

import typer

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import for_terminal

_COMMANDS = (
    "sweep",
    "inspect",
    "predict",
    "evaluate",
    "ask",
    "report",
    "gate",
    "teacher",
    "head",
    "check",
)

app = typer.Typer(
    help="Learn which features are worth paying for, case by case.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for _name in _COMMANDS:
    app.command(_name)(importlib.import_module(f"cwcf_ray.cli.{_name}").command)


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="cwcf")
    except CwcfError as error:
        print(f"error: {for_terminal(error)}", file=sys.stderr)
        sys.exit(1)
