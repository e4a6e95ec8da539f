"""Play a policy on a file's rows as they stand. Only each row's outcome is kept."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.rollout import Outcomes, play
from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.data.dataset import Rows, join_rows
from cwcf_ray.data.prepare.copies import find_copies
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.results.metrics.missing_values import can_read_gaps, play_on_ordering
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.table import table_decisions
from cwcf_ray.serving.evaluation.blanks import Tally
from cwcf_ray.serving.evaluation.drift import Bins
from cwcf_ray.serving.evaluation.rows import Labelled, LabelledFile

# Copies are looked for among so many of a file's first values, to bound the memory.
_COMPARED_VALUES = 5_000_000


@dataclass(frozen=True)
class AsRecorded:
    # They have no values. Copies have the first one's position as their group.
    rows: Rows
    # Of the groups' and the subgroups' columns.
    cells: dict[str, pa.ChunkedArray]
    outcomes: Outcomes
    # With gaps found only on ordering, if there are any.
    ordered: Outcomes | None
    bins: Bins
    tally: Tally
    # How many rows had each feature, free or bought.
    seen: Ints
    flagged: int
    unlabelled: int
    weightless: int


def play_file(
    limits: Limits, facts: Facts, file: LabelledFile, unread: Bools, warnings: list[str]
) -> AsRecorded:
    agent, parts, compared = limits.policy.agent, [], []
    joins_copies = not (file.roles.independent_rows or file.roles.group)
    room = joins_copies * _COMPARED_VALUES // len(agent.spec.schema.columns)
    for part in file.map(agent, partial(_play, limits, facts), unread, warnings):
        compared.append(part.rows.values[:room].copy())
        room -= len(compared[-1])
        parts.append(replace(part, rows=replace(part.rows, values=np.zeros((len(part.rows), 0)))))
    rows, values = join_rows([part.rows for part in parts]), np.concatenate(compared)
    groups = np.arange(len(rows))
    if len(values) and (first := find_copies(values.T, rows.labels[: len(values)])) is not None:
        groups[: len(first)] = first
    has_gaps = any(part.ordered for part in parts)
    return AsRecorded(
        rows=replace(rows, groups=groups),
        cells={
            name: pa.chunked_array(
                [c for part in parts for c in part.cells[name].chunks], pa.string()
            )
            for name in parts[0].cells
        },
        outcomes=Outcomes.join([part.outcomes for part in parts]),
        ordered=Outcomes.join([p.ordered or p.outcomes for p in parts]) if has_gaps else None,
        bins=Bins.join([part.bins for part in parts]),
        tally=Tally.join([part.tally for part in parts]),
        seen=np.sum([part.seen for part in parts], axis=0),
        flagged=sum(part.flagged for part in parts),
        unlabelled=sum(part.unlabelled for part in parts),
        weightless=sum(part.weightless for part in parts),
    )


def _play(limits: Limits, facts: Facts, batch: Labelled) -> AsRecorded:
    agent, rows, limits = limits.policy.agent, batch.rows, limits.on(batch.terms)
    spec, limited = agent.spec, (limits.withheld, limits.hard_budget, limits.terms)
    outcomes, ordered = play(agent, rows.values, *limited, rows.charges), None
    told = table_decisions(limits, rows.values, outcomes)
    if can_read_gaps(spec, rows.values):
        ordered = play_on_ordering(agent, rows.values, *limited).outcomes
        ordered = ordered.charged(spec, rows, limits.terms)
    blank = spec.blank(rows.values, ~spec.prices.free & np.isnan(rows.values).any())
    bought = outcomes.with_purchases(np.zeros_like(blank))
    return AsRecorded(
        rows=Rows(rows.values, rows.labels, rows.weighted(np.ones(len(rows)))),
        cells={name: pa.chunked_array([own], pa.string()) for name, own in batch.cells.items()},
        outcomes=outcomes,
        ordered=ordered,
        bins=Bins.of(spec, facts, rows.values, bought),
        tally=Tally.of(blank, bought),
        seen=np.bincount(told.fetched[told.fetched != STOP], minlength=len(spec.prices)),
        flagged=int(told.odd.any(axis=1).sum()),
        unlabelled=batch.unlabelled,
        weightless=batch.weightless,
    )
