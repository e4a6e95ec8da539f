"""What a practitioner builds next: LightGBM on growing sets of features, stopping when sure."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cwcf_ray.agents.kinds.waterfall import WaterfallAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes, chunks
from cwcf_ray.baselines.fixed_order.subset_models import SubsetModels
from cwcf_ray.baselines.job import Job
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.spare_cores import side_by_side
from cwcf_ray.core.text import counted
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.episodes import STOP, Episodes
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.results.selection.choice import Goal

_THRESHOLDS = 60
_FEW_ROUNDS = [2, 3]
_BLOCK_ROWS = 8192


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    problem, training = job.problem, job.training
    rules = [rule for whole in _waterfalls(job) for rule in whole.rules(problem.data.validation)]
    goals = [] if job.budgets_only else [Goal(lam) for lam in training.lambdas]
    chosen = []
    for goal in [*goals, *(Goal(mean_budget=budget) for budget in training.mean_budgets)]:
        rule = goal.best(rules)
        assert rule is not None, "Buying nothing keeps to any budget."
        rule.waterfall.will_play(rule.stages, rule.threshold)
        chosen.append((goal, rule))
    for goal, rule in chosen:
        agent = rule.waterfall.cut(rule.stages, rule.threshold)
        yield OperatingPoint(
            agent,
            lam=goal.lam if goal.mean_budget is None else None,
            mean_budget=goal.mean_budget,
            detail=f"up to {counted(len(agent.order), 'feature')}",
            player=partial(rule.waterfall.play, rule.stages, rule.threshold),
        )


def _waterfalls(job: Job) -> Iterator["Waterfall"]:
    """One for each order of the features, with every stage that there is time for."""
    spec, models, prior = job.problem.spec, SubsetModels.of(job), job.problem.prior()
    wanted = models.promising
    made = models.fit([subset for subsets in wanted.values() for subset in subsets])
    fitted = {frozenset(subset): predictor for subset, predictor in made}
    for order, subsets in wanted.items():
        stages = {len(s): fitted[frozenset(s)] for s in subsets if frozenset(s) in fitted}
        for sizes in _stages_within(spec.limits, [*stages], spec.prices.prerequisites.depth):
            bought = np.array(order[: max(sizes, default=0)], np.int64)
            predictors, ends = tuple(stages[size] for size in sizes), np.array(sizes, np.int64)
            yield Waterfall(
                WaterfallAgent(spec, models.encoding, predictors, bought, ends, 0, prior)
            )


def _stages_within(
    limits: RoundLimits | None, sizes: list[int], depth: int = 0
) -> list[tuple[int, ...]]:
    """Under a limit, a few stages are spread evenly up to each last one.

    A stage takes a round, and up to `depth` more for the prerequisites in it.
    """
    choices = [tuple(sizes)]
    if limits:
        free, paid = [size for size in sizes if not size], [size for size in sizes if size]
        most = limits.max_rounds
        counts = range(most, max(0, most - depth - 1), -1) if most else _FEW_ROUNDS
        for count, last in itertools.product(counts, range(1, len(paid) + 1)):
            places = np.unique(np.ceil(np.linspace(0, last, min(count, last) + 1)[1:])).astype(int)
            choices.append((*free, *(paid[place - 1] for place in places)))
    return list(dict.fromkeys(choices))


@dataclass(frozen=True)
class StoppingRule:
    """How many of a waterfall's stages to keep and when to stop, with its validation figures."""

    waterfall: "Waterfall"
    stages: int
    threshold: float
    standing: tuple[float, float, float]


@dataclass(frozen=True)
class _Descent:
    """Rows that never stop. Arrays are (1 + stages) x rows: at the start, then after each stage."""

    beliefs: Floats
    risks: Floats
    costs: Floats
    counts: Ints
    rounds: Ints
    latencies: Floats
    # Each row's purchases in order.
    purchases: Ints

    def stops(self, threshold: float) -> Ints:
        """How many stages each row takes before its risk is under the threshold."""
        sure = self.risks < threshold
        sure[-1] = True
        return np.asarray(sure.argmax(axis=0))


