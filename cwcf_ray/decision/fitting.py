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
) -> DecisionRule:
    """`validate` plays the validation rows, and never learned from them."""
    if unweight and _is_weighted(rule, data):
        train, held = (Sample.of(rows, rule.task.outputs) for rows in (data.train, data.validation))
        learned, judged = play(train.rows.values), validate(held.rows.values)
        seen, held_seen = (visible(ends.encoded, ends.known_channels) for ends in (learned, judged))
        unweighting = fit_unweighting(train, held, seen, held_seen, judged.beliefs)
        rule = replace(rule, unweighting=unweighting)
    return with_threshold(rule, play, data.floor_rows)


def with_threshold(rule: DecisionRule, play: Play, rows: Rows | None) -> DecisionRule:
    """The rule with any floor's threshold set by these rows."""
    if rule.floor is None or rows is None:
        return rule
    floor, own = rule.floor, rows.take(np.flatnonzero(rows.labels == rule.floor.label))
    draws = [own.values, *(() if own.redrawn is None else own.redrawn.swapaxes(0, 1))]
    chances = rule.conclude(*play(np.concatenate(draws))).probabilities[:, floor.label]
    if len(draws) == 1:
        return replace(rule, threshold=floor.threshold(chances))
    return replace(rule, threshold=floor.threshold_of_draws(chances.reshape(len(draws), -1)))


def _is_weighted(rule: DecisionRule, data: Dataset) -> bool:
    """Whether row weights have bent the probabilities of classes."""
    weights = data.train.weights
    return bool(rule.task.classes and weights is not None and np.ptp(weights))
