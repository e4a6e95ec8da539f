"""Beliefs, risks and answers, as in `Task`; and the last word on them, as in `DecisionRule`."""

from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.decision import unweighting as unweighted
from cwcf_ray.decision.unweighting import Unweighting
from cwcf_ray.export.state import State
from cwcf_ray.export.tensor import Tensor, join, where
from cwcf_ray.export.trees import sum_of_trees
from cwcf_ray.export.values import SLACK
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.tasks.regression.belief import LOG_VARIANCE_RANGE, MEAN, VARIANCE, Scale
from cwcf_ray.tasks.regression.task import Regression


class Choice(NamedTuple):
    """As `Choices`."""

    # Rows x `width`.
    purchases: Tensor
    width: int
    predictions: Tensor
    beliefs: Tensor


def belief_of(spec: ProblemSpec, outputs: Tensor) -> Tensor:
    if not isinstance(spec.task, Regression):
        return outputs.apply("Softmax")
    variance = outputs.take([VARIANCE]).apply("Clip", *LOG_VARIANCE_RANGE).apply("Exp")
    return join([outputs.take([MEAN]), variance])


def risks_of(spec: ProblemSpec, beliefs: Tensor) -> Tensor:
    return beliefs @ spec.task.risks(np.eye(spec.task.outputs))


def best_answer(spec: ProblemSpec, risks: Tensor) -> Tensor:
    own = risks.take(np.arange(spec.task.outputs)) if spec.rule.referral else risks
    return own.argmin(keep=False)


def decide(spec: ProblemSpec, beliefs: Tensor) -> Tensor:
    if isinstance(spec.task, Regression):
        return _numbers(spec.task.scale, beliefs.take(MEAN))
    return best_answer(spec, risks_of(spec, beliefs))


def conclude(state: State, agent: Agent, choice: Choice) -> dict[str, tuple[Tensor, int | None]]:
    """The outputs that say what the label is, each with its width if it has a second axis."""
    spec, answers, beliefs = agent.spec, choice.predictions, choice.beliefs.cast(np.float32)
    if isinstance(spec.task, Regression):
        return {"label": (answers, None), "interval": (_intervals(spec.task, beliefs), 2)}
    rule, task, log_weights = spec.rule, spec.task, None
    if rule.unweighting is not None:
        log_weights = _log_weights(state, rule.unweighting)
        own, weighed = rule.unweighting.scales
        logits = (beliefs + unweighted.LEAST_BELIEF).apply("Log").cast(np.float64) * own
        logits = logits - log_weights * weighed + rule.unweighting.bias
        beliefs = logits.apply("Softmax").cast(np.float32)
    if rule.floor is not None and rule.threshold is not None:
        label = rule.floor.label
        forced = where(beliefs.take([label]) >= rule.threshold, -np.inf, np.inf)
        risks = risks_of(spec, beliefs.cast(np.float64))
        is_own = state.constant(np.arange(task.outputs + bool(rule.referral)) == label, bool)
        answers = best_answer(spec, where(is_own, forced, risks))
    outputs = {"label": (answers, None), "probabilities": (beliefs, task.outputs)}
    if rule.referral:
        weights = rule.referral.mean_weights if log_weights is None else log_weights.apply("Exp")
        losses = (
            beliefs.cast(np.float64) * weights * answers.look_up(rule.counted_loss.T, np.float64)
        )
        outputs["referred"] = losses.sum(keep=False) > rule.referral.loss, None
    return outputs


def _log_weights(state: State, unweighting: Unweighting) -> Tensor:
    trees, inputs = (
        unweighting.trees,
        where(state.visible.is_nan(), unweighted.UNKNOWN, state.visible),
    )
    trees = replace(trees, numbers=trees.numbers + SLACK * trees.is_split)
    return sum_of_trees(inputs.sized(state.encoding.width), trees, len(trees.roots))


def _intervals(task: Regression, beliefs: Tensor) -> Tensor:
    beliefs = beliefs.cast(np.float64)
    reach = NormalDist().inv_cdf((1 + task.coverage) / 2)
    ends = beliefs.take([VARIANCE]).apply("Sqrt") * [-reach, reach] + beliefs.take([MEAN])
    return _numbers(task.scale, ends)


def _numbers(scale: Scale, scores: Tensor) -> Tensor:
    numbers = scores.cast(np.float64) * scale.deviation + scale.mean
    return numbers if scale.has_negatives else numbers.at_least(0)
