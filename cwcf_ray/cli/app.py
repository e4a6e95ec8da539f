"""The commands of `cwcf`. Each one's module imports heavy libraries only when it runs."""

import importlib

import typer

_COMMANDS = (
    "sweep",
    "inspect",
    "predict",
    "evaluate",
    "ask",
    "serve",
    "report",
    "export",
    "reprice",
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
