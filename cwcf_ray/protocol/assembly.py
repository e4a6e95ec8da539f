"""From a tree of questions to an agent: what each node buys, believes and answers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.kinds.protocol import ProtocolAgent, tree_of_questions
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.rollout import play
from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.protocol.growing import Region, Tree
from cwcf_ray.protocol.purchases import Purchases

# How many rows' worth a node takes from its parent, for a variance or a class's own share.
_PRIOR_ROWS = 5


class Schedule(NamedTuple):
    mean_cost: float
    rounds: dict[Region, tuple[int, ...]]


def schedule(tree: Tree, before: Purchases) -> Schedule | None:
    """Buy one feature at a time or, where time is short, all that is asked for further down.

    None if the tree can't keep the limits.
    """
    if tree.question is None:
        return Schedule(tree.region.share * before.spent, {})
    feature_of = before.spec.prices.feature_of_column.tolist()
    asked = (feature_of[each.question.column] for each in tree.walk() if each.question)
    needed, own = set(filter(before.lacks, asked)), feature_of[tree.question.column]
    for features in ({own}, needed) if own in needed else [set()]:
        after = before.with_goal(own, features, tree.region.share)
        if not after.keeps_limits():
            break
        no, yes = (schedule(branch, after) for branch in tree.branches)
        if no and yes:
            rounds = (
                {tree.region: (own, *after.bought[len(before.bought) :])} | no.rounds | yes.rounds
            )
            return Schedule(no.mean_cost + yes.mean_cost, rounds)
    return None


def assemble(tree: Tree, plan: Schedule, validation: Rows) -> ProtocolAgent:
    """`validation` calibrates any intervals."""
    examples, trees = tree.region.examples, list(tree.walk())
    spec, count = examples.spec, len(trees)
    place = {each.region: at for at, each in enumerate(trees)}
    questions, children = [each.question for each in trees], np.zeros((count, 2), np.int64)
    rounds = np.zeros((count, len(spec.prices)), bool)
    needs_reply = np.zeros(count, bool)
    conclusions, parents = [], dict[Region, Floats]()
    for at, (region, question, branches, _) in enumerate(trees):
        conclusions.append(_conclude(region, parents.get(region)))
        if question is None:
            continue
        no, yes = (branch.region for branch in branches)
        parents[no] = parents[yes] = conclusions[at][1]
        met_gaps = np.isnan(examples.rows.values[region.rows, question.column]).any()
        # Where training met no missing value, one goes with most of the rows.
        if not met_gaps:
            questions[at] = question._replace(missing_is_yes=yes.share > no.share)
        needs_reply[at] = not (met_gaps and _gap_is_absence(spec, question.column))
        children[at] = place[no], place[yes]
        rounds[at, list(plan.rounds[region])] = True
    nodes, origins = tree_of_questions(questions, children)
    answers, beliefs = zip(*(conclusions[at] for at in origins), strict=True)
    by_node = (
        # An earlier node may have been passed without its purchases.
        spec.prices.prerequisites.with_earlier(rounds[origins]),
        np.array(answers),
        np.array(beliefs, np.float32),
        needs_reply[origins],
    )
    agent = ProtocolAgent(spec, Encoding.raw(spec.prices), nodes, *by_node)
    calibrated = spec.task.models.conformal(
        agent.beliefs, lambda values: play(agent, values).probabilities, validation
    )
    return replace(agent, beliefs=calibrated)


def _gap_is_absence(spec: ProblemSpec, column: int) -> bool:
    """Whether its blank is like a feature that can't be had, and is no purchase's result."""
    is_free = spec.prices.free[spec.prices.feature_of_column[column]]
    return bool(is_free) or spec.schema.columns[column].missing_is_unavailable


def _conclude(region: Region, parent: Floats | None) -> tuple[float, Floats]:
    """A node's answer and belief."""
    examples, rows = region.examples, region.rows
    task, mean = examples.spec.task, np.average(examples.targets[rows], 0, examples.weights[rows])
    kept = 1.0 if parent is None else len(rows) / (len(rows) + _PRIOR_ROWS)
    inherited = np.zeros(task.outputs) if parent is None else (1 - kept) * parent
    own = examples.rows.take(rows), examples.shares[rows]
    weighted, stated = task.models.leaf_beliefs(mean, *own, kept, inherited)
    return task.decide(weighted).item(), stated
