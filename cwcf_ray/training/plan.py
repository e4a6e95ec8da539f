"""Choices that a sweep makes before any training starts."""

import math

from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.recipes import PaperSettings, Recipe

# A paper trial trains for one λ, while a further λ costs the fast recipe nothing.
_MANTISSAS = {"paper": (3, 1), "fast": (5, 3, 2, 1)}


def default_lambdas(problem: Problem, recipe: Recipe) -> tuple[float, ...]:
    """Round values, from one at which hardly a purchase pays to one at which cost hardly counts."""
    prices = problem.spec.prices
    paid = prices.costs[~prices.free]
    cheapest = float(paid.min()) / prices.largest if len(paid) else 1.0
    at_stake = problem.blind_error() or 1.0
    # At the top, the cheapest feature must remove half of all the error to pay. At the bottom,
    # the dearest pays by removing a thousandth of it.
    top, bottom = at_stake / 2 / cheapest, at_stake / 1000
    exponents = range(math.ceil(math.log10(top)), math.floor(math.log10(bottom)) - 1, -1)
    grid = [float(f"{digit}e{power}") for power in exponents for digit in _MANTISSAS[recipe]]
    first = min(lam for lam in grid if lam >= top)
    return tuple(lam for lam in grid if bottom <= lam <= first)


def choose_preset(paper: PaperSettings, has_gpu: bool) -> PaperSettings:
    """Without a choice, a GPU gets the paper's smallest run, and a CPU the preset made for it."""
    preset = paper.preset or ("miniboone" if has_gpu else "cpu")
    return paper.model_copy(update={"preset": preset})
