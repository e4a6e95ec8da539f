"""Settings that pose the problem as the running policy's was."""

from collections.abc import Sequence
from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.spellings import match_name
from cwcf_ray.decision.loading import settings_of_rule
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving.policy import Policy
from cwcf_ray.settings.problem import ProblemSettings


def posed_like(
    running: Policy, settings: ProblemSettings, columns: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """The changes to `settings`, and notes for the user. `columns` are those of the labels' file.

    With a price list of their own, the settings state the whole problem, as they do for a table.
    """
    spec, facts = running.agent.spec, running.facts
    task = {"task": settings.task or spec.task.name}
    if settings.costs is not None:
        return task, []
    found = {"costs": _prices(spec), "hard_budget": spec.hard_budget}
    found |= spec.limits._asdict() if spec.limits else {}
    found |= settings_of_rule(spec.rule, facts.weight_unit or 1)
    found["positive"] = None if spec.positive is None else str(spec.schema.classes[spec.positive])
    found["unavailable"] = tuple(c.name for c in spec.schema.columns if c.missing_is_unavailable)
    gone = [
        spec.schema.columns[at].name for f in spec.prices.features if f.gone for at in f.columns
    ]
    if (roles := facts.roles) and roles.is_weighted and not settings.weight_column:
        found["weight_column"] = roles.weight and match_name(roles.weight, columns)
        if not found["weight_column"]:
            lacking = f", and the labels have no column {roles.weight!r}" if roles.weight else ""
            raise CwcfError(
                f"The running policy was trained with row weights{lacking}. Name them with "
                "--weight-column or, to train without them, state the problem anew with --costs."
            )
    if roles and roles.group:
        found["group_column"] = match_name(roles.group, columns)
    stated = set(settings.model_dump(include=set(found) | {"class_weights"}, exclude_defaults=True))
    stated |= {"mistakes"} if "class_weights" in stated else set()
    note = "Prices, limits and the cost of mistakes are the running policy's, unless stated."
    found = {name: value for name, value in found.items() if value and name not in stated}
    return task | found | {"ignore": (*settings.ignore, *gone)}, [note]


def _prices(spec: ProblemSpec) -> dict[str, Any]:
    prices = {}
    for feature in spec.prices.features:
        names = [spec.schema.columns[at].name for at in feature.columns]
        own = feature.model_dump(include={"cost", "group", "discounted_cost", "latency"})
        prices[feature.name] = own | ({} if names == [feature.name] else {"columns": names})
    return prices
