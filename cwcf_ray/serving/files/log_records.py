"""A file's decided rows as records of a log."""

from collections.abc import Iterator, Sequence

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.data.log.format import Record
from cwcf_ray.data.prepare.new_rows import NewRows
from cwcf_ray.data.schema import UNSEEN
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.serving.cases.charges import with_charge
from cwcf_ray.serving.cases.decision import Decisions
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.live import Event
from cwcf_ray.serving.cases.readers import FeatureReader, Unseen
from cwcf_ray.serving.log.decision_log import id_text
from cwcf_ray.serving.log.records import record_of


def file_records(
    limits: Limits,
    batch: NewRows,
    decisions: Decisions,
    ids: Sequence[str | None],
    decided: Bools,
    filled: Bools | None,
) -> Iterator[Record]:
    """They hold only what was bought. `batch` must have kept the categorical columns' text.

    Where a blank is a value that isn't bought yet, `filled` marks the cells that are.
    """
    readers = limits.policy.readers.all
    unavailable = limits.policy.agent.spec.unavailable(batch.values)
    if filled is not None:
        unavailable &= np.column_stack([filled[:, r.positions].any(axis=1) for r in readers])
    unavailable |= limits.withheld
    charges = limits.policy.agent.spec.by_feature(batch.charges)
    for row in np.flatnonzero(decided).tolist():
        bought = [readers[at] for at in decisions.fetched[row].tolist() if at != STOP]
        events = [
            Event(reader, "bought", _values(reader, batch, row, charges)) for reader in bought
        ]
        events += [Event(readers[at], "unavailable", None) for at in unavailable[row].nonzero()[0]]
        case_id = id_text((ids[row] or "").strip() or None)
        yield record_of(case_id, limits.of_row(row), events, decisions[row])


def _values(reader: FeatureReader, batch: NewRows, row: int, charges: Floats | None) -> list[float]:
    # By way of text, float32's 7.2 stays 7.2.
    numbers = (float(str(batch.values[row, at])) for at in reader.positions)
    values = [
        Unseen(batch.kept[column.name][row].as_py())
        if number == UNSEEN and column.kind == "categorical"
        else number
        for column, number in zip(reader.columns, numbers, strict=True)
    ]
    return with_charge(values, None if charges is None else charges.item(row, reader.index))
