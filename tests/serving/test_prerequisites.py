"""Under random prerequisites, no route buys a feature before the round after what it requires.

`ROUTES` gives each row's rounds as a route's caller sees them, and what the route charged.
"""

import functools
from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray import CwcfError
from cwcf_ray.agents.kinds.protocol import ProtocolAgent
from cwcf_ray.agents.rollout import Rollout, play
from cwcf_ray.baselines.fixed_order.waterfall import Waterfall
from cwcf_ray.baselines.job import Job
from cwcf_ray.baselines.references import plain_network
from cwcf_ray.baselines.registry import BASELINES
from cwcf_ray.data.cells.values import convert
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.gym_env import AcquisitionEnv
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.protocol.distil import Aim, distil
from cwcf_ray.protocol.purchases import Purchases
from cwcf_ray.results.metrics.flowchart import chart
from cwcf_ray.results.selection.frontier import Point
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.live import LiveCase
from cwcf_ray.serving.files.orders import next_orders
from cwcf_ray.serving.log.exploration import ExploredCase
from cwcf_ray.serving.service.messages import Question, answer
from cwcf_ray.serving.service.replay import order_matters, replay
from cwcf_ray.settings.baselines import BaselineSettings
from tests.baselines.support import run
from tests.export import support
from tests.protocol.test_distil import Blind
from tests.results.support import TRAINING
from tests.serving import clinic
from tests.serving.test_routes_agree import KINDS, PRICES, ROWS, trained, with_blanks
from tests.training.exact import chain_problem


def random_prices(random):
    """Age is free. Each other feature may require up to two that come earlier in some order."""
    order = [0, *(1 + random.permutation(len(PRICES) - 1))]
    requires = {
        at: tuple({PRICES.names[f] for f in random.choice(order[:place], random.integers(3))})
        for place, at in enumerate(order)
        if place > 2
    }
    own = enumerate(PRICES.features)
    return PriceList([f.model_copy(update={"requires": requires.get(at, ())}) for at, f in own])


def with_steps_at_no_price(prices):
    own = ({"cost": 0} if f.requires and not f.group else {} for f in prices.features)
    return PriceList([f.model_copy(update=u) for f, u in zip(prices.features, own, strict=True)])


def with_prices(agent, prices):
    if isinstance(agent, ProtocolAgent):
        agent = replace(agent, rounds=prices.prerequisites.with_earlier(agent.rounds))
    spec = replace(agent.spec, prices=prices)
    return support.saved(type(agent).from_arrays(spec, agent.encoding, agent.arrays()))


def waiting_for(prices, **requires):
    own = ({"requires": (requires[name],)} if name in requires else {} for name in prices.names)
    return PriceList([f.model_copy(update=u) for f, u in zip(prices.features, own, strict=True)])


class Table:
    """Rows with blanks that come back empty, that are results, and that can't be had."""

    def __init__(self, policy, random):
        self.frame, spec = with_blanks(random), policy.agent.spec
        rows = self.frame.to_dict("records")
        self.values = np.float32(
            [[convert(c, r[c.name]) for c in spec.schema.columns] for r in rows]
        )
        self.cases = [
            {f: {c: r[c] for c in own} for f, own in policy.columns.items()} for r in rows
        ]
        self.absent = spec.empty(self.values) | spec.unavailable(self.values)


def paid(policy, names):
    return sorted(name for name in names if not policy.readers.named(name).free)


def by_rollout(policy, table):
    agent, rounds = policy.agent, [[] for _ in table.cases]
    rollout = Rollout(agent, agent.encoding.encode(table.values), agent.spec.start(table.values))

    def buy(rows, wanted):
        rollout.charge_round(rows, wanted)
        for row, features in zip(rows, wanted, strict=True):
            rounds[row].append(paid(policy, (PRICES.names[at] for at in features if at != STOP)))

    return rounds, rollout.finish(buy).costs


def drive(case, answers):
    rounds = []
    while wanted := list(case.wanted()):
        rounds.append(paid(case.limits.policy, (reader.name for reader in wanted)))
        for reader in wanted:
            case.give(reader, reader.read(answers[reader.name]), charged=True)
    return list(filter(None, rounds)), case.decision().cost


def by_live_case(policy, table):
    return zip(*(drive(LiveCase(Limits.of(policy)), each) for each in table.cases), strict=True)


def by_classify(policy, table):
    rounds, costs = [[] for _ in table.cases], []
    for own, answers in zip(rounds, table.cases, strict=True):
        case = policy.start()
        while names := list(case.next_features):
            own += filter(None, [paid(policy, names)])
            for name in names:
                case.give(name, answers[name])
            case = policy.resume(case.to_json())
        assert case.explain().decision == case.decision()
        costs.append(case.decision().cost)
    return rounds, costs


def by_batch(policy, table):
    rounds = [[] for _ in table.cases]

    def fetch(orders):
        for row, own in enumerate(rounds):
            own += filter(None, [paid(policy, (n for n, rows in orders.items() if row in rows))])
        return {name: [table.cases[row][name] for row in rows] for name, rows in orders.items()}

    return rounds, policy.classify_batch(fetch, ROWS, by_round=True).costs


