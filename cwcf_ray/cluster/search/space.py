"""A search space: Tune's distributions, to and from the text that flags and files hold."""

import ast
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from ray import tune
from ray.tune.search import sample
from ray.tune.search.variant_generator import generate_variants

from cwcf_ray.core.errors import CwcfError, described, one_line
from cwcf_ray.settings.sweep import FROM_PYTHON

Space: TypeAlias = Mapping[str, sample.Domain]
_PLAIN = ("uniform", "loguniform", "randint", "lograndint", "randn")
_NAMES = ("choice", *_PLAIN, *(f"q{name}" for name in _PLAIN))


def distribution(name: str, given: Any) -> sample.Domain:
    """From one of Tune's own, a call as text such as "randint(1, 4)", or a list to choose from."""
    if isinstance(given, sample.Domain):
        return given
    if not isinstance(given, str):
        return sample.Categorical(given if isinstance(given, list | tuple) else [given])
    if given == FROM_PYTHON:
        raise CwcfError(f"That run's search of {name} was given from Python. Give it again.")
    function, _, arguments = given.partition("(")
    if function not in _NAMES:
        raise CwcfError(f"Can't search {name} by {given!r}: use one of {', '.join(_NAMES)}.")
    try:
        made: sample.Domain = getattr(tune, function)(*ast.literal_eval(f"({arguments[:-1]},)"))
    except (SyntaxError, TypeError, ValueError, AssertionError) as error:
        raise CwcfError(f"Can't search {name} by {given!r}: {one_line(error)}.") from None
    return made


def as_text(domain: sample.Domain) -> str:
    """The inverse of `distribution`, where there is one."""
    if isinstance(domain, sample.Categorical):
        return f"choice({[plain(value) for value in domain.categories]})"
    if not isinstance(domain, sample.Float | sample.Integer):
        return FROM_PYTHON
    numeric: Any = domain
    sampler, step = numeric.get_sampler(), []
    if isinstance(sampler, sample.Quantized):
        sampler, step = sampler.get_sampler(), [sampler.q]
    if isinstance(sampler, sample.Normal):
        function, numbers = "randn", [sampler.mean, sampler.sd]
    else:
        function = "log" if isinstance(sampler, sample.LogUniform) else ""
        function += "randint" if isinstance(domain, sample.Integer) else "uniform"
        numbers = [domain.lower, domain.upper]
    arguments = ", ".join(str(numeric.cast(number)) for number in numbers + step)
    return f"{'q' if step else ''}{function}({arguments})"


def draw(space: Space, seed: list[int]) -> dict[str, Any]:
    try:
        _, values = next(generate_variants(dict(space), random_state=np.random.default_rng(seed)))
    except ValueError as error:
        reason = described(error.__context__ or error)
        raise CwcfError(f"Can't draw from the search of {', '.join(space)}. {reason}") from error
    return {name: plain(value) for name, value in values.items()}


def plain(value: Any) -> Any:
    """Python's own number for numpy's."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
