"""From the settings about the task, mistakes, referral and a floor, to their target."""

import math

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted, rounded
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.prepare.labels import TRY_REGRESSION
from cwcf_ray.problem.floor import RecallFloor
from cwcf_ray.problem.mistakes_file import cost_of_mistakes
from cwcf_ray.problem.regression import Regression, Scale
from cwcf_ray.problem.target import Classification, Referral, Target
from cwcf_ray.problem.thin_classes import thin_class_warnings
from cwcf_ray.settings.problem import ProblemSettings

# A numeric label with more values than this is seldom meant as classes.
_MANY_NUMBERS = 15


def make_target(
    data: Dataset, settings: ProblemSettings, floor: RecallFloor | None, notes: list[str]
) -> Target:
    if settings.is_regression:
        return _regression(data, settings, notes)
    classes = data.schema.classes
    are_numbers = not any(isinstance(label, str) for label in classes)
    if settings.task is None and are_numbers and len(classes) > _MANY_NUMBERS:
        notes.append(
            f"The label {data.schema.label!r} has {len(classes):,} different numbers, and each is "
            f"taken as a class, so a near miss counts as any other mistake. {TRY_REGRESSION}"
        )
    target = _classification(data, settings, floor, notes)
    notes += thin_class_warnings(target, data)
    return target


def _regression(data: Dataset, settings: ProblemSettings, notes: list[str]) -> Regression:
    scale, coverage = Scale.of(data.train), settings.coverage
    if len(data.validation) < (needed := math.ceil(2 / (1 - coverage) - 1 - 1e-9)):
        notes.append(
            f"With only {counted(len(data.validation), 'validation row')}, intervals may cover "
            f"less than {100 * coverage:g}% of new rows. That takes {needed:,} of them."
        )
    unit = scale.deviation**2 * data.weight_unit
    return Regression(scale, coverage, unit if settings.same_unit else None)


def _classification(
    data: Dataset, settings: ProblemSettings, floor: RecallFloor | None, notes: list[str]
) -> Classification:
    costs = cost_of_mistakes(settings, data, notes)
    if floor:
        costs[floor.label] = 0
        if not costs[:, floor.label].any():
            name = data.schema.classes[floor.label]
            raise CwcfError(f"Wrongly answering {name!r} costs nothing, so it needs no floor.")
    largest = float(costs.max())
    loss, unit = costs / largest, largest * data.weight_unit
    prior = Classification(loss).prior(data.train)
    referral = None
    if settings.refer_cost is not None:
        # Balanced weights have no unit. The average row's mistake then counts as 1.
        average = prior @ loss.max(axis=1) if settings.class_weights == "balanced" else None
        scale = 1 / unit if average is None else average / data.weight_unit
        weights = data.train.mean_weights(len(loss))
        referral = Referral(float(settings.refer_cost * scale), tuple(weights.tolist()))
        # The safest answer can't cost more than this.
        most = float(loss.max(axis=0).min())
        if data.train.weights is None and referral.loss >= most:
            notes.append(
                f"No case will be referred, as a guess never costs more than "
                f"{rounded(most / scale)}. The referral's cost is in the unit of mistakes."
            )
    loss = floor.weigh(loss, prior) if floor else loss
    return Classification(loss, unit if settings.same_unit else None, referral)
