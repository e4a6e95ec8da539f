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
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.storage.folder import RunFolder


def problem_with_old_split(
    settings: ProblemSettings, is_stored: Callable[[Problem], bool], **given: Any
) -> Problem | None:
    """The problem as 37f562f split it, if that differs from today's and `is_stored` knows it.

    Under a floor, it drew the validation rows from the training rows at random, whatever their
    times. `given` is for `load_problem`.
    """
    if not (settings.min_recall and settings.time_column):
        return None
    problem = load_problem(settings, adjust=lambda data: replace(data, train_times=None), **given)
    return problem if is_stored(problem) else None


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
