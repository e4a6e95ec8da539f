"""A run's protocol: which policy it is distilled from, and its place among the results."""

import hashlib
import math
import re
import time
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from cwcf_ray.agents.kinds.protocol import ProtocolAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.policy_file import parse_policy
from cwcf_ray.core.errors import DamagedFile
from cwcf_ray.core.text import counted
from cwcf_ray.problem.problem import Problem
from cwcf_ray.protocol.distil import Aim, distil
from cwcf_ray.results.metrics.flowchart import Protocol, chart
from cwcf_ray.results.selection.comparison import Recommendation, compare_all, recommend
from cwcf_ray.results.selection.frontier import PROTOCOL, collect_points
from cwcf_ray.results.trials.integrity import check_trial
from cwcf_ray.results.trials.records import (
    RESULTS,
    TrialResult,
    latest_protocol,
    read_records,
    record_name,
)
from cwcf_ray.results.trials.writer import TrialWriter
from cwcf_ray.storage.folder import RunFolder

# With no budget or total to go by, a protocol may cost this many times as much as its policy.
_DEARER = 1.1


def add_protocol(
    folder: RunFolder,
    problem: Problem,
    most_questions: int,
    mean_budgets: Sequence[float] = (),
    recipes: Mapping[str, Any] | None = None,
) -> None:
    """Distil the policy that the other trials recommend, unless that has been done already."""
    _forget_damaged(folder)
    every = read_records(folder, TrialResult)
    trials = [trial for trial in every if trial.protocol is None]
    if not (trials and most_questions):
        return
    points = collect_points(trials)
    best = recommend(folder, points, compare_all(folder, points, mean_budgets))
    if (source := best.point.result.policy) is None:
        return
    content, aim = folder.read_own(source), _aim(best, most_questions)
    request = hashlib.sha256(content + repr(aim).encode()).hexdigest()[:16]
    latest = latest_protocol(every)
    if latest and latest.request == request:
        return
    # Someone may have approved an earlier one, so that stays as it is.
    number = latest.number + 1 if latest else 1
    key = PROTOCOL if number == 1 else f"{PROTOCOL}-{number}"
    started, agent, first = time.process_time(), None, None
    writer = TrialWriter(folder, key, problem, PROTOCOL, best.point.trial.seed)
    note = "no question is worth asking at the recommended policy's cost"
    if len(problem.spec.schema.classes) > most_questions + 1:
        note = f"{counted(most_questions, 'question')} can't tell {problem.spec.task.subject} apart"
    else:
        recipe = (recipes or {}).get(best.point.method)
        agent = distil(problem, parse_policy(content, folder.location(source), recipe)[0], aim)
    if agent is not None:
        finished = OperatingPoint(agent).with_fitted_rule(problem).agent
        assert isinstance(finished, ProtocolAgent)
        first = chart(finished, problem.data.test)
        # A floor's threshold comes from rows of its own, and may lie under every end.
        if len(first.conclusions) > 1:
            writer.add([OperatingPoint(agent, detail=counted(first.questions, "question"))])
        else:
            first, note = None, "every path through the best one found ends in the same answer"
    writer.finish(
        protocol=Protocol(
            number=number, source=source, request=request, first=first, made=date.today()
        ),
        seconds=time.process_time() - started,
        notes=() if first else [f"There is none, as {note}."],
    )


def _forget_damaged(folder: RunFolder) -> None:
    for name in folder.list(RESULTS):
        if found := re.fullmatch(rf"({PROTOCOL}(-\d+)?)\.json", name):
            try:
                check_trial(folder, found[1])
            except DamagedFile:
                folder.remove(record_name(found[1]))


def _aim(best: Recommendation, most_questions: int) -> Aim:
    goal, policy = best.comparison.goal, best.point
    most_cost = math.inf if best.reason == "total" else _DEARER * policy.cost("validation")
    if goal.mean_budget is not None:
        most_cost = goal.mean_budget
    return Aim(goal.lam, most_cost, most_questions)
