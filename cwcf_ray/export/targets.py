"""Beliefs, risks and answers, as in `Target`; and the last word on them, as in `Agent.conclude`."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents import unweighting as unweighted
from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.trees import LEAF
from cwcf_ray.agents.unweighting import Unweighting
from cwcf_ray.export.state import State
from cwcf_ray.export.tensor import Tensor, join, where
from cwcf_ray.export.trees import sum_of_trees
from cwcf_ray.export.values import SLACK
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.regression import LOG_VARIANCE_RANGE, MEAN, VARIANCE, Scale


class Choice(NamedTuple):
    """As `Choices`."""

    # Rows x `width`.
    purchases: Tensor
    width: int
    predictions: Tensor
    beliefs: Tensor


def belief_of(spec: ProblemSpec, outputs: Tensor) -> Tensor:
    if not spec.is_regression:
        return outputs.apply("Softmax")
    variance = outputs.take([VARIANCE]).apply("Clip", *LOG_VARIANCE_RANGE).apply("Exp")
    return join([outputs.take([MEAN]), variance])


def risks_of(spec: ProblemSpec, beliefs: Tensor) -> Tensor:
    return beliefs @ spec.target.risks(np.eye(spec.target.outputs))


def best_answer(spec: ProblemSpec, risks: Tensor) -> Tensor:
    own = risks.take(np.arange(spec.target.outputs)) if spec.target.referral else risks
    return own.argmin(keep=False)


def decide(spec: ProblemSpec, beliefs: Tensor) -> Tensor:
    if spec.is_regression:
        return _numbers(spec.regression.scale, beliefs.take(MEAN))
    return best_answer(spec, risks_of(spec, beliefs))


def conclude(state: State, agent: Agent, choice: Choice) -> dict[str, tuple[Tensor, int | None]]:
    """The outputs that say what the label is, each with its width if it has a second axis."""
    spec, answers, beliefs = agent.spec, choice.predictions, choice.beliefs.cast(np.float32)
    if spec.is_regression:
        return {"label": (answers, None), "interval": (_intervals(spec, beliefs), 2)}
    target, log_weights = spec.classification, None
    if agent.unweighting is not None:
        log_weights = _log_weights(state, agent.unweighting)
        own, weighed = agent.unweighting.scales
        logits = (beliefs + unweighted.LEAST_BELIEF).apply("Log").cast(np.float64) * own
        logits = logits - log_weights * weighed + agent.unweighting.bias
        beliefs = logits.apply("Softmax").cast(np.float32)
    if spec.floor is not None and agent.floor_threshold is not None:
        label = spec.floor.label
        forced = where(beliefs.take([label]) >= agent.floor_threshold, -np.inf, np.inf)
        risks = risks_of(spec, beliefs.cast(np.float64))
        is_own = state.constant(np.arange(target.outputs + bool(target.referral)) == label, bool)
        answers = best_answer(spec, where(is_own, forced, risks))
    outputs = {"label": (answers, None), "probabilities": (beliefs, target.outputs)}
    if target.referral:
        weights = target.referral.mean_weights if log_weights is None else log_weights.apply("Exp")
        losses = beliefs.cast(np.float64) * weights * answers.look_up(target.loss.T, np.float64)
        outputs["referred"] = losses.sum(keep=False) > target.referral.loss, None
    return outputs


def _log_weights(state: State, trees: Unweighting) -> Tensor:
    is_leaf = trees.children[:, 0] == np.arange(len(trees.children))
    thresholds = trees.thresholds.astype(np.float64)
    return sum_of_trees(
        state.visible,
        trees.roots,
        np.where(is_leaf, LEAF, trees.channels),
        np.where(is_leaf, trees.log_weights, thresholds + SLACK),
        trees.children,
        thresholds >= np.float32(unweighted.UNKNOWN),
        len(trees.roots),
    )


def _intervals(spec: ProblemSpec, beliefs: Tensor) -> Tensor:
    target, beliefs = spec.regression, beliefs.cast(np.float64)
    reach = NormalDist().inv_cdf((1 + target.coverage) / 2)
    ends = beliefs.take([VARIANCE]).apply("Sqrt") * [-reach, reach] + beliefs.take([MEAN])
    return _numbers(target.scale, ends)


def _numbers(scale: Scale, scores: Tensor) -> Tensor:
    numbers = scores.cast(np.float64) * scale.deviation + scale.mean
    return numbers if scale.has_negatives else numbers.at_least(0)
