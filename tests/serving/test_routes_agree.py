"""With empty purchases and unexplored regions, every route buys what `play` does."""

import functools
import pickle
from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray import FetchError
from cwcf_ray.agents.rollout import play
from cwcf_ray.baselines.fixed_order.waterfall import Waterfall
from cwcf_ray.data.cells.values import convert
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.problem.support import Condition, Region
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.table import play_table
from cwcf_ray.serving.files.orders import next_orders
from cwcf_ray.serving.service.messages import Question, answer
from cwcf_ray.serving.service.replay import order_matters, replay
from tests.export import agents, support

# How the agent is made, the problem's settings, and the agent's.
KINDS = {
    "fast": (agents.fast, {}, {"members": 1}),
    "fast with a budget": (agents.fast, {"hard_budget": 1.6}, {"members": 1}),
    "rounds": (agents.fast, {"limits": RoundLimits(3), "hard_budget": 2.5}, {"members": 1}),
    "paper": (agents.paper, {}, {}),
    "subset": (agents.subset, {}, {}),
    "waterfall": (agents.waterfall, {}, {"sizes": (0, 2, 3, 5, 7)}),
    "waterfall of numbers": (agents.waterfall, {"classes": 0}, {"sizes": (2, 5)}),
    "protocol": (agents.protocol, {}, {}),
}
# For some columns, a value that splits the rows: age, dose, ward, sugar, iron and size.
SPLITS = {0: 50, 2: 1, 3: 2, 5: 0, 6: 1, 7: 0}
ROWS = 24
# `--next` can't tell which of a group was bought first, so here their fees are equal.
PRICES = PriceList(
    [
        f.model_copy(update={"discounted_cost": f.group and f.cost - 0.5})
        for f in support.PRICES.features
    ]
)


@functools.cache
def trained(kind):
    make, posed, settings = KINDS[kind]
    return make(support.make_problem(prices=PRICES, **posed), **settings)


def with_regions(agent, random):
    """A feature with a rare region is on sale until a value bars it. Others wait for a value."""
    features = []
    for feature in agent.spec.prices.features:
        others = [column for column in SPLITS if column not in feature.columns]
        conditions = tuple(
            Condition(
                column=column,
                value=SPLITS[column],
                is_category=column == 3,
                holds=random.random() < 0.5,
                share=random.choice([0.04, 0.5]),
            )
            for column in random.choice(others, random.integers(1, 3), replace=False).tolist()
        )
        regions = (Region(conditions=conditions, rows=100, recorded=0),)
        has_one = feature.cost and random.random() < 0.8
        features.append(feature.model_copy(update={"unexplored": regions if has_one else ()}))
    spec = replace(agent.spec, prices=PriceList(features))
    return support.saved(type(agent).from_arrays(spec, agent.encoding, agent.arrays()))


def with_blanks(random):
    """Only the blanks of iron, sugar and ward are results. Every row can have the scan."""
    table = support.make_table(2 * ROWS, seed=1)[0].dropna(subset="size")[:ROWS]
    for column in ("age", "serial", "dose", "shop", "size"):
        table.loc[random.random(ROWS) < 0.25, column] = None
    return table.astype(object).where(table.notna(), None)


def one_by_one(policy, answers):
    """The case is saved and taken up again at every step."""
    case = policy.start()
    while feature := case.next_feature:
        case.give(feature, answers[feature])
        case = policy.resume(case.to_json())
    assert case.explain().decision == case.decision() == policy.classify(answers.get)
    return case.decision()


def in_a_batch(policy, cases):
    """The batch is pickled after every fetch."""
    calls = []

    def fetch(feature, rows):
        calls.append(feature)
        if len(calls) % 2:
            raise TimeoutError
        return [cases[row][feature] for row in rows]

    go_on = functools.partial(policy.classify_batch, count=len(cases))
    while True:
        try:
            return go_on(fetch)
        except FetchError as error:
            go_on = pickle.loads(pickle.dumps(error.progress)).run


def served(policy, answers):
    values, in_order = {}, order_matters(policy.agent)
    while True:
        case = replay(Limits.of(policy), Question(values=values), in_order=in_order)
        reply = answer(case, case.decision())
        if not reply["next"]:
            return list(values), reply
        values[reply["next"][0]] = answers[reply["next"][0]]


def by_next_order(policy, values):
    """One feature is filled in at a time, so a round is often half done."""
    prices, filled = policy.agent.spec.prices, np.zeros(values.shape, bool)
    while True:
        orders = next_orders(Limits.of(policy), np.where(filled, values, np.nan), filled)
        if (orders.features == STOP).all():
            return orders.decisions
        filled |= orders.features[:, None] == prices.feature_of_column


def assert_alike(decision, expected):
    assert sorted(decision.bought) == sorted(expected.bought)
    assert decision.flags == expected.flags
    for name in ("label", "probabilities", "interval"):
        assert getattr(decision, name) == pytest.approx(getattr(expected, name), abs=1e-4)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_every_route_buys_what_a_table_does(kind, seed):
    random = np.random.default_rng([seed, list(KINDS).index(kind)])
    policy, table = with_regions(trained(kind), random), with_blanks(random)
    spec, rows = policy.agent.spec, table.to_dict("records")
    values = np.float32([[convert(c, row[c.name]) for c in spec.schema.columns] for row in rows])
    cases = [{f: {c: row[c] for c in own} for f, own in policy.columns.items()} for row in rows]
    played = play_table(Limits.of(policy), values)

    others = in_a_batch(policy, cases), by_next_order(policy, values)
    for answers, expected, of_batch, of_orders in zip(cases, played, *others, strict=True):
        for decision in (one_by_one(policy, answers), of_batch):
            assert_alike(decision, expected)
            assert (decision.bought, decision.rounds) == (expected.bought, expected.rounds)
            assert decision.cost == pytest.approx(expected.cost)
        assert_alike(of_orders, expected)
        bought, reply = served(policy, answers)
        assert (bought, reply["flags"]) == (expected.bought, expected.flags)
        assert reply["cost"] == pytest.approx(expected.cost)
        assert len(set(bought)) == len(bought)
    nothing = np.zeros((ROWS, len(spec.prices)), int)
    support.check(policy, table, support.exported(policy), nothing, nothing)

    assert any("came back empty" in flags.values() for flags in played.flags)
    assert played.bought != play_table(Limits.of(support.saved(trained(kind))), values).bought


def test_a_waterfalls_short_cut_gives_what_playing_it_does():
    values = support.make_problem().data.test.values.copy()
    for seed in range(12):
        random = np.random.default_rng(seed)
        whole = Waterfall(with_regions(trained("waterfall"), random).agent)
        blanked = np.where(random.random(values.shape) < 0.1, np.nan, values)
        for stages, threshold in ((3, 0.1), (5, 0.2), (5, 0.35)):
            short = whole.play(stages, threshold, blanked)
            played = play(whole.cut(stages, threshold), blanked)
            np.testing.assert_array_equal(short.purchases, played.purchases)
            np.testing.assert_allclose(short.probabilities, played.probabilities, atol=1e-6)
