"""A decision rule as a policy file holds it."""

from dataclasses import replace
from typing import Any

from cwcf_ray.core.arrays import Arrays
from cwcf_ray.data.schema import Label
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.decision.referral import Referral
from cwcf_ray.decision.rule import DecisionRule
from cwcf_ray.decision.unweighting import Unweighting
from cwcf_ray.tasks.registry import StoredTask


class StoredRule(StoredTask):
    referral: Referral | None = None
    floor: RecallFloor | None = None
    floor_threshold: float | None = None

    def rule(self, classes: tuple[Label, ...], arrays: Arrays) -> DecisionRule:
        rule = DecisionRule.of(self.task(classes), self.floor, self.referral)
        return replace(rule, threshold=self.floor_threshold, unweighting=Unweighting.find(arrays))


def store_rule(rule: DecisionRule) -> tuple[dict[str, Any], Arrays]:
    """The fields of `StoredRule`, and the arrays that go with them."""
    fields = {"referral": rule.referral, "floor": rule.floor, "floor_threshold": rule.threshold}
    return rule.task.stored() | fields, rule.unweighting.arrays() if rule.unweighting else {}
