"""Which trials a sweep needs. What its folder already has a trial for is never asked twice."""

import itertools
import json
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import Field

from cwcf_ray.baselines.baseline import BASELINES
from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.base import Frozen
from cwcf_ray.settings.baselines import OWN_MODEL
from cwcf_ray.storage.manifest import slug
from cwcf_ray.sweeps.settings import SweepSettings

FOLD = "fold"


class TrialSpec(Frozen):
    """A trial as the manifest stores it."""

    # A recipe, a baseline or FOLD.
    method: str
    seed: int
    # For a recipe: the version that began it.
    recipe_version: int = 1
    variant: dict[str, Any] = {}
    # In a search: the sample's number, and its settings once they are drawn.
    sample: int | None = None
    drawn: dict[str, Any] = {}
    fold: int | None = None
    # What it trains for.
    lambdas: tuple[float, ...]
    mean_budgets: tuple[float, ...] = ()
    # It is there only for its budgets, as earlier trials have its λ.
    budgets_only: bool = False
    # Baselines that this trial runs first, as it uses their models: each one's name by its key.
    carries: dict[str, str] = Field({}, exclude=True)

    @property
    def is_baseline(self) -> bool:
        return self.method in BASELINES

    @property
    def is_recipe(self) -> bool:
        return not self.is_baseline and self.method != FOLD

    @property
    def changes(self) -> dict[str, Any]:
        """How its settings differ from the sweep's."""
        return self.variant | self.drawn

    @property
    def group(self) -> str | None:
        """What it shares with the trials that a scheduler compares it with."""
        shared = self.method, self.recipe_version, self.lambdas, self.seed, self.budgets_only
        return repr(shared) if self.is_recipe else None


class _Aims(NamedTuple):
    """What a trial delivers. One with neither λ nor budgets can't be extended."""

    lambdas: set[float]
    budgets: set[float]

    @classmethod
    def of(cls, spec: TrialSpec, one_lambda: bool) -> "_Aims":
        has_lambdas = BASELINES[spec.method].takes_lambdas if spec.is_baseline else spec.is_recipe
        extensible = has_lambdas and not one_lambda and not spec.budgets_only
        budgets = () if spec.method == FOLD else spec.mean_budgets
        return cls(set(spec.lambdas if extensible else ()), set(budgets))


def choose_trials(
    settings: SweepSettings, problem: Problem, earlier: Mapping[str, TrialSpec]
) -> dict[str, TrialSpec]:
    """By key, long trials first: the `earlier` ones that are still wanted, and new ones."""
    chosen: dict[str, TrialSpec] = {}
    lanes: defaultdict[str, dict[str, TrialSpec]] = defaultdict(dict)
    for key, spec in earlier.items():
        lanes[_lane(spec, settings.one_lambda(spec.method))][key] = spec
    for wanted in _wanted(settings, problem):
        one_lambda = settings.one_lambda(wanted.method)
        aims = missing = _Aims.of(wanted, one_lambda)
        siblings = lanes[_lane(wanted, one_lambda)]
        for key, spec in siblings.items():
            has = _Aims.of(spec, one_lambda)
            if has.lambdas & aims.lambdas or has.budgets & aims.budgets or not aims.lambdas:
                chosen[key] = spec
            missing = _Aims(missing.lambdas - has.lambdas, missing.budgets - has.budgets)
        if any(missing) or not siblings:
            new = _narrowed(wanted, missing) if siblings else wanted
            chosen[_new_key(new, one_lambda, earlier, chosen)] = new
    if "methods" not in settings.baselines.model_fields_set:
        # The default baselines were once others, and the same command must still resume them.
        chosen |= {key: spec for key, spec in earlier.items() if spec.is_baseline}
    return chosen


