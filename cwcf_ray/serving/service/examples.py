"""A made-up case, played through the service's own policy, for the examples on its page."""

import json
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from cwcf_ray.agents.facts import ColumnProfile
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.values import convert, takes_numbers
from cwcf_ray.data.schema import BOOLEAN, Column
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.live import LiveCase
from cwcf_ray.serving.cases.readers import FeatureReader
from cwcf_ray.serving.service import messages
from cwcf_ray.serving.service.replay import replay

# OpenAPI's examples by name, each with a summary and a value.
Examples = dict[str, Any]


def examples(limits: Limits, max_bytes: int) -> dict[str, dict[str, Examples]]:
    """Each route's "request", and its reply for each status. Nothing is counted or logged."""
    asked, answered, explained = Examples(), Examples(), Examples()
    for name, (summary, values) in _steps(limits).items():
        request = {"values": values}
        case = replay(limits, messages.parse(messages.Question, _body(request)), in_order=True)
        answer = messages.answer(case, case.decision())
        asked[name], answered[name] = _example(summary, request), _example(summary, answer)
        explained[name] = _example(summary, messages.explained(case, answer))

    def batch(field: str, each: Examples) -> Examples:
        together = {field: [example["value"] for example in each.values()]}
        return {"all": _example("The examples of /decide, in one batch", together)}

    large = {"413": {"large": _example("A body over the limit", messages.too_large(max_bytes))}}
    one = {"request": asked, "422": _refusal(messages.Question, "value"), **large}
    many = {"request": batch("cases", asked), "422": _refusal(messages.Questions, "case"), **large}
    health = {"status": "ok", "policy": limits.policy.fingerprint}
    return {
        "decide": one | {"200": answered},
        "explain": one | {"200": explained},
        "batch": many | {"200": batch("answers", answered)},
        "health": {"200": {"up": _example("This service", health)}},
    }


def _steps(limits: Limits) -> dict[str, tuple[str, dict[str, Any]]]:
    """The values in the case's second request, which shows most, and in its first and last."""
    case, requests = LiveCase(limits), [dict[str, Any]()]
    while wanted := list(case.wanted()):
        values = {reader.name: _value(limits, reader) for reader in wanted}
        for reader in wanted:
            case.give(reader, reader.read(values[reader.name]), charged=True)
        requests.append(requests[-1] | values)
    steps = {}
    if requests[2:]:
        steps["next"] = "A made-up case, with what was asked for first", requests[1]
    if requests[1:]:
        steps["end"] = "A made-up case, with all that its decision needs", requests[-1]
    return steps | {"start": ("A new case, with no values yet", requests[0])}


def _example(summary: str, value: Any) -> dict[str, Any]:
    return {"summary": summary, "value": to_jsonable_python(value, inf_nan_mode="null")}


def _body(request: dict[str, Any]) -> bytes:
    return json.dumps(request).encode()


def _refusal(kind: Any, misspelt: str) -> Examples:
    try:
        messages.parse(kind, _body({misspelt: []}))
    except CwcfError as error:
        return {"misspelt": _example("A misspelt field", {"detail": str(error)})}
    return {}


def _value(limits: Limits, reader: FeatureReader) -> Any:
    profiles = limits.policy.facts.profiles
    parts = {
        column.name: _readable(column, profiles[at] if profiles else ColumnProfile())
        for at, column in zip(reader.positions, reader.columns, strict=True)
    }
    return parts if len(parts) > 1 else parts[reader.column_names[0]]


def _readable(column: Column, profile: ColumnProfile) -> Any:
    try:
        convert(column, value := _usual(column, profile))
    except (CwcfError, OverflowError):
        return None
    return value


def _usual(column: Column, profile: ColumnProfile) -> Any:
    """The commonest category, or a round number near the median. So it is no one's row."""
    counts = np.array(profile.counts[:-1])
    if column.kind == "categorical":
        # The first bin is for categories that training never saw.
        at = int(counts[1:].argmax()) if counts[1:].size else 0
        name = column.categories[at] if column.categories else None
        return name == BOOLEAN[1] if column.categories == BOOLEAN else name
    low, high = column.low or 0.0, column.high or 0.0
    middle = (low + high) / 2
    if profile.edges:
        half = int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
        middle = profile.edges[min(half, len(profile.edges) - 1)]
    low, middle, high = (number + column.offset for number in (low, middle, high))
    if takes_numbers(column):
        rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 17))
        number = next((number for number in rounded if low <= number <= high), middle)
        return int(number) if number.is_integer() and abs(number) < 1e15 else number
    if column.date_format:
        day = (datetime(1970, 1, 1) + timedelta(middle)).date().isoformat()
        return day + {"zoned": "T00:00Z", "local": "T00:00"}.get(column.clock or "", "")
    hours, minutes = divmod(round(middle / 60), 60)
    return f"{hours}:{minutes:02}:00" if column.quantity == "duration" else None
