"""Settings that pose the problem as the running policy's was."""

from collections.abc import Sequence
from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import in_words
from cwcf_ray.data.cells.spellings import match_name
from cwcf_ray.decision.loading import settings_of_rule
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving.evaluation.roles import trained_roles
from cwcf_ray.serving.policy import Policy
from cwcf_ray.settings.problem import ProblemSettings

_WORTH_A_WARNING = (
    *("hard_budget", "max_rounds", "max_latency"),
    *("mistakes", "same_unit", "min_recall", "refer_cost"),
)


def posed_like(
    running: Policy, settings: ProblemSettings, columns: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """The changes to `settings`, and notes for the user. `columns` are those of the labels' file.

    With a price list of their own, the settings state the whole problem, as they do for a table.
    """
    spec, roles = running.agent.spec, trained_roles(running.facts, running.source)
    task = {"task": settings.task or spec.task.name}
    stated = set(settings.model_dump(exclude_defaults=True))
    stated |= {"mistakes"} if "class_weights" in stated else set()
    found = {k: value for k, value in _settings_of(running).items() if value and k not in stated}
    is_weighted = roles.is_weighted and not settings.weight_column
    if settings.costs is not None:
        flags = [name for name in _WORTH_A_WARNING if name in found]
        flags += ["weight_column"] * is_weighted
        lost = in_words([f"--{name.replace('_', '-')}" for name in flags])
        note = f"The running policy had {lost}. With --costs, this sweep has only what you state."
        return task, [note] * bool(lost)
    if is_weighted:
        found["weight_column"] = roles.weight and match_name(roles.weight, columns)
        if not found["weight_column"]:
            lacking = f", and the labels have no column {roles.weight!r}" if roles.weight else ""
            raise CwcfError(
                f"The running policy was trained with row weights{lacking}. Name them with "
                "--weight-column or, to train without them, state the problem anew with --costs."
            )
    if roles.group and not settings.group_column:
        found["group_column"] = match_name(roles.group, columns)
    gone = (spec.schema.columns[c].name for f in spec.prices.features if f.gone for c in f.columns)
    note = "Prices, limits and the cost of mistakes are the running policy's, unless stated."
    return task | found | {"ignore": (*settings.ignore, *gone)}, [note]


def _settings_of(running: Policy) -> dict[str, Any]:
    spec, schema = running.agent.spec, running.agent.spec.schema
    return {
        "costs": _prices(spec),
        "hard_budget": spec.hard_budget,
        **(spec.limits._asdict() if spec.limits else {}),
        **settings_of_rule(spec.rule, running.facts.weight_unit or 1),
        "positive": None if spec.positive is None else str(schema.classes[spec.positive]),
        "unavailable": tuple(c.name for c in schema.columns if c.missing_is_unavailable),
    }


def _prices(spec: ProblemSpec) -> dict[str, Any]:
    prices = {}
    for feature in spec.prices.features:
        names = [spec.schema.columns[at].name for at in feature.columns]
        own = feature.model_dump(include={"cost", "group", "discounted_cost", "latency"})
        own |= {"requires": list(feature.requires)} if feature.requires else {}
        own |= {"cost_column": feature.cost_column} if feature.cost_column else {}
        prices[feature.name] = own | ({} if names == [feature.name] else {"columns": names})
    return prices
