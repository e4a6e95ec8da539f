"""Calibrate what a policy states where it stops: its probabilities, or its intervals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.rollout import play
from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.prepare.splits import hold_out
from cwcf_ray.training.fast.stopping.curve import HeldOut, trace_settings

_COMPARED_ROWS = 500


def for_stops_and_beliefs(parts: Sequence[HeldOut]) -> tuple[Sequence[HeldOut], Sequence[HeldOut]]:
    """An interval promises its coverage, so the rows that set it must choose nothing.

    Each member gives half of its rows, as one alone may be surer than the rest.
    """
    if parts[0].agent.spec.task.coverage is None:
        return parts, parts
    halves = [
        [part.take(at) if len(at) else part for at in hold_out(part.rows, 0.5, seed=0)]
        if len(part.rows)
        else [part, part]
        for part in parts
    ]
    for_stops, for_beliefs = zip(*halves, strict=True)
    return for_stops, for_beliefs


def temperatures_and_biases(
    parts: Sequence[HeldOut], settings: Sequence[int]
) -> list[tuple[float, Floats | float]]:
    """The members', for each setting."""
    task, random = parts[0].agent.spec.task, np.random.default_rng(0)
    by_part = [task.class_of(part.rows.labels) for part in parts]
    sizes = np.bincount(np.concatenate(by_part))
    # This sample keeps a rare class whole.
    chances = task.calibration_rows / len(sizes) / np.maximum(sizes, 1)
    parts = [
        part.take(np.flatnonzero(random.random(len(classes)) < chances[classes]))
        for part, classes in zip(parts, by_part, strict=True)
    ]
    labels = np.concatenate([part.rows.labels for part in parts])
    classes = task.class_of(labels)
    counts = sizes[classes] / np.bincount(classes)[classes]
    ends = trace_settings(parts, list(settings), logits=True).logits
    return [task.fit_calibration(logits, labels, counts) for logits in ends]


def as_an_ensemble(policy: FastAgent, values: Floats) -> FastAgent:
    """From the policy with one member's calibration. Together they miss by less."""
    task, members = policy.spec.task, policy.members()
    if task.coverage is None or not members:
        return policy
    values = values[:: 1 + len(values) // _COMPARED_ROWS]
    known = play(policy, values).with_purchases(policy.spec.start(values).known)
    encoded = policy.encoding.encode(values)
    outputs = np.array([member.final_outputs(encoded, known) for member in members])
    return replace(policy, temperature=task.temperature_of_mean(outputs, policy.temperature))