def share_models(missing: Mapping[str, TrialSpec]) -> dict[str, TrialSpec]:
    """Fold a baseline into the trial of one that builds on it, so that each model is fitted once.

    Each still leaves its results under its own key.
    """
    trials = dict(missing)
    baselines = [(key, spec) for key, spec in missing.items() if spec.is_baseline]
    for (key, spec), (first_key, first) in itertools.permutations(baselines, 2):
        builds_on_it = BASELINES[spec.method].builds_on == first.method
        if builds_on_it and first_key in trials and _job_of(spec) == _job_of(first):
            trials[key] = spec.model_copy(update={"carries": {first_key: first.method}})
            del trials[first_key]
    return trials


def _job_of(spec: TrialSpec) -> tuple[Any, ...]:
    return spec.seed, spec.mean_budgets, spec.budgets_only


def _wanted(settings: SweepSettings, problem: Problem) -> Iterator[TrialSpec]:
    first, budgets = settings.first_seed, settings.mean_budgets

    def grid(method: str) -> tuple[float, ...]:
        # Where a further λ costs nothing, there are more of them.
        return settings.lambdas or problem.default_lambdas(fine=not settings.one_lambda(method))

    def trials(method: str, lambdas: tuple[float, ...], **fields: Any) -> list[TrialSpec]:
        if not settings.one_lambda(method):
            return [TrialSpec(method=method, lambdas=lambdas, **fields)]
        fields["mean_budgets"] = ()
        return [TrialSpec(method=method, lambdas=(lam,), **fields) for lam in grid(method)]

    seeds = range(first, first + settings.seeds)
    training = []
    for seed, variant in itertools.product(seeds, settings.variants()):
        recipe = settings.varied(variant).recipe
        own = {"variant": variant, "recipe_version": settings.recipes[recipe].version}
        for spec in trials(recipe, grid(recipe), seed=seed, mean_budgets=budgets, **own):
            numbers = settings.sample_numbers(recipe)
            training += [spec.model_copy(update={"sample": number}) for number in numbers]
    # A searcher hears of a sample once all its seeds have ended.
    yield from sorted(training, key=lambda spec: spec.sample or 0)
    lambdas = grid(settings.recipe)
    for fold in range(settings.cross_validation.count):
        yield from trials(FOLD, lambdas, seed=first, fold=fold, mean_budgets=budgets)
    for name in (*settings.baselines.methods, *([] if settings.model is None else [OWN_MODEL])):
        taken = budgets if BASELINES[name].takes_budgets else ()
        yield from trials(name, lambdas, seed=first, mean_budgets=taken)


def _lane(spec: TrialSpec, one_lambda: bool) -> str:
    """Trials in one lane differ only in their aims. Baselines and folds run for one seed."""
    seed = spec.seed if spec.is_recipe else None
    lane = spec.method, seed, spec.variant, spec.sample, spec.fold, one_lambda and spec.lambdas
    return json.dumps(lane, sort_keys=True)


def _narrowed(wanted: TrialSpec, missing: _Aims) -> TrialSpec:
    return wanted.model_copy(
        update={
            "lambdas": tuple(sorted(missing.lambdas, reverse=True)) or wanted.lambdas,
            "mean_budgets": tuple(sorted(missing.budgets, reverse=True)),
            "budgets_only": not missing.lambdas,
        }
    )


def _new_key(spec: TrialSpec, one_lambda: bool, *taken: Container[str]) -> str:
    parts = [spec.method if spec.fold is None else f"{FOLD}{spec.fold}"]
    varied = {name: value for name, value in spec.variant.items() if name != "recipe"}
    parts += [
        slug(f"{name.rpartition('.')[2]}{value}".replace("+", "")) for name, value in varied.items()
    ]
    parts += [] if spec.sample is None else [f"sample{spec.sample}"]
    parts += [f"lambda{spec.lambdas[0]:g}".replace("+", "")] if one_lambda else []
    parts += [f"seed{spec.seed}"] if spec.is_recipe else []
    key = stem = "-".join(parts)
    number = 1
    while any(key in keys for keys in taken):
        number += 1
        key = f"{stem}-{number}"
    return key
