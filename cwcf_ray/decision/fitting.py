"""Fit a decision rule to one policy, whichever method made it. No purchase changes."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Labels
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.decision.floor_bound import fit_floor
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
) -> DecisionRule:
    """`validate` plays the validation rows, and never learned from them."""
    if unweight and rule.unweighting is None and _is_weighted(rule, data):
        train, held = (Sample.of(rows, rule.task.outputs) for rows in (data.train, data.validation))
        learned, judged = play(train.rows.values), validate(held.rows.values)
        seen, held_seen = (visible(ends.encoded, ends.known_channels) for ends in (learned, judged))
        unweighting = fit_unweighting(train, held, seen, held_seen, judged.beliefs)
        rule = replace(rule, unweighting=unweighting)
    if rule.floor is None or data.floor_rows is None:
        return rule
    chances = _chances(rule, play, data.floor_rows, rule.floor.label)
    floor, threshold = fit_floor(rule.floor, chances, data.floor_rows.groups)
    return replace(rule, floor=floor, threshold=threshold)


def with_threshold(rule: DecisionRule, play: Play, rows: Rows) -> DecisionRule:
    """The rule with any floor's threshold set to miss as large a share of these rows."""
    if (floor := rule.floor) is None:
        return rule
    own = rows.take(np.flatnonzero(rows.labels == floor.label))
    return replace(rule, threshold=floor.threshold(_chances(rule, play, own, floor.label)[0]))


def _chances(rule: DecisionRule, play: Play, rows: Rows, label: int) -> Floats:
    """That class's probabilities, as draws x rows."""
    draws = [rows.values, *(() if rows.redrawn is None else rows.redrawn.swapaxes(0, 1))]
    chances = rule.conclude(*play(np.concatenate(draws))).probabilities[:, label]
    return chances.reshape(len(draws), len(rows))


def _is_weighted(rule: DecisionRule, data: Dataset) -> bool:
    """Whether row weights have bent the probabilities of classes."""
    weights = data.train.weights
    return bool(rule.task.has_probabilities and weights is not None and np.ptp(weights))
