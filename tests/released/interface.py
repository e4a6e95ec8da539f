"""What a program can use of the package: its names, their arguments, and the commands' flags."""

import inspect
import re
from pathlib import Path

import typer

import cwcf_ray
from cwcf_ray.cli.app import app

API_PAGE = Path(cwcf_ray.__file__).parents[1] / "docs" / "api.md"


def listed_members():
    """The members that the API page lists for each public name."""
    text = API_PAGE.read_text(encoding="utf-8")
    sections = re.findall(r"^### `(\w+)`\n(.*?)(?=^##|\Z)", text, re.DOTALL | re.MULTILINE)
    return {
        name: re.findall(r"^\| `(\w+)", section.partition("| Member |")[2], re.MULTILINE)
        for name, section in sections
    }


def signatures():
    """Each public function's, class's and method's arguments, as text."""
    found = {}
    for name, members in listed_members().items():
        exported = getattr(cwcf_ray, name)
        # Users call these. The other classes are only ever handed to them.
        if inspect.isfunction(exported) or name in (
            "CostlyFeatureClassifier",
            "TorchTeacher",
            "Atari",
        ):
            found[name] = _arguments(exported)
        for member in members:
            if callable(method := getattr(exported, member, None)):
                found[f"{name}.{member}"] = _arguments(method)
    return found


def flags():
    """Each command's arguments and flags, with whether each takes a value and may be repeated."""
    return {
        name: [
            f"{'argument' if option.param_type_name == 'argument' else flag}"
            + ("" if getattr(option, "is_flag", False) else " VALUE")
            + (" ..." if option.multiple else "")
            + (" (required)" if option.required else "")
            for option in command.params
            for flag in (*option.opts, *option.secondary_opts)
        ]
        for name, command in typer.main.get_command(app).commands.items()
    }


def _arguments(function):
    def shown(parameter):
        default = parameter.default
        if default is not parameter.empty and callable(default):
            default = default.__name__
        plain = parameter.replace(annotation=parameter.empty, default=default)
        return f"{'keyword ' if parameter.kind == parameter.KEYWORD_ONLY else ''}{plain}"

    return [shown(parameter) for parameter in inspect.signature(function).parameters.values()]
