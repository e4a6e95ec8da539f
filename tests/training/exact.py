"""Small discrete problems, and their exact solution by dynamic programming."""

import functools
import itertools

import numpy as np

from cwcf_ray.agents.rollout import play
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec
from tests.rules import class_rule


def make_problem(
    counts, names, costs=None, loss=None, hard_budget=None, refer=None, limits=None, requires=None
):
    """`counts` maps (values..., label) to a number of rows. Every split holds them all."""
    table = np.repeat(np.array(list(counts)), list(counts.values()), axis=0)
    table = np.random.default_rng(0).permutation(table)
    rows = Rows(table[:, :-1].astype(np.float32), table[:, -1].astype(np.int64))
    classes = tuple(range(rows.labels.max() + 1))
    schema = Schema(columns=tuple(Column(name=name) for name in names), classes=classes)
    priced = enumerate(zip(names, costs or [1] * len(names), strict=True))
    prices = PriceList(
        [
            Feature(name=name, columns=(i,), cost=cost, requires=(requires or {}).get(name, ()))
            for i, (name, cost) in priced
        ]
    )
    loss = 1 - np.eye(len(classes)) if loss is None else np.array(loss) / np.max(loss)
    return Problem(
        Dataset(schema, rows, rows, rows),
        ProblemSpec(schema, prices, class_rule(schema, loss, refer=refer), hard_budget, limits),
    )


def noisy_tests(accuracies, class_sizes, **spec):
    """Two classes, and independent yes/no tests that are each right so many times in ten."""
    counts = {}
    for *answers, label in itertools.product((0, 1), repeat=len(accuracies) + 1):
        tenths = [n if a == label else 10 - n for a, n in zip(answers, accuracies, strict=True)]
        counts[*answers, label] = class_sizes[label] * int(np.prod(tenths))
    return make_problem(counts, [f"test_{i}" for i in range(len(accuracies))], **spec)


def pointer_problem(boxes, **spec):
    """One box holds the label and the rest hold noise. The pointer says only which box."""
    counts = {
        (pointer, *contents, contents[pointer]): 4
        for pointer in range(boxes)
        for contents in itertools.product((0, 1), repeat=boxes)
    }
    return make_problem(counts, ["pointer", *(f"box_{i}" for i in range(boxes))], **spec)


def chain_problem(dull, **spec):
    """Useless steps at 1 lead to a decisive test at 2. A rival at 1 is right 7 times in 10."""
    counts = {
        (*steps, label, rival, label): (7 if rival == label else 3) * 2 ** (5 - dull)
        for *steps, rival, label in itertools.product((0, 1), repeat=dull + 2)
    }
    names = [*(f"step_{at}" for at in range(dull)), "decisive"]
    requires = {later: (earlier,) for earlier, later in itertools.pairwise(names)}
    return make_problem(counts, [*names, "rival"], [*[1] * dull, 2, 1], requires=requires, **spec)


def optimal_values(problem, lam):
    """A function from a state, as sorted (feature, value) pairs, to Q* of every action."""
    spec, rows = problem.spec, problem.data.train
    costs = spec.prices.costs
    budget = np.inf if spec.hard_budget is None else spec.hard_budget

    @functools.cache
    def values(state):
        fits = np.ones(len(rows), bool)
        for feature, value in state:
            fits &= rows.values[:, feature] == value
        known = [feature for feature, _ in state]
        buying = np.full(len(costs), -np.inf)
        for feature in _unlocked(spec, set(range(len(costs))) - set(known)):
            if costs[[*known, feature]].sum() <= budget:
                seen, times = np.unique(rows.values[fits, feature], return_counts=True)
                after = [values(tuple(sorted((*state, (feature, v))))).max() for v in seen]
                price = lam * costs[feature] / spec.prices.largest
                buying[feature] = np.average(after, weights=times) - price
        return np.concatenate([buying, -_endings(spec, rows.labels[fits])])

    return values


def _unlocked(spec, unknown):
    lacking = {spec.prices.names[at] for at in unknown}
    return [at for at in unknown if lacking.isdisjoint(spec.prices.features[at].requires)]


def _endings(spec, labels):
    """The expected loss of each answer, and of any referral."""
    referral = spec.rule.referral
    return np.append(spec.task.loss[labels].mean(axis=0), referral[:1] if referral else [])


def optimal_objective(problem, lam):
    if problem.spec.limits:
        return _optimum_in_rounds(problem, lam)
    return -optimal_values(problem, lam)(()).max()


def _optimum_in_rounds(problem, lam):
    spec, rows = problem.spec, problem.data.train
    cases, sizes = np.unique(
        np.column_stack([rows.values, rows.labels]), axis=0, return_counts=True
    )

    def least(fits, unknown, rounds, time):
        options = list(_endings(spec, np.repeat(cases[fits, -1].astype(int), sizes[fits])))
        for count in range(1, len(unknown) + 1 if rounds else 0):
            for chosen in map(list, itertools.combinations(_unlocked(spec, unknown), count)):
                if (left := time - spec.prices.latencies[chosen].max()) >= 0:
                    seen = np.unique(cases[fits][:, chosen], axis=0)
                    parts = [fits & (cases[:, chosen] == values).all(axis=1) for values in seen]
                    after = [least(p, unknown - set(chosen), rounds - 1, left) for p in parts]
                    price = lam * spec.prices.costs[chosen].sum() / spec.prices.largest
                    options.append(
                        price + np.average(after, weights=[sizes[p].sum() for p in parts])
                    )
        return min(options)

    features, (rounds, time) = set(range(len(spec.prices))), spec.limits
    return least(sizes > 0, features, rounds or len(features), time or np.inf)


def objective(problem, point):
    rows = problem.data.test
    outcomes = play(point.agent, rows.values)
    error = outcomes.losses(problem.spec, rows).mean()
    return problem.spec.objective(error, outcomes.costs.mean(), point.lam)
