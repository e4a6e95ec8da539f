"""A finished case as a record of the log."""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import cast

from cwcf_ray.data.cells.values import takes_numbers
from cwcf_ray.data.log.format import Cell, Record
from cwcf_ray.data.schema import UNSEEN, Column
from cwcf_ray.serving.cases.charges import charge_of
from cwcf_ray.serving.cases.decision import Decision
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.live import Event
from cwcf_ray.serving.cases.own_terms import as_given


def record_of(
    case_id: str | None, limits: Limits, events: Iterable[Event], decision: Decision
) -> Record:
    """For a case that had no chance of being explored."""
    record: Record = {
        "id": case_id,
        "policy": limits.policy.fingerprint,
        "values": {},
        "known": [],
        "bought": [],
        "extra": [],
        "empty": [],
        "failed": [],
        "unavailable": [],
        "hard_budget": limits.hard_budget,
        "label": decision.label,
        "probabilities": decision.probabilities,
        "interval": decision.interval,
        "referred": decision.referred,
        "cost": decision.cost,
        "rounds": decision.rounds,
        "latency": decision.latency,
        "explored": False,
        "explore_chance": 0.0,
        "explore_cost": 0.0,
    }
    record |= cast(Record, as_given(limits.terms, limits.policy.readers))
    for reader, how, values in events:
        record[how].append(reader.name)
        if values is None:
            continue
        if how == "bought" and reader.cost_column and (charge := charge_of(values)) is not None:
            record.setdefault("charges", {})[reader.cost_column] = charge
        if math.isnan(values[0]) and all(map(math.isnan, values)):
            record["empty"].append(reader.name)
        if reader.column_names == [reader.name]:
            record["values"][reader.name] = to_cell(reader.columns[0], values[0])
        else:
            cells = map(to_cell, reader.columns, values)
            record["values"][reader.name] = dict(zip(reader.column_names, cells, strict=True))
    return record


def to_cell(column: Column, value: float) -> Cell:
    """A converted value in one spelling, which any policy for this column reads back."""
    if math.isnan(value):
        return None
    if column.kind == "categorical":
        return _unseen(value) if value == UNSEEN else column.categories[int(value)]
    value += column.offset
    if takes_numbers(column):
        return value
    if column.quantity == "period":
        import pandas as pd

        return str(pd.Period(ordinal=round(value), freq=column.unit))
    if column.quantity == "duration":
        minutes, seconds = divmod(round(abs(value), 6), 60)
        sign, digits = "-" * (value < 0), f"{seconds:09.6f}".rstrip("0").rstrip(".")
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{digits}"
    return _moment(column, value)


def _unseen(value: float) -> str:
    """A saved case has lost the name, and JSON can't hold a byte that was never decoded."""
    return getattr(value, "text", "(unseen)").encode(errors="backslashreplace").decode()


def _moment(column: Column, days: float) -> str:
    # Rounding can carry the calendar's first or last moment past its end.
    since = timedelta(milliseconds=round(days * 86_400_000))
    epoch = datetime(1970, 1, 1)
    moment = epoch + min(max(since, datetime.min - epoch), datetime.max - epoch)
    if column.clock == "days" and moment.time() == epoch.time():
        return moment.date().isoformat()
    return moment.isoformat() + "Z" * (column.clock in ("zoned", "utc"))
