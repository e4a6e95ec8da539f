"""Which trials a sweep needs. What its folder already has a trial for is never asked twice."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from cwcf_ray.problem.problem import Problem
from cwcf_ray.results.records import RECIPES
from cwcf_ray.settings.base import Frozen
from cwcf_ray.settings.recipes import TrainingSettings
from cwcf_ray.settings.sweep import SweepSettings
from cwcf_ray.storage.manifest import slug
from cwcf_ray.training.plan import default_lambdas

FOLD = "fold"


class TrialSpec(Frozen):
    """A trial as the manifest stores it."""

    # A recipe, a baseline or FOLD.
    method: str
    seed: int
    variant: dict[str, Any] = {}
    fold: int | None = None
    # What it trains for.
    lambdas: tuple[float, ...]
    mean_budgets: tuple[float, ...] = ()
    # It is there only for its budgets, as earlier trials have its λ.
    budgets_only: bool = False

    @property
    def is_baseline(self) -> bool:
        return self.method not in (*RECIPES, FOLD)

    def training(self, settings: SweepSettings) -> TrainingSettings:
        mine = self.model_dump(include={"lambdas", "mean_budgets", "seed"})
        return TrainingSettings.parse(settings.method(self.variant).model_dump() | mine)


class _Aims(NamedTuple):
    """What a trial delivers. One with neither λ nor budgets can't be extended."""

    lambdas: set[float]
    budgets: set[float]


def choose_trials(
    settings: SweepSettings, problem: Problem, earlier: Mapping[str, TrialSpec]
) -> dict[str, TrialSpec]:
    """By key, long trials first: the `earlier` ones that are still wanted, and new ones."""
    chosen: dict[str, TrialSpec] = {}
    for wanted in _wanted(settings, problem):
        aims = _aims(wanted)
        missing = _aims(wanted)
        siblings = {key: spec for key, spec in earlier.items() if _lane(spec) == _lane(wanted)}
        for key, spec in siblings.items():
            has = _aims(spec)
            if has.lambdas & aims.lambdas or has.budgets & aims.budgets or not aims.lambdas:
                chosen[key] = spec
            missing = _Aims(missing.lambdas - has.lambdas, missing.budgets - has.budgets)
        if any(missing) or not siblings:
            new = _narrowed(wanted, missing) if siblings else wanted
            chosen[_new_key(new, {*earlier, *chosen})] = new
    return chosen


def _wanted(settings: SweepSettings, problem: Problem) -> Iterator[TrialSpec]:
    first, budgets = settings.first_seed, settings.mean_budgets
    for seed in range(first, first + settings.seeds):
        for variant in settings.variants():
            recipe = settings.method(variant).recipe
            lambdas = settings.lambdas or default_lambdas(problem, recipe)
            spec = TrialSpec(method=recipe, seed=seed, variant=variant, lambdas=lambdas)
            if recipe == "fast":
                yield spec.model_copy(update={"mean_budgets": budgets})
            else:
                yield from (spec.model_copy(update={"lambdas": (lam,)}) for lam in lambdas)
    lambdas = settings.lambdas or default_lambdas(problem, settings.recipe)
    for fold in range(settings.cross_validation.count):
        yield TrialSpec(method=FOLD, seed=first, fold=fold, lambdas=lambdas, mean_budgets=budgets)
    for name in settings.baselines.methods:
        if name == "linear":
            for lam in settings.lambdas or default_lambdas(problem, "paper"):
                yield TrialSpec(method=name, seed=first, lambdas=(lam,))
        else:
            own = budgets if name == "subset" else ()
            yield TrialSpec(method=name, seed=first, lambdas=lambdas, mean_budgets=own)


def _has_one_lambda(spec: TrialSpec) -> bool:
    return spec.method in ("paper", "linear")


def _lane(spec: TrialSpec) -> tuple[Any, ...]:
    """Trials in one lane differ only in their aims. Baselines and folds run for one seed."""
    seed = spec.seed if spec.method in RECIPES else None
    return spec.method, seed, spec.variant, spec.fold, _has_one_lambda(spec) and spec.lambdas


def _aims(spec: TrialSpec) -> _Aims:
    lambdas = spec.lambdas if spec.method == "fast" and not spec.budgets_only else ()
    return _Aims(set(lambdas), set() if spec.method == FOLD else set(spec.mean_budgets))


def _narrowed(wanted: TrialSpec, missing: _Aims) -> TrialSpec:
    return wanted.model_copy(
        update={
            "lambdas": tuple(sorted(missing.lambdas, reverse=True)) or wanted.lambdas,
            "mean_budgets": tuple(sorted(missing.budgets, reverse=True)),
            "budgets_only": not missing.lambdas,
        }
    )


def _new_key(spec: TrialSpec, taken: set[str]) -> str:
    parts = [spec.method if spec.fold is None else f"{FOLD}{spec.fold}"]
    varied = {name: value for name, value in spec.variant.items() if name != "recipe"}
    parts += [
        slug(f"{name.rpartition('.')[2]}{value}".replace("+", "")) for name, value in varied.items()
    ]
    parts += [f"lambda{spec.lambdas[0]:g}".replace("+", "")] if _has_one_lambda(spec) else []
    parts += [f"seed{spec.seed}"] if spec.method in RECIPES else []
    key = stem = "-".join(parts)
    number = 1
    while key in taken:
        number += 1
        key = f"{stem}-{number}"
    return key
