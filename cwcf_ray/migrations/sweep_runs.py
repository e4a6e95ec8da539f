"""Sweeps whose rows an earlier release read or split in another way."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cwcf_ray.agents.policy_file import SUFFIX
from cwcf_ray.core import formats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.problem.problem import Problem
from cwcf_ray.problem.records.completion import has_unrecorded
from cwcf_ray.problem.records.reading import with_blanks_as_results
from cwcf_ray.results.trials.records import TrialResult, read_records, record_name
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import MANIFEST, Manifest

_OLD_READING = (
    "An earlier release began this run, so it still reads a blank as what a purchase returns. "
    "If a blank means that nobody ordered it, the figures are wrong: choose another --out."
)
_AS_RELEASED = {"independent_rows": True, "keep_zero_weights": True}
_OLD_ROWS = (
    "This run was begun with each row as a case of its own, with identifiers as features and with "
    "any rows of weight 0, and it goes on so. That can flatter the figures: to correct them, "
    "choose another --out."
)


def as_a_release_posed_it(
    problem: Problem, settings: ProblemSettings, is_stored: Callable[[Problem], bool], **given: Any
) -> Problem | None:
    """The problem as 37f562f posed it, if that differs from today's and `is_stored` knows it.

    It took every blank for a result, and had no eye for copies, subjects, identifiers or rows of
    weight 0. And under a floor, it drew the validation rows from the training rows at random,
    whatever their times. `given` is for `load_problem`.
    """
    if problem.data.train.empty is not None:
        # No release could read a log.
        return None
    if problem.data.is_corrected or (settings.min_recall and settings.time_column):
        before = {"blank_is_result": ("all",), **_AS_RELEASED}
        given |= {"identifiers": None, "adjust": lambda d: replace(d, train_times=None)}
        try:
            old = load_problem(settings.model_copy(update=before), **given)
            if not is_stored(old):
                return None
        except CwcfError:
            # Then the release refused it too, as for an identifier that has no price.
            return None
    elif not has_unrecorded(problem) or not is_stored(old := with_blanks_as_results(problem)):
        return None
    notes = [_OLD_READING] * has_unrecorded(problem) + [_OLD_ROWS] * problem.data.is_corrected
    return replace(old, data=replace(old.data, warnings=(*old.data.warnings, *notes)))


def remember_split(manifest: Manifest, problem: Problem) -> None:
    """Once it is saved again, a manifest's version no longer shows that a release began it."""
    if _OLD_ROWS in problem.data.warnings:
        manifest.kept |= _AS_RELEASED


def unstated_settings(folder: RunFolder) -> dict[str, Any]:
    """What gives today the split that a released sweep in `folder` had by default."""
    if not folder.exists(MANIFEST):
        return {}
    manifest = Manifest.load(folder)
    is_released = manifest.is_of_earlier_release or _AS_RELEASED.items() <= manifest.kept.items()
    return dict(_AS_RELEASED) if is_released else {}


def is_released_fold(folder: RunFolder, key: str) -> bool:
    """Under a floor, such a fold left out rows, and shared the rows that set its threshold."""
    return bool(folder.read_json(record_name(key))["version"] < 6)


def explain_other_reading(folder: RunFolder, data: Dataset) -> None:
    """For a run that differs only in its data's hash. Raises if a correction may be why."""
    if not Manifest.load(folder).is_of_earlier_release:
        return
    stored, ways = next(_stored_schemas(folder), data.schema), []
    before, now = ({c.name: c for c in schema.columns} for schema in (stored, data.schema))
    changed = [n for n in before | now if not _is_read_alike(before.get(n), now.get(n))]
    if changed := changed + [stored.label] * (stored.classes != data.schema.classes):
        ways.append(f"in how it read {listed(changed)}")
    sizes = {trial.problem.rows for trial in read_records(folder, TrialResult)}
    if sizes - {(len(data.train), len(data.validation), len(data.test))}:
        ways.append("in which rows it trained and tested on")
    raise CwcfError(
        f"{folder} holds a run that differs {' and '.join(ways) or 'in its data or prices'}. An "
        "earlier release began it, so if your files are unchanged, this one corrects how the table "
        "is read or split (see `cwcf inspect` and CHANGELOG.md). Its report and policies still "
        "open. To train, run a new sweep with another --out."
    )


def _is_read_alike(before: Column | None, now: Column | None) -> bool:
    if before is None or now is None or not now.is_coded_like(before):
        return False
    same_codes = set(before.missing_codes) == set(now.missing_codes)
    return same_codes and (before.decimal, before.date_format) == (now.decimal, now.date_format)


def _stored_schemas(folder: RunFolder) -> Iterator[Schema]:
    for trial in folder.list("policies"):
        for name in folder.list(f"policies/{trial}"):
            with suppress(CwcfError):
                if name.endswith(SUFFIX):
                    content = folder.read(f"policies/{trial}/{name}")
                    with formats.POLICY.opened(content, name) as (body, _):
                        schema = Schema.model_validate(body["table"])
                    yield schema