def by_service(policy, table):
    rounds, costs = [[] for _ in table.cases], []
    for own, answers in zip(rounds, table.cases, strict=True):
        values, in_order = {}, order_matters(policy.agent)
        while True:
            # A request needn't keep the order of its purchases.
            asked = Question(values=dict(reversed(values.items())))
            case = replay(Limits.of(policy), asked, in_order=in_order)
            if not (reply := answer(case, case.decision()))["next"]:
                break
            own += filter(None, [paid(policy, reply["next"])])
            values |= {name: answers[name] for name in reply["next"]}
        costs.append(reply["cost"])
    return rounds, costs


def by_next_orders(policy, table):
    rounds, filled = [[] for _ in table.cases], np.zeros(table.values.shape, bool)
    while True:
        orders = next_orders(Limits.of(policy), np.where(filled, table.values, np.nan), filled)
        if (orders.features == STOP).all():
            return rounds, orders.decisions.costs
        for own, marks, wanted in zip(rounds, filled, orders.rounds, strict=True):
            own += filter(None, [paid(policy, (PRICES.names[at] for at in wanted if at != STOP))])
            marks |= np.isin(PRICES.feature_of_column, wanted)


ROUTES = by_rollout, by_live_case, by_classify, by_batch, by_service, by_next_orders


def assert_kept(prices, rounds, absent):
    """Returns how many purchases had a prerequisite."""
    features, count = dict(zip(prices.names, prices.features, strict=True)), 0
    for own, lacks in zip(rounds, absent, strict=True):
        can_come = {name for name, gap in zip(prices.names, lacks, strict=True) if not gap}
        had = {name for name in can_come if features[name].is_free}
        for names in own:
            assert all(had.issuperset(features[name].requires) for name in names), own
            count += sum(bool(features[name].requires) for name in names)
            had |= can_come.intersection(names)
    return count


@pytest.mark.parametrize("kind", KINDS)
def test_no_route_breaks_a_prerequisite_or_differs_from_the_others(kind):
    opened = 0
    for seed in range(3):
        random = np.random.default_rng([seed, list(KINDS).index(kind)])
        prices = random_prices(random)
        prices = with_steps_at_no_price(prices) if seed == 2 else prices
        policy = with_prices(trained(kind), prices)
        table = Table(policy, random)
        rounds, costs = by_rollout(policy, table)
        opened += assert_kept(prices, rounds, table.absent)
        for route in ROUTES[1:]:
            own_rounds, own_costs = route(policy, table)
            assert list(own_rounds) == rounds, route.__name__
            assert own_costs == pytest.approx(costs), route.__name__

        # The export is held to the library, with features that are given, unavailable or fail.
        shape = ROWS, len(prices)
        status, fails = (
            random.choice([0, 2, 3], shape, p=[0.8, 0.1, 0.1]),
            random.random(shape) < 0.1,
        )
        asked = support.check(policy, table.frame, support.exported(policy), status, fails)
        absent = table.absent | (status == 3) | (fails & (status == 0))
        for names, given, lacks in zip(asked, status == 2, absent, strict=True):
            had = {n for n, g, gap in zip(prices.names, given, lacks, strict=True) if g and not gap}
            for name in names:
                assert had.issuperset(prices.features[prices.names.index(name)].requires)
                had |= set() if lacks[prices.names.index(name)] else {name}

        explored = [drive(ExploredCase(Limits.of(policy), "a"), each)[0] for each in table.cases]
        assert_kept(prices, explored, table.absent)
        for own, more in zip(rounds, explored, strict=True):
            assert {name for each in own for name in each} <= {n for each in more for n in each}
    assert opened


def as_rounds(prices, purchases):
    return [[[prices.names[at]] for at in row if at != STOP] for row in purchases]


def test_the_environment_masks_what_is_locked():
    random = np.random.default_rng(0)
    problem = support.make_problem(prices=(prices := random_prices(random)))
    rows, owners = problem.data.test, prices.feature_of_column
    rows = Rows(rows.values[:60], rows.labels[:60])
    env, bought = AcquisitionEnv(problem, rows, np.nan_to_num, owners, 0.1), []
    for row in range(len(rows)):
        env.reset(options={"row": row})
        bought.append([])
        while len(legal := np.flatnonzero(env.action_masks()[: len(prices)])):
            bought[-1].append(random.choice(legal))
            env.step(bought[-1][-1])
    assert assert_kept(prices, as_rounds(prices, bought), problem.spec.unavailable(rows.values))
    env.reset(options={"row": 0})
    assert env.step(np.int64(prices.first_rounds.argmax()))[-1]["illegal"]


def test_a_waterfalls_short_cut_gives_what_playing_it_does():
    values = support.make_problem().data.test.values.copy()
    for seed in range(6):
        random = np.random.default_rng(seed)
        whole = Waterfall(with_prices(trained("waterfall"), random_prices(random)).agent)
        blanked = np.where(random.random(values.shape) < 0.1, np.nan, values)
        for stages, threshold in ((3, 0.1), (5, 0.2), (5, 0.35)):
            short = whole.play(stages, threshold, blanked)
            played = play(whole.cut(stages, threshold), blanked)
            np.testing.assert_array_equal(short.purchases, played.purchases)


