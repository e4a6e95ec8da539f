"""Sweeps whose rows an earlier release read or split in another way."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cwcf_ray.agents.policy_file import SUFFIX
from cwcf_ray.core import formats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.schema import Schema
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.problem.problem import Problem
from cwcf_ray.problem.records.completion import has_unrecorded
from cwcf_ray.problem.records.reading import with_blanks_as_results
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.storage.folder import RunFolder

_OLD_READING = (
    "An earlier release began this run, so it still reads a blank as what a purchase returns. "
    "If a blank means that nobody ordered it, the figures are wrong: choose another --out."
)


def as_a_release_posed_it(
    problem: Problem, settings: ProblemSettings, is_stored: Callable[[Problem], bool], **given: Any
) -> Problem | None:
    """The problem as 37f562f posed it, if that differs from today's and `is_stored` knows it.

    It took every blank for a result. And under a floor, it drew the validation rows from the
    training rows at random, whatever their times. `given` is for `load_problem`.
    """
    if settings.min_recall and settings.time_column:
        as_results = settings.model_copy(update={"blank_is_result": ("all",)})
        old = load_problem(as_results, adjust=lambda d: replace(d, train_times=None), **given)
    elif has_unrecorded(problem):
        old = with_blanks_as_results(problem)
    else:
        return None
    if not is_stored(old):
        return None
    notes = [_OLD_READING] if has_unrecorded(problem) else []
    return replace(old, data=replace(old.data, warnings=(*old.data.warnings, *notes)))


def explain_other_reading(folder: RunFolder, schema: Schema) -> None:
    """For a run that differs only in its data's hash. Raises if a correction may be why."""
    stored = next(_stored_schemas(folder), None)
    # Only the columns of f3cbdc5 have no quantity.
    if stored and any(column.quantity for column in stored.columns):
        return
    before = {column.name: column for column in stored.columns} if stored else {}
    changed = [c.name for c in schema.columns if not c.is_coded_like(before.get(c.name, c))]
    raise CwcfError(
        f"{folder} holds a run that differs in the hash of the data and prices"
        f"{f', and in how it read {listed(changed)}' if changed else ''}. If your files are "
        "unchanged, an earlier release began it, and this one corrects how the table is read "
        "(see CHANGELOG.md). Its report and policies still open. To train, choose another --out."
    )


def _stored_schemas(folder: RunFolder) -> Iterator[Schema]:
    for trial in folder.list("policies"):
        for name in folder.list(f"policies/{trial}"):
            with suppress(CwcfError):
                if name.endswith(SUFFIX):
                    content = folder.read(f"policies/{trial}/{name}")
                    with formats.POLICY.opened(content, name) as (body, _):
                        schema = Schema.model_validate(body["table"])
                    yield schema
