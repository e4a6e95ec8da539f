"""A feature is not bought where the records hardly ever have it."""

import numpy as np
import pytest

from cwcf_ray.agents.kinds.subset import SubsetAgent
from cwcf_ray.agents.rollout import play
from cwcf_ray.baselines.fixed_order import fixed_subset, waterfall
from cwcf_ray.baselines.job import Job
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.records.regions import is_hardly_ever
from cwcf_ray.problem.support import Condition, Region, Support
from cwcf_ray.protocol.distil import Aim, distil
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.training.fast.preparation.shortlist import choose_shortlist, narrow
from cwcf_ray.training.loop import train
from tests.records.clinic import HIGH, load, patients, records
from tests.support import make_training

COMPLETE = patients(1500)
AGE, SCREEN, PANEL, SCAN = range(4)


@pytest.fixture(scope="module")
def reflex():
    """The panel always and only follows a high screen, and nobody has had the scan."""
    return load(records(COMPLETE, routine=1, others=0).assign(scan=np.nan))


def test_the_regions_are_those_of_the_rule(reflex):
    age, screen, (panel,), (scan,) = (f.unexplored for f in reflex.spec.prices.features)
    (condition,) = panel.conditions
    assert age == screen == scan.conditions == () and panel.recorded == 0
    assert (condition.column, condition.holds) == (SCREEN, False)
    assert condition.value == pytest.approx(HIGH, abs=0.02)
    assert panel.rows == (reflex.data.train.values[:, SCREEN] <= condition.value).sum()


def test_a_region_may_be_a_category():
    table = COMPLETE.assign(age=np.resize(["north", "south", "east", "west"], len(COMPLETE)))
    problem = load(table.assign(scan=table["scan"].where(table["age"] != "west")))
    (region,) = problem.spec.prices.features[SCAN].unexplored
    (condition,) = region.conditions
    assert problem.spec.schema.columns[AGE].categories[int(condition.value)] == "west"
    assert condition.is_category and condition.holds


@pytest.mark.parametrize("seed", range(3))
def test_there_is_none_where_a_fair_share_was_ordered_everywhere(seed):
    assert not load(records(patients(1500, seed), seed=seed + 10)).spec.prices.support


@pytest.mark.parametrize(
    ("recorded", "rows", "hardly"),
    [(0, 20, False), (0, 21, True), (11, 500, True), (12, 500, False), (1000, 10**6, False)],
)
def test_what_counts_as_hardly_ever(recorded, rows, hardly):
    assert is_hardly_ever(recorded, rows) == hardly


def test_a_purchase_is_allowed_once_the_case_is_unlikely_to_be_in_a_region():
    """The third feature is unexplored where the first is over 0 (20%) and the second too (10%)."""
    conditions = [
        Condition(column=at, value=0, is_category=False, holds=True, share=share)
        for at, share in enumerate((0.2, 0.1))
    ]
    region = Region(conditions=conditions, rows=20, recorded=0)
    support = Support([(), (), (region,)], np.arange(3))
    known = np.array([[0, 0, 0], [1, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 0]], bool)
    values = np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [1, 1, 0], [1, -1, 0]], np.float32)
    allowed = support.allows(known, support.met(values))
    assert allowed[:, :2].all() and allowed[:, 2].tolist() == [True, False, True, False, True]


def test_no_kind_of_policy_buys_there_and_each_finds_the_sick(reflex):
    training = make_training([0.01], effort=0.15)
    job = Job(reflex, BaselineSettings(), training)
    agents = {
        "fast": train(reflex, training, "cpu").points[0].agent,
        "subset": max((p.agent for p in fixed_subset.operating_points(job)), key=size),
        "waterfall": next(waterfall.operating_points(job)).agent,
    }
    agents["protocol"] = distil(reflex, agents["fast"], Aim(0.01, np.inf, 4))
    paper = make_training([0.01], recipe="paper", effort=0.02)
    agents["paper"] = train(reflex, paper, "cpu").points[0].agent
    rows = load(COMPLETE).data.test
    for kind, agent in agents.items():
        ends = play(agent, rows.values)
        bought = ends.with_purchases(np.zeros(rows.values.shape, bool))
        assert not bought[:, SCAN].any(), kind
        assert not bought[rows.values[:, SCREEN] < HIGH - 0.02, PANEL].any(), kind
        # Without the panel, 15% would be wrong.
        assert kind == "paper" or ends.losses(reflex.spec, rows).mean() < 0.07, kind


def size(agent: SubsetAgent):
    return len(agent.order)


def test_a_shortlist_keeps_what_a_purchase_waits_for(reflex):
    prices = PriceList([f.model_copy(update={"cost": 1}) for f in reflex.spec.prices.features])
    shortlist = choose_shortlist(prices, np.array([0.2, 0.1, 0.6, 0.1]), 1)
    assert shortlist.tolist() == [SCREEN, PANEL]
    short = narrow(reflex, shortlist)
    states = short.spec.start(np.array([[2, 0], [-2, 0]], np.float32))
    assert not states.legal()[:, 1].any()
    states.buy(np.arange(2), np.zeros(2, int))
    assert states.legal()[:, 1].tolist() == [True, False]
