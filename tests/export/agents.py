"""An agent of each kind for a problem, made quickly, with every input having a say."""

from dataclasses import replace

import numpy as np

from cwcf_ray.agents.kinds.protocol import ProtocolAgent, Question, tree_of_questions
from cwcf_ray.agents.kinds.subset import SubsetAgent
from cwcf_ray.agents.kinds.waterfall import WaterfallAgent
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.agents.predictors.predictor import NetworkPredictor
from cwcf_ray.agents.rollout import play
from cwcf_ray.baselines.boosted.boosting import Boosting
from cwcf_ray.baselines.boosted.model import columns_of
from cwcf_ray.baselines.time_cap import TimeCap
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.loop import train
from tests.agents.test_one_row import shaken
from tests.export.support import PRICES, SERIAL, saved
from tests.support import make_training

RAW = Encoding([ColumnCode()] * 9, PRICES)
# Iron comes before sugar, unlike in the price list, and so pays their group's fee.
ORDER = np.array([1, 2, 6, 5, 3, 4, 7])
SEEDS = range(8)


def eager(layers, by, seed=0):
    """Random weights, which favour going on."""
    *rest, (weights, bias) = shaken(layers, np.random.default_rng(seed))
    return (*rest, (weights, bias + np.float32(by)))


def most_varied(problem, agents):
    """The one whose rows differ most in what they buy."""
    values = problem.data.validation.values
    return max(agents, key=lambda agent: len(np.unique(play(agent, values).purchases, axis=0)))


def fast(problem, **settings):
    settings = {"updates": 4, "width": 16, "warm_start": False, "calibrate": False} | settings
    agent = train(problem, make_training([0.3, 0.03], fast=settings)).points[0].agent
    single = getattr(agent, "single", agent)
    own = single.predictor
    predictor = NetworkPredictor(single.encoding, eager(own.layers, 0), own.frequencies, own.cuts)
    single = replace(single, predictor=predictor, temperature=1.3, bias=np.array([0.2]))
    singles = [
        replace(single, planner=eager(single.planner, 1.5, seed), stop_lambda=lam)
        for lam in (0.2, 0.05)
        for seed in SEEDS
    ]
    if not problem.spec.limits:
        return most_varied(problem, singles)
    planners = (agent.planner._replace(layers=eager(agent.planner.layers, 0, s)) for s in SEEDS)
    return most_varied(problem, (replace(agent, single=singles[0], planner=p) for p in planners))


def for_a_budget(problem, **settings):
    agent = fast(problem, **settings)
    single = replace(getattr(agent, "single", agent), tie_spread=0.9, least_known=3)
    return replace(agent, single=single) if problem.spec.limits else single


def paper(problem, **settings):
    training = make_training([0.01], recipe="paper", paper={"updates": 4, "width": 16} | settings)
    agent = train(problem, training).points[0].agent
    agents = (replace(agent, layers=eager(agent.layers, 0, s), temperature=1.3) for s in SEEDS)
    return most_varied(problem, agents)


def trees(problem, size):
    boosting = Boosting(problem, (problem.data.train, problem.data.validation), 0, TimeCap(600))
    boosting.shape = replace(boosting.shape, iterations=15, rate=0.3)
    return boosting.predictor(columns_of(problem.spec.prices, ORDER[:size].tolist()), 600, RAW)


def subset(problem):
    return SubsetAgent(problem.spec, RAW, trees(problem, 7), ORDER, problem.prior())


def on_all_of(table, labels, **settings):
    """A policy that buys every column of any table."""
    problem = load_problem(ProblemSettings.parse(settings), data=table.assign(label=labels))
    boosting = Boosting(problem, (problem.data.train, problem.data.validation), 0, TimeCap(600))
    order, raw = np.arange(table.shape[1]), [ColumnCode()] * table.shape[1]
    encoding = Encoding(raw, problem.spec.prices)
    predictor = boosting.predictor(order, 600, encoding)
    return saved(SubsetAgent(problem.spec, encoding, predictor, order, problem.prior()))


def waterfall(problem, sizes):
    predictors = tuple(trees(problem, size) for size in sizes)
    rule = ORDER[: sizes[-1]], np.array(sizes), 0
    agent = WaterfallAgent(problem.spec, RAW, predictors, *rule, problem.prior())
    return most_varied(problem, (replace(agent, threshold=t) for t in np.geomspace(0.03, 0.8, 12)))


def protocol(problem, questions=31):
    spec = problem.spec
    random, count = np.random.default_rng(0), 2 * questions + 1
    own, columns = np.arange(count)[:, None], random.integers(0, 9, count)
    is_category = np.isin(columns, (3, 4, 8))
    # Some rows lie right on these.
    thresholds = np.float32([50, 1000, 2, 0, 0, 0, 1, 0, 0])[columns]
    thresholds[columns == 1] = SERIAL - spec.schema.columns[1].offset
    rounds = random.random((count, len(PRICES))) < 0.2
    rounds[own[:, 0], PRICES.feature_of_column[columns]] = True
    beliefs = random.dirichlet(np.ones(3), count).astype(np.float32)
    answers = beliefs.argmax(axis=1)
    if not spec.task.classes:
        beliefs, answers = beliefs[:, :2], 10 * random.random(count)
    asked = [
        Question(
            column,
            *((np.nan, (1, 3)[: 1 + (column != 8)]) if is_category[at] else (thresholds[at], ())),
            gap,
        )
        for at, (column, gap) in enumerate(zip(columns, random.random(count) < 0.5, strict=True))
    ]
    tree, at = tree_of_questions(asked[:questions] + [None] * (questions + 1), 2 * own + [1, 2])
    by_node = rounds & (own < questions), answers, beliefs, random.random(count) < 0.5
    return ProtocolAgent(spec, RAW, tree, *(each[at] for each in by_node))
