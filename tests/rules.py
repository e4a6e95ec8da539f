"""Decision rules made by hand."""

import numpy as np

from cwcf_ray.decision.referral import Referral
from cwcf_ray.decision.rule import DecisionRule
from cwcf_ray.tasks.classification.task import Classification


def class_rule(schema, loss=None, unit=None, floor=None, refer=None):
    """Every mistake costs 1 unless `loss` says otherwise. `refer` is a referral's loss."""
    count = len(schema.classes)
    loss = 1 - np.eye(count) if loss is None else np.array(loss)
    referral = refer and Referral(refer, (1.0,) * count)
    return DecisionRule.of(Classification(schema.classes, loss, unit), floor, referral)
