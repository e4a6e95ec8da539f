"""Fit a decision rule to one policy, whichever method made it. No purchase changes."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Labels
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.decision.rule import DecisionRule
from cwcf_ray.decision.unweighting import visible
from cwcf_ray.decision.unweighting_fit import Sample, fit_unweighting


class Ends(NamedTuple):
    """Where a policy left some rows, as `DecisionRule.conclude` takes them."""

    predictions: Labels
    beliefs: Floats
    encoded: Floats
    known_channels: Bools


# Plays rows' values under a rule that is not fitted.
Play: TypeAlias = Callable[[Floats], Ends]


def needs_fitting(rule: DecisionRule, data: Dataset) -> bool:
    return not rule.is_plain or _is_weighted(rule, data)


def fit_rule(
    rule: DecisionRule, data: Dataset, play: Play, validate: Play, unweight: bool
) -> tuple[DecisionRule, DecisionRule]:
    """The rule to save, and the one for validation rows, which `validate` never learned from.

    Those rows choose among policies. They get a threshold of their own, so that the choice can't
    favour a policy that was lucky on the rows that were set aside.
    """
    if unweight and _is_weighted(rule, data):
        train, held = (Sample.of(rows, rule.task.outputs) for rows in (data.train, data.validation))
        learned, judged = play(train.rows.values), validate(held.rows.values)
        seen, held_seen = (visible(ends.encoded, ends.known_channels) for ends in (learned, judged))
        unweighting = fit_unweighting(train, held, seen, held_seen, judged.beliefs)
        rule = replace(rule, unweighting=unweighting)
    if data.floor_rows is None:
        return rule, rule
    saved = _with_threshold(rule, play, data.floor_rows)
    return saved, _with_threshold(rule, validate, data.validation)


def _is_weighted(rule: DecisionRule, data: Dataset) -> bool:
    """Whether row weights have bent the probabilities of classes."""
    weights = data.train.weights
    return bool(rule.task.classes and weights is not None and np.ptp(weights))


def _with_threshold(rule: DecisionRule, play: Play, rows: Rows) -> DecisionRule:
    assert rule.floor is not None
    own = rule.conclude(*play(rows.values[rows.labels == rule.floor.label])).probabilities
    return replace(rule, threshold=rule.floor.threshold(own[:, rule.floor.label]))
