"""Find and call a function in a file of the user's own."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cwcf_ray.core.errors import CwcfError, described


def call(function: Callable[..., Any], name: str, *arguments: Any) -> Any:
    """Whatever goes wrong in the user's code becomes one line."""
    try:
        return function(*arguments)
    except CwcfError:
        raise
    except Exception as error:
        raise CwcfError(f"{name} failed with {described(error)}") from error


def find_function(source: str, kind: str = "function") -> Callable[..., Any]:
    file, _, name = source.rpartition(":")
    if not file.endswith(".py"):
        raise CwcfError(f"Name the {kind} too, as in {source}:{kind.upper()}.")
    if not Path(file).is_file():
        raise CwcfError(f"There is no file {file!r}.")
    function: Callable[..., Any] | None = getattr(call(_import, file, file), name, None)
    if not callable(function):
        raise CwcfError(f"{file} has no {kind} {name!r}.")
    return function


def _import(file: str) -> object:
    """Leaves the file and its neighbours out of `sys.modules`.

    Their code is then sent to other nodes by value, so only the driver needs the files.
    """
    path = Path(file).resolve()
    spec = importlib.util.spec_from_file_location(f"_cwcf_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    before = set(sys.modules)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path.remove(str(path.parent))
        for name in set(sys.modules) - before:
            top = path.parent / name.partition(".")[0]
            found = Path(getattr(sys.modules[name], "__file__", None) or "/")
            beside = found.is_relative_to(top) or found == top.with_suffix(".py")
            if name == spec.name or (beside and top.name != "cwcf_ray"):
                del sys.modules[name]
    return module
