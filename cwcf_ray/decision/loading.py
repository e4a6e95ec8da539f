"""From the settings about the task, mistakes, referral and a floor, to a rule yet to be fitted."""

from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import rounded
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.decision.floor_rows import set_aside
from cwcf_ray.decision.referral import Referral
from cwcf_ray.decision.rule import DecisionRule
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.tasks.classification.mistakes_file import class_position, cost_of_mistakes
from cwcf_ray.tasks.classification.task import Classification
from cwcf_ray.tasks.registry import task_type


def make_rule(
    data: Dataset, settings: ProblemSettings, notes: list[str]
) -> tuple[Dataset, DecisionRule]:
    """Also gives the rows anew, as a floor sets some aside."""
    if not settings.min_recall and settings.refer_cost is None:
        return data, DecisionRule(task_type(settings).pose(data, settings, notes))
    floor, classes = None, data.schema.classes
    for name, recall in settings.min_recall.items():
        label = class_position(name, classes, "--min-recall names")
        data, floor = set_aside(
            data, label, recall, settings.recall_confidence, settings.split_seed
        )
        if label not in data.validation.labels:
            notes.append(
                f"No row of {classes[label]!r} is left to choose a policy by, as the validation "
                "rows set the floor's threshold and the training rows that replace them have none. "
                "So the policy may buy too little. Raise --validation-share."
            )
    costs = cost_of_mistakes(settings, data, notes)
    if floor:
        costs[floor.label] = 0
        if not costs[:, floor.label].any():
            own = classes[floor.label]
            raise CwcfError(f"Wrongly answering {own!r} costs nothing, so it needs no floor.")
    task = Classification.of_costs(costs, data, settings)
    referral = _referral(task, costs, data, settings, notes)
    if floor:
        loss = floor.weigh(task.loss, task.prior(data.train), referral)
        task = Classification(classes, loss, task.unit)
    return data, DecisionRule.of(task, floor, referral)


def settings_of_rule(rule: DecisionRule, weight_unit: float) -> dict[str, Any]:
    """Those from which `make_rule` makes it again. `weight_unit` is its rows' mean weight."""
    task, names = rule.task, [str(label) for label in rule.task.classes]
    largest = task.unit / weight_unit if task.unit else 1.0
    settings: dict[str, Any] = {"same_unit": task.unit is not None, "coverage": task.coverage}
    if not np.array_equal(largest * task.loss, 1 - np.eye(len(names))):
        costs = (dict(zip(names, row, strict=True)) for row in (largest * task.loss).tolist())
        settings["mistakes"] = dict(zip(names, costs, strict=True))
    if floor := rule.floor:
        settings["min_recall"] = {names[floor.label]: floor.recall}
        settings["recall_confidence"] = floor.confidence
    if referral := rule.referral:
        settings["refer_cost"] = referral.loss * largest * weight_unit
    return settings


def _referral(
    task: Classification, costs: Floats, data: Dataset, settings: ProblemSettings, notes: list[str]
) -> Referral | None:
    if settings.refer_cost is None:
        return None
    scale = 1 / (float(costs.max()) * data.weight_unit)
    if settings.class_weights == "balanced":
        # Balanced weights have no unit. The average row's mistake then counts as 1.
        shares = task.prior(data.train) * costs.any(axis=1)
        scale = shares @ task.loss.max(axis=1) / shares.sum() / data.weight_unit
    weights = data.train.mean_weights(task.outputs)
    referral = Referral(float(settings.refer_cost * scale), tuple(weights.tolist()))
    # The safest answer can't cost more than this. Under a floor, that one may be barred.
    worst = task.loss.max(axis=0)
    most = float(worst.max() if settings.min_recall else worst.min())
    if data.train.weights is None and referral.loss >= most:
        notes.append(
            f"No case will be referred, as a guess never costs more than "
            f"{rounded(most / scale)}. The referral's cost is in the unit of mistakes. "
            "To refer some, lower --refer-cost."
        )
    return referral
