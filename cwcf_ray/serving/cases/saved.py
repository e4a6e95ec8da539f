"""A case as JSON, to be taken up later or elsewhere."""

import json
import math

from pydantic import NonNegativeFloat

from cwcf_ray.core import formats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.schema import UNSEEN, Column
from cwcf_ray.serving.cases.charges import charge_of, with_charge
from cwcf_ray.serving.cases.limits import Limits, LoadedPolicy
from cwcf_ray.serving.cases.live import CHARGED, Begin, How, LiveCase
from cwcf_ray.serving.cases.named import without_repeats
from cwcf_ray.serving.cases.own_terms import as_given
from cwcf_ray.settings.base import Frozen


class Step(Frozen):
    feature: str
    how: How
    # For each of the feature's columns: a number, a category or null.
    values: tuple[float | str | None, ...] = ()
    # Its real charge, if one was reported. Only prices with a cost column have this field.
    charge: NonNegativeFloat | None = None


class SavedCase(Frozen):
    version: int = formats.SAVED_CASE.version
    # The fingerprint of the policy that began the case.
    policy: str
    hard_budget: NonNegativeFloat | None
    # The case's own. Formats 1 and 2 had neither, so their cases have the usual ones.
    weight: NonNegativeFloat | None = None
    prices: dict[str, NonNegativeFloat] | None = None
    steps: tuple[Step, ...]


def to_json(case: LiveCase) -> str:
    steps = tuple(
        Step(
            feature=reader.name,
            how=how,
            values=tuple(map(to_saved, reader.columns, read or ())),
            charge=charge_of(read),
        )
        for reader, how, read in case.events
    )
    policy, budget = case.limits.policy.fingerprint, case.limits.hard_budget
    terms = as_given(case.limits.terms, case.readers)
    saved = SavedCase(policy=policy, hard_budget=budget, steps=steps, **terms)
    if case.states.prices.cost_columns:
        return saved.model_dump_json()
    return saved.model_dump_json(exclude={"steps": {"__all__": {"charge"}}})


def from_json(policy: LoadedPolicy, text: str | bytes, begin: Begin = LiveCase) -> LiveCase:
    with formats.SAVED_CASE.reading("This case") as checked:
        saved = SavedCase.model_validate(
            checked(json.loads(text, object_pairs_hook=without_repeats))
        )
    if saved.policy != policy.fingerprint:
        raise CwcfError("This case was begun with another policy. Resume it with that one.")
    case = begin(Limits.of(policy, (), saved.hard_budget, None, saved.weight, saved.prices))
    for step in saved.steps:
        reader, values = policy.readers.named(step.feature), None
        if step.how in ("bought", "known"):
            if len(step.values) != len(reader.columns):
                raise CwcfError(f"The saved case is damaged at {step.feature!r}.")
            values = with_charge(map(from_saved, reader.columns, step.values), step.charge)
        case.give(reader, values, charged=step.how in CHARGED)
    return case


def to_saved(column: Column, value: float) -> float | str | None:
    """A converted value in a form that people can read. An unseen category is empty."""
    if math.isnan(value):
        return None
    if column.kind == "numeric":
        return value + column.offset
    return "" if value == UNSEEN else column.categories[int(value)]


def from_saved(column: Column, saved: float | str | None) -> float:
    if saved is None:
        return math.nan
    if column.kind == "numeric" and isinstance(saved, float):
        return saved - column.offset
    if column.kind == "categorical" and saved in ("", *column.categories):
        return float(column.categories.index(saved)) if saved else UNSEEN
    raise CwcfError(f"The saved case is damaged: {column.name!r} can't be {saved!r}.")
