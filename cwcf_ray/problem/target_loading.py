"""From the settings about mistakes, referral and a floor, to the target that they describe."""

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import rounded
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.problem.floor import RecallFloor
from cwcf_ray.problem.mistakes_file import cost_of_mistakes
from cwcf_ray.problem.target import Classification, Referral
from cwcf_ray.settings.problem import ProblemSettings


def make_target(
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
