"""Options that several commands share, and the headings that `--help` puts them under."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

Command = Callable[..., None]
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


@dataclass(frozen=True)
class Option:
    flag: str
    metavar: str | None
    help: str
    # By default a value stays text, so that the settings judge a flag and a file's entry alike.
    kind: Any = str
    # The usual options have none, and come first.
    heading: str | None = None

    def parameter(self, name: str) -> inspect.Parameter:
        details = typer.Option(
            self.flag, metavar=self.metavar, help=self.help, rich_help_panel=self.heading
        )
        kind = Annotated[self.kind | None, details]  # type: ignore[name-defined]
        return inspect.Parameter(name, _KEYWORD, default=None, annotation=kind)


def under(heading: str, options: Mapping[str, Option]) -> dict[str, Option]:
    return {key: replace(option, heading=heading) for key, option in options.items()}


def with_options(parameter: str, options: Mapping[str, Option]) -> Callable[[Command], Command]:
    """Put `options` in the place of a command's `parameter`, which gets those given as a dict."""
    # A key may be a setting's dotted name, which no parameter can have.
    keys = {key.replace(".", "__"): key for key in options}
    added = [options[key].parameter(name) for name, key in keys.items()]

    def decorate(command: Command) -> Command:
        parameters = []
        for name, own in inspect.signature(command, eval_str=True).parameters.items():
            parameters += added if name == parameter else [own.replace(kind=_KEYWORD)]

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            values = {key: arguments.pop(name, None) for name, key in keys.items()}
            given = {key: value for key, value in values.items() if value not in (None, [])}
            command(**arguments, **{parameter: given})

        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {entry.name: entry.annotation for entry in parameters}
        return wrapper

    return decorate


class CommandWithHeadings(TyperCommand):
    """Typer itself shows headings only as rich's boxes, which cut long flags short."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            heading = getattr(parameter, "rich_help_panel", None) or usual
            if row := parameter.get_help_record(ctx):
                sections.setdefault(heading, []).append(row)
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)