@pytest.mark.parametrize("name", ["subset", "waterfall"])
def test_the_fixed_orders_find_the_decisive_test(folder, name):
    result = run(folder, chain_problem(2), name)
    assert (1, 4) in {(p.test.accuracy.value, p.test.cost.value) for p in result.points}


def test_a_model_on_all_features_takes_its_rounds_and_the_lazy_trees_are_left_out():
    problem = support.make_problem(prices=(prices := waiting_for(PRICES, dose="scan")))
    job = Job(problem, BaselineSettings(network_width=8, seconds=1), TRAINING)
    (point,) = plain_network.operating_points(job)
    values = problem.data.test.values
    ends, absent = point.player(values), problem.spec.unavailable(values)
    assert assert_kept(prices, as_rounds(prices, ends.purchases), absent)
    assert np.array_equal(ends.rounds, 2 - absent[:, -1])
    other_dose = values + (np.arange(values.shape[1]) == 2)
    is_same = (point.player(other_dose).probabilities == ends.probabilities).all(axis=1)
    assert np.array_equal(is_same, absent[:, -1])
    for name in ("cegb", "adapt-gbrt", "budget-prune"):
        assert "prerequisites" in BASELINES[name].refusal(chain_problem(1).spec)


@pytest.mark.parametrize("rounds", [1, 2])
def test_a_model_on_all_features_is_off_the_frontier_if_it_needs_too_many_rounds(folder, rounds):
    result = run(folder, chain_problem(1, limits=RoundLimits(rounds)), "network", seconds=0.3)
    assert Point(result, 0).keeps_limits == (rounds == 2)


@pytest.mark.parametrize(("limits", "buys"), [(None, (0, 1, 2)), (RoundLimits(2), (3,))])
def test_a_protocol_orders_the_prerequisites_that_it_never_asks_about(limits, buys):
    problem = chain_problem(2, limits=limits)
    agent = distil(problem, Blind(problem), Aim(0.01, np.inf, 3))
    ends, first = play(agent, problem.data.test.values), chart(agent, problem.data.test)
    assert (first.buys, first.questions) == (buys, 1)
    assert (ends.purchases == buys).all() and (ends.rounds == len(buys)).all()


def test_a_protocol_counts_the_round_of_a_step_at_no_price():
    spec = chain_problem(1, limits=RoundLimits(1)).spec
    spec = replace(spec, prices=with_steps_at_no_price(spec.prices))
    assert Purchases(spec, ((0,),)).further_costs(1)[1] == np.inf


@functools.cache
def scan_after(name):
    paper = clinic.make_policy(rows=100).agent
    return with_prices(paper, waiting_for(clinic.PRICES, scan=name))


def test_a_case_refuses_a_purchase_out_of_turn_but_takes_a_value_at_hand():
    case = scan_after("iron").start()
    with pytest.raises(CwcfError, match="'scan' requires 'iron', which this case doesn't have"):
        case.give("scan", clinic.ILL["scan"])
    assert (
        scan_after("iron").classify(clinic.ILL.get, known={"scan": clinic.ILL["scan"]}).label
        == "ill"
    )
    decision = scan_after("iron").classify(clinic.ILL.get, known={"iron": 20})
    assert decision.bought == ["age", "fever", "glucose", "scan"]


def test_an_explanation_names_the_prerequisite_that_could_not_be_had():
    case = scan_after("iron").start(unavailable=["iron"])
    while name := case.next_feature:
        case.give(name, clinic.ILL[name])
    assert "It could not buy scan without iron." in case.explain().reason


def test_a_purchase_cannot_join_its_prerequisites_round():
    policy = with_prices(trained("subset"), waiting_for(PRICES, ward="serial"))
    case = policy.start(known={"age": 50})
    case.give("serial", support.SERIAL)
    with pytest.raises(CwcfError, match="'ward' requires 'serial', whose round still waits"):
        case.give("ward", "a")


@pytest.mark.parametrize(
    ("limit", "first"),
    [
        ({}, ["dose", "iron", "scan", "serial", "shop", "sugar"]),
        ({"limits": RoundLimits(None, 0.3)}, ["serial"]),
        ({"hard_budget": 2.4}, ["serial"]),
    ],
)
def test_exploring_leaves_the_policy_the_time_and_money_for_its_second_round(limit, first):
    prices, subset = waiting_for(PRICES, ward="serial"), trained("subset")
    agent = replace(subset, spec=replace(subset.spec, **limit), order=np.array([1, 3]))
    policy = with_prices(agent, prices)
    table = support.make_table(20)[0].dropna().to_dict("records")[0]
    answers = {name: {c: table[c] for c in own} for name, own in policy.columns.items()}
    rounds, _ = drive(ExploredCase(Limits.of(policy), "a"), answers)
    assert rounds[0] == first and "ward" in rounds[1]