class Waterfall:
    """An agent with all its stages. Any rule's outcomes follow from one descent through them."""

    def __init__(self, agent: WaterfallAgent) -> None:
        self._agent = agent
        self._descents: list[tuple[Floats, _Descent]] = []
        # The rules that will be played, once they are chosen: their stages and thresholds.
        self._rules: list[tuple[int, float]] = []

    def cut(self, stages: int, threshold: float) -> WaterfallAgent:
        agent = self._agent
        sizes, predictors = agent.sizes[:stages], agent.predictors[:stages]
        order = agent.order[: sizes.max(initial=0)]
        return replace(agent, predictors=predictors, order=order, sizes=sizes, threshold=threshold)

    def rules(self, rows: Rows) -> Iterator[StoppingRule]:
        """Every last stage with many thresholds, scored on these `rows`."""
        spec, each = self._agent.spec, np.arange(len(rows))
        descent = self._descent(rows.values, rows.charges)
        verdicts = np.array([spec.rule.verdicts(spec.task.decide(b), b) for b in descent.beliefs])
        risks = descent.risks[np.isfinite(descent.risks)]
        # Many rows can share one risk. A threshold just above it leaves nothing to rounding.
        levels = 1.001 * np.quantile(risks if len(risks) else [0], np.linspace(0, 1, _THRESHOLDS))
        for threshold in np.unique([0.0, *levels]).tolist():
            stops = descent.stops(threshold)
            for stages in range(len(verdicts)):
                at = np.minimum(stops, stages), each
                given = spec.rule.settle(verdicts[at], rows.labels)
                error, cost = spec.rule.losses_of(rows, given).mean(), descent.costs[at].mean()
                yield StoppingRule(
                    self, stages, threshold, (float(error), float(cost), spec.prices.largest)
                )

    def will_play(self, stages: int, threshold: float) -> None:
        """From now on, no row is scored at a stage that none of these rules takes it to."""
        self._rules.append((stages, threshold))

    def play(self, stages: int, threshold: float, values: Floats) -> Outcomes:
        """What `cut(stages, threshold)` does with these rows."""
        descent = self._descent(values)
        at = np.minimum(descent.stops(threshold), stages), np.arange(len(values))
        beliefs, counts = descent.beliefs[at], descent.counts[at]
        made = np.arange(counts.max()) < counts[:, None]
        purchases = np.where(made, descent.purchases[:, : counts.max()], STOP)
        answers = self._agent.spec.task.decide(beliefs)
        waiting = descent.rounds[at], descent.latencies[at]
        return Outcomes(answers, beliefs, descent.costs[at], purchases, *waiting)

    def _descent(self, values: Floats, charges: Floats | None = None) -> _Descent:
        # Every point is scored on the same few arrays of rows.
        for seen, descent in self._descents:
            if seen is values and charges is None:
                return descent
        self._descents.append((values, self._descend(values, charges)))
        return self._descents[-1][1]

    def _descend(self, values: Floats, charges: Floats | None) -> _Descent:
        episodes = Episodes(self._agent.spec.start(values, charges=charges))
        states, steps = episodes.states, []
        beliefs = np.tile(self._agent.base_rates, (len(values), 1))
        rules = self._rules or [(len(self._agent.sizes), -np.inf)]
        least_risks = np.full(len(values), np.inf)
        for count in range(max(rules)[0] + 1):
            agent = self.cut(count, 0)
            stages, wanted = agent.progress(states)
            while wanted.any():
                episodes.running = np.arange(len(values))
                episodes.step(agent.next_round(wanted, states))
                stages, wanted = agent.progress(states)
            goes_on = least_risks >= min(threshold for last, threshold in rules if last >= count)
            if count and (rows := (stages == count - 1) & goes_on).any():
                beliefs[rows] = _beliefs(agent, values, states.known, stages, rows)
            risks = agent.risks(stages, beliefs)
            least_risks = np.minimum(least_risks, risks)
            so_far = beliefs, risks, states.spent, episodes.counts, states.rounds, states.waited
            steps.append([part.copy() for part in so_far])
        beliefs, risks, costs, counts, rounds, latencies = map(np.array, zip(*steps, strict=True))
        return _Descent(beliefs, risks, costs, counts, rounds, latencies, episodes.purchases)


def _beliefs(
    agent: WaterfallAgent, values: Floats, known: Bools, stages: Ints, rows: Bools
) -> Floats:
    """Those of the `rows` that stand at the agent's last stage."""

    def believe(at: slice) -> Floats:
        return agent.beliefs(len(agent.sizes) - 1, values[at], known[at], stages[at], rows[at])

    blocks = (at for at in chunks(len(values), _BLOCK_ROWS) if rows[at].any())
    return np.concatenate(list(side_by_side(believe, blocks)))
