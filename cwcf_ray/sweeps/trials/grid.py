"""Which trials a sweep needs. What its folder already has a trial for is never asked twice."""

import itertools
import json
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cwcf_ray.baselines.registry import BASELINES
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.baselines import BASELINE_NAMES, OWN_MODEL, BaselineSettings
from cwcf_ray.storage.manifest import slug
from cwcf_ray.sweeps.trials.spec import FOLD, TrialSpec
from cwcf_ray.sweeps.variants import Variants
from cwcf_ray.tasks.task import Task

_MOST_TRIALS = 20_000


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


@dataclass(frozen=True)
class Grid:
    """All that a sweep's settings ask for."""

    variants: Variants
    # Empty for the problem's own.
    lambdas: tuple[float, ...]
    mean_budgets: tuple[float, ...]
    seeds: range
    # Over all the repeats of cross-validation.
    folds: int
    baselines: BaselineSettings
    has_model: bool

    def check_size(self, lambdas: int) -> None:
        """Refuse more trials than could be listed, for a grid of so many λ."""
        count = self.folds + len(self.seeds) * sum(
            len(self.variants.sample_numbers(r.name)) * (1 if r.serves_all_lambdas else lambdas)
            for r in self.variants.recipes
        )
        if count > _MOST_TRIALS:
            raise CwcfError(
                f"These settings need {count:,} trials or more, and the limit is {_MOST_TRIALS:,}. "
                "Ask for fewer seeds, varied values, samples, λ or folds."
            )

    def check_baselines(self, task: type[Task]) -> None:
        """Asking for all of them asks for those that can."""
        names = self.baselines.methods
        unable = [name for name in names if task.name not in BASELINES[name].tasks]
        if unable and names != BASELINE_NAMES:
            raise CwcfError(
                f"{task.flag} can't be combined with the baseline {' or '.join(unable)}."
            )

    def choose(self, problem: Problem, earlier: Mapping[str, TrialSpec]) -> dict[str, TrialSpec]:
        """By key, long trials first: the `earlier` ones that are still wanted, and new ones."""
        chosen: dict[str, TrialSpec] = {}
        lanes: defaultdict[str, dict[str, TrialSpec]] = defaultdict(dict)
        for key, spec in earlier.items():
            lanes[_lane(spec, self._one_lambda(spec.method))][key] = spec
        for wanted in self._wanted(problem):
            one_lambda = self._one_lambda(wanted.method)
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
        if "methods" not in self.baselines.model_fields_set:
            # A run keeps its baselines unless others are named, whatever the default ones are.
            chosen |= {key: spec for key, spec in earlier.items() if spec.is_baseline}
        return chosen

    def _one_lambda(self, method: str) -> bool:
        """Whether a recipe or a baseline needs a trial for each λ."""
        if recipe := self.variants.method.recipes.get(method):
            return not recipe.serves_all_lambdas
        return method in BASELINES and BASELINES[method].one_lambda

    def _wanted(self, problem: Problem) -> Iterator[TrialSpec]:
        first, budgets = self.seeds[0], self.mean_budgets

        def lambdas_of(method: str) -> tuple[float, ...]:
            # Where a further λ costs nothing, there are more of them.
            return self.lambdas or problem.default_lambdas(fine=not self._one_lambda(method))

        def trials(method: str, lambdas: tuple[float, ...], **fields: Any) -> list[TrialSpec]:
            if not self._one_lambda(method):
                return [TrialSpec(method=method, lambdas=lambdas, **fields)]
            fields["mean_budgets"] = ()
            return [TrialSpec(method=method, lambdas=(x,), **fields) for x in lambdas_of(method)]

        training = []
        variants = zip(self.variants.combinations, self.variants.recipes, strict=True)
        for seed, (variant, recipe) in itertools.product(self.seeds, variants):
            own = {"seed": seed, "variant": variant, "recipe_version": recipe.version}
            for spec in trials(recipe.name, lambdas_of(recipe.name), mean_budgets=budgets, **own):
                numbers = self.variants.sample_numbers(recipe.name)
                training += [spec.model_copy(update={"sample": number}) for number in numbers]
        # A searcher hears of a sample once all its seeds have ended.
        yield from sorted(training, key=lambda spec: spec.sample or 0)
        lambdas = lambdas_of(self.variants.method.recipe)
        for fold in range(self.folds):
            yield from trials(FOLD, lambdas, seed=first, fold=fold, mean_budgets=budgets)
        for name in (*self.baselines.methods, *([OWN_MODEL] if self.has_model else [])):
            taken = budgets if BASELINES[name].takes_budgets else ()
            yield from trials(name, lambdas, seed=first, mean_budgets=taken)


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
