"""A sweep's whole settings: their parts, and the copy that its folder keeps for `--config`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from cwcf_ray.data.sets.named import is_named
from cwcf_ray.settings.base import Frozen
from cwcf_ray.settings.problem import PATH_FIELDS
from cwcf_ray.settings.sweep import GridSettings, SearchSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.job_copy import lasting_path
from cwcf_ray.storage.manifest import SETTINGS
from cwcf_ray.sweeps.trials.grid import Grid
from cwcf_ray.sweeps.trials.spec import TrialSpec
from cwcf_ray.sweeps.variants import Variants
from cwcf_ray.training.options import MODEL_IN_MEMORY
from cwcf_ray.training.registry import MethodSettings

# What a run's stored settings say of a table that was given from Python.
TABLE_IN_MEMORY = "(a table in memory)"
Part = TypeVar("Part", bound=Frozen)


class SweepSettings(MethodSettings, GridSettings):
    """Its problem and its grid, with the recipes' sections."""


def part_of(settings: SweepSettings, kind: type[Part]) -> Part:
    """Only those of one of its base classes."""
    values = {name: getattr(settings, name) for name in kind.model_fields}
    return kind.model_construct(settings.model_fields_set & values.keys(), **values)


def grid_of(settings: SweepSettings) -> Grid:
    return Grid(
        Variants(settings.varied({}), part_of(settings, SearchSettings)),
        settings.lambdas,
        settings.mean_budgets,
        range(settings.first_seed, settings.first_seed + settings.seeds),
        settings.cross_validation.count,
        settings.baselines,
        has_model=settings.model is not None,
    )


def store_settings(
    folder: RunFolder, settings: SweepSettings, method: MethodSettings, trials: Iterable[TrialSpec]
) -> None:
    """A bucket's URI may hold keys, so `out` is left out."""
    lambdas = {lam for spec in trials if not spec.is_baseline for lam in spec.lambdas}
    values = settings.model_dump(mode="json", exclude={"out": True, "cluster": {"address"}})
    values = with_lasting_paths(values)
    if (model := settings.model) is not None:
        values["model"] = lasting_path(model) if isinstance(model, str) else MODEL_IN_MEMORY
    values["lambdas"] = sorted(lambdas, reverse=True)
    values |= method.model_dump(mode="json")
    if file := settings.recipe_file():
        values["recipe"] = lasting_path(file)
    folder.write_json(SETTINGS, values)


def with_lasting_paths(values: dict[str, Any]) -> dict[str, Any]:
    values = dict(values)
    for name in PATH_FIELDS:
        value = values.get(name)
        # A folder may share a named set's name, as after `--data wine --out wine`.
        if isinstance(value, str) and Path(value).exists() and not is_named(value):
            values[name] = lasting_path(value)
    return values
