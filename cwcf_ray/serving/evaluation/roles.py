"""Weigh and group a file's rows as training did its own, so that the figures compare."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cwcf_ray.agents.facts import Facts
from cwcf_ray.core.arrays import Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.spellings import match_name
from cwcf_ray.data.dataset import Roles, Rows
from cwcf_ray.data.prepare.partition import read_groups
from cwcf_ray.data.prepare.related import Related
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving.evaluation.rows import LabelledFile
from cwcf_ray.serving.policy import Policy
from cwcf_ray.settings.problem import TableSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import Manifest


def trained_roles(facts: Facts, source: str) -> Roles:
    """A policy of an earlier release doesn't have them, but the run's folder does."""
    if facts.roles is not None:
        return facts.roles
    settings = {}
    with suppress(CwcfError):
        settings = Manifest.load(RunFolder(source)).identity
    return Roles(
        weight=settings.get("weight_column"),
        group=settings.get("group_column"),
        is_weighted=facts.weight_unit not in (None, 1),
    )


def in_file(roles: Roles, names: list[str]) -> Roles:
    """Those that a file with these columns has, as it spells them."""
    weight, group = (name and match_name(name, names) for name in (roles.weight, roles.group))
    subjects = tuple(filter(None, (match_name(name, names) for name in roles.subjects)))
    return roles.model_copy(update={"weight": weight, "group": group, "subjects": subjects})


def lost_roles(trained: Roles, used: Roles) -> Iterator[str]:
    if used.is_weighted and used.weight is None:
        column = f" in {trained.weight!r}, which the file lacks" if trained.weight else ""
        yield (
            f"The policy was trained with row weights{column}. Here every row counts once, so the "
            "error doesn't compare with validation's. Name the weights with --weight-column."
        )
    column = trained.group or next(iter(trained.subjects), "")
    if column and not (used.independent_rows or used.group_columns):
        yield (
            f"Training grouped its rows by {column!r}, which the file lacks, so the intervals "
            "take each row for a case of its own. Name any groups with --group-column."
        )


def weighted(
    policy: Policy, file: LabelledFile, rows: Rows, weightless: int
) -> tuple[ProblemSpec, Rows, float | None]:
    """The problem and the rows with a mean weight of 1. Last, what a loss of 1 then costs."""
    spec, column = policy.agent.spec, file.roles.weight
    weights, unit = rows.weighted(np.ones(len(rows))), spec.task.unit
    if not (len(rows) or weightless):
        conditions = " and ".join(f"{name} is {text!r}" for name, text in file.where.items())
        selected = f" where {conditions}" if conditions else ""
        raise CwcfError(f"{file.name} has no labelled rows{selected}.")
    if not weights.any():
        raise CwcfError(f"Every weight in {column!r} is zero.")
    if column is not None and policy.facts.weight_unit:
        mean_weight = float(weights.mean()) / policy.facts.weight_unit
        spec = replace(spec, rule=spec.rule.with_weights_divided(mean_weight))
        unit = unit and unit * mean_weight
    elif policy.facts.weight_unit not in (None, 1):
        # What a mistake costs was in the weights.
        unit = None
    return spec, replace(rows, weights=weights / weights.mean()), unit


def find_groups(
    roles: Roles, rows: Rows, cells: Mapping[str, pa.ChunkedArray], warnings: list[str]
) -> Ints | None:
    """`rows` are so far grouped with their copies."""
    if roles.group:
        return read_groups([cells[roles.group]], roles.group, TableSettings(), warnings)
    one_part = np.zeros(len(rows), np.int64)
    related = Related(one_part, rows.labels, one_part != 0, TableSettings(), [])
    for name in roles.subjects:
        related.add_subjects(cells[name].combine_chunks(), Column(name=name))
    if rows.groups is not None and (rows.groups != np.arange(len(rows))).any():
        related.add_copies(rows.groups)
    return related.groups
