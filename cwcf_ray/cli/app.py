"""The commands of `cwcf`. Each one's module imports heavy libraries only when it runs."""

import importlib
import inspect

import typer

from cwcf_ray.cli.options import CommandWithHeadings

_COMMANDS = "sweep inspect predict evaluate ask serve report export reprice gate teacher head check"

app = typer.Typer(
    help="Learn which features are worth paying for, case by case.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name in _COMMANDS.split():
    _command = importlib.import_module(f"cwcf_ray.cli.{_name}").command
    # Typer wraps a summary that it is given, and cuts one that it finds for itself.
    _summary = (inspect.getdoc(_command) or "").partition("\n\n")[0]
    app.command(_name, cls=CommandWithHeadings, short_help=_summary)(_command)
