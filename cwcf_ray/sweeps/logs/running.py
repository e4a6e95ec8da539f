"""Score the policy that wrote a log on a sweep's rows, and add it to the frontier."""

from dataclasses import replace
from functools import partial

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes, play
from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.schema import UNSEEN, Column
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.results.selection.frontier import RUNNING
from cwcf_ray.results.trials.writer import TrialWriter
from cwcf_ray.serving.policy import Policy
from cwcf_ray.storage.folder import RunFolder


def add_running(folder: RunFolder, problem: Problem, running: Policy | None) -> str | None:
    """It is charged the sweep's prices, and judged by its costs of mistakes. Or why it can't be."""
    if running is None:
        return None
    if lacking := _lacking(running.agent.spec, problem.spec):
        return (
            f"The running policy is not on the frontier, as this sweep lacks its {lacking}. "
            "To compare them, use `cwcf evaluate --against`."
        )
    point = OperatingPoint(
        None, running.facts.lam, player=partial(_play, running.agent, problem.spec)
    )
    writer = TrialWriter(folder, RUNNING, problem, RUNNING, running.facts.seed or 0)
    writer.add([point], as_they_are=True).finish(outside=True)
    return None


def _lacking(own: ProblemSpec, spec: ProblemSpec) -> str | None:
    def features(of: ProblemSpec) -> dict[str, set[tuple[str, str]]]:
        columns = [(column.name, column.kind) for column in of.schema.columns]
        return {f.name: {columns[at] for at in f.columns} for f in of.prices.features if not f.gone}

    now = features(spec)
    for name, columns in features(own).items():
        if now.get(name) != columns:
            return f"feature {name!r}"
    if not spec.prices.can_charge(own.prices):
        return "free features"
    if own.task.name != spec.task.name or not set(own.task.classes) <= set(spec.task.classes):
        return "answers"
    return None


def _play(agent: Agent, spec: ProblemSpec, values: Floats) -> Outcomes:
    own = agent.spec
    columns = {
        column.name: (column, values[:, at]) for at, column in enumerate(spec.schema.columns)
    }
    blank = np.full(len(values), np.nan, np.float32)
    recoded = [
        _recoded(*columns[c.name], c) if c.name in columns else blank for c in own.schema.columns
    ]
    played = play(agent, np.column_stack(recoded).astype(np.float32)).at_prices(
        own.prices, spec.prices
    )
    answers, beliefs = spec.task.translated(own.task, played.predictions, played.probabilities)
    referred = played.referred if spec.rule.may_refer else None
    return replace(played, predictions=answers, probabilities=beliefs, referred=referred)


def _recoded(column: Column, values: Floats, wanted: Column) -> Floats:
    if column.kind == "numeric":
        return values.astype(np.float64) + (column.offset - wanted.offset)
    places = {name: at for at, name in enumerate(wanted.categories)}
    codes = np.array([*(places.get(name, UNSEEN) for name in column.categories), UNSEEN])
    return np.where(np.isnan(values), np.nan, codes[np.nan_to_num(values).astype(int)])
