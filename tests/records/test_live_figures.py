"""What is stated of a policy from past records is what it does on complete rows."""

import numpy as np
import pytest
from scipy.special import bdtr
from sklearn.ensemble import ExtraTreesClassifier

from cwcf_ray import UNAVAILABLE, CostlyFeatureClassifier, CwcfError, Policy, reprice, sweep
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes, play
from cwcf_ray.data.dataset import Rows
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.decision.floor_bound import fit_floor
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.results.metrics.live_estimate import Played
from tests.records.clinic import HIGH, PRICES, load, patients, records

COMPLETE = patients()
RECORDS = records(COMPLETE)
AGE, SCREEN, PANEL, SCAN = range(4)


def by_hand(values, cut=HIGH):
    """Screen everyone, and order the panel if that is above the cut."""
    high = values[:, SCREEN] > cut
    answers = np.where(high & (values[:, PANEL] > 0), 0, 1)
    purchases = np.column_stack([np.full(len(values), SCREEN), np.where(high, PANEL, STOP)])
    return Outcomes(answers, np.eye(2, dtype=np.float32)[answers], 2 + 10.0 * high, purchases)


def test_the_estimate_of_a_hand_worked_case():
    """Four well patients. The last two lack the screen, and their panels are high."""

    def screens(*draws):
        values = np.ones((4, len(draws), 4), np.float32)
        values[..., SCREEN] = np.transpose(draws)
        return values

    unrecorded = np.zeros((4, 4), bool)
    unrecorded[2:, SCREEN] = True
    rows = Rows(
        screens([0, 0, 1, 1])[:, 0],
        np.ones(4, int),
        unrecorded=unrecorded,
        redrawn=screens([0, 0, 0, 1]),
        hidden=screens([1, 0, 1, 1], [0, 1, 0, 1]),
    )
    spec = load(COMPLETE[:100]).spec
    played = Played.on(spec, rows, by_hand(rows.values), by_hand)
    # The draws err on 3/8, and with all hidden on 5/8. One row varies, against three, so a third
    # is unknown, whose odds are 1/2.
    scores = played.scores()
    assert scores.error.value == pytest.approx(3 / 8 + (3 / 8 - 5 / 8) / 2)
    assert scores.accuracy.value == pytest.approx(3 / 4) and scores.confusion == [[0, 0], [1, 3]]
    assert played.each_row.losses.tolist() == pytest.approx([-0.25, -0.25, 0.5, 1])
    assert scores.cost.value == pytest.approx(2 + 10 * 3 / 8) and scores.largest_cost == 12
    assert played.each_row.costs.tolist() == [2, 2, 7, 12]


def test_a_corrected_pr_auc_is_at_most_one():
    """Each draw ranks the one sick patient first, and with values hidden, one draw doesn't."""
    spec, rows = (
        load(COMPLETE[:100]).spec,
        Rows(np.ones((4, 4), np.float32), np.array([0, 1, 1, 1])),
    )

    def ends(*sick):
        chances = np.column_stack([sick, 1 - np.array(sick)])
        return Outcomes(chances.argmax(axis=1), chances, np.zeros(4), np.full((4, 1), STOP))

    drawn = [ends(0.9, 0.6, 0.1, 0.1), ends(0.9, 0.1, 0.1, 0.1)]
    hidden = [ends(0.2, 0.6, 0.6, 0.1), ends(0.9, 0.1, 0.1, 0.1)]
    assert Played(spec, rows, drawn, hidden).scores().pr_auc == 1


def test_a_policy_that_buys_only_what_was_recorded_is_scored_exactly():
    problem, rows = load(records(COMPLETE, routine=1)), load(COMPLETE).data.test
    test = problem.data.test
    estimated = Played.on(problem.spec, test, by_hand(test.values), by_hand).scores()
    assert estimated == Played(problem.spec, rows, [by_hand(rows.values)]).scores()


def test_intervals_hold_the_truth_and_are_wider_than_complete_rows_give():
    def eager(values):
        return by_hand(values, cut=0)

    held = []
    for seed in range(10):
        table = patients(1500, seed)
        problem, rows = load(records(table, routine=0.4, seed=seed + 10)), load(table).data.test
        true = Played(problem.spec, rows, [eager(rows.values)]).scores()
        test = problem.data.test
        stated = Played.on(problem.spec, test, eager(test.values), eager).scores()
        for estimate, truth in ((stated.error, true.error), (stated.cost, true.cost)):
            held.append(estimate.low <= truth.value <= estimate.high)
            assert estimate.high - estimate.low > 1.05 * (truth.high - truth.low)
    assert sum(held) >= 18


def test_a_model_that_learned_the_drawn_values_by_heart_is_not_flattered():
    """The values are noise, and only having been ordered tells the label."""
    random = np.random.default_rng(0)
    labels = random.integers(2, size=3000)
    ordered = random.random((3000, 4)) < np.where(labels, 0.5, 0.05)[:, None]
    table = COMPLETE.assign(label=labels)
    table[list(PRICES)] = np.where(ordered, random.normal(size=(3000, 4)), np.nan)
    problem = load(table, costs=None)
    train, test = problem.data.train, problem.data.test
    forest = ExtraTreesClassifier(30, random_state=0).fit(train.values, train.labels)

    def by_heart(values):
        beliefs, everything = forest.predict_proba(values), np.tile(range(4), (len(values), 1))
        return Outcomes(beliefs.argmax(axis=1), beliefs, np.full(len(values), 4.0), everything)

    error = Played.on(problem.spec, test, by_heart(test.values), by_heart).scores().error
    assert error.low < 0.5 < error.high


def test_a_feature_is_hidden_in_proportion_to_its_blanks():
    stray = np.arange(len(RECORDS)) % 21 == 0
    test = load(RECORDS.assign(scan=COMPLETE["scan"].mask(stray))).data.test
    is_hidden = (test.hidden != test.as_recorded().values[:, None]).any(axis=1)
    assert is_hidden.mean(axis=0) == pytest.approx([0, 1, 1, 4 / 21], abs=0.04)


def test_with_draws_that_agree_a_floors_threshold_is_the_usual_one():
    misses = int(np.count_nonzero(bdtr(np.arange(100), 100, 0.1) <= 0.1)) - 1
    floor = RecallFloor(label=0, recall=0.9, confidence=0.9, rows=100, misses=misses)
    chances = np.random.default_rng(0).random(100)
    assert fit_floor(floor, np.tile(chances, (5, 1)), None) == (floor, floor.threshold(chances))
    # One draw in five that is far worse is already more than the 10% of doubt that is allowed.
    unlucky = np.vstack([np.tile(chances, (4, 1)), chances / 10])
    assert fit_floor(floor, unlucky, None)[1] < floor.threshold(chances) / 2


def test_a_floor_and_a_budget_that_were_set_on_records_hold_on_complete_new_rows():
    X, new = RECORDS[list(PRICES)], patients(40_000, seed=100)
    settings = {"min_recall": {"sick": 0.9}, "mean_budget": 4.5, "effort": 0.15}
    with pytest.warns(UserWarning, match="blank_is_result"):
        model = CostlyFeatureClassifier(PRICES, **settings).fit(X, RECORDS["label"])
    assert 2 < model.decide(new[list(PRICES)][:5000]).costs.mean() <= 4.5 * 1.07

    # Its confidence is over the records that set the threshold, so other clinics' set it again.
    agents, sick = [model.policy_.agent], new.loc[new["label"] == "sick", list(PRICES)]
    for seed in range(1, 12):
        problem = load(records(patients(seed=seed), seed=seed + 50), min_recall={"sick": 0.9})
        point = OperatingPoint(agents[0].with_rule(problem.spec.rule))
        agents.append(point.with_fitted_rule(problem).agent)
    recalls = np.array(
        [(play(a, sick.to_numpy(np.float32)).predictions == 0).mean() for a in agents]
    )
    # At 90% confidence, 9 or more of 12 hold 97 times in 100. At 50%, they do 7 times.
    assert np.count_nonzero(recalls >= 0.9) >= 9 and np.median(recalls) < 0.99


@pytest.fixture(scope="module")
def swept(ray_cluster, tmp_path_factory):
    settings = {"costs": PRICES, "split_column": "split", "effort": 0.15, "quiet": True}
    settings |= {"lambdas": [0.03], "out": tmp_path_factory.mktemp("records") / "run"}
    return sweep(RECORDS, **settings), settings


def test_a_sweeps_frontier_holds_live_and_the_run_keeps_its_reading(swept, tmp_path):
    (result, settings), rows = swept, load(COMPLETE).data.test
    cheaper = reprice(result, costs=PRICES | {"panel": 5}, data=RECORDS, out=tmp_path / "cheaper")
    assert {r["method"] for r in result.rows} >= {"fast", "subset", "waterfall", "protocol"}
    for run in (result, cheaper):
        for row in (row for row in run.rows if row["policy"]):
            agent = Policy.load(f"{run.folder}/{row['policy']}").agent
            ends = play(agent, rows.values)
            assert row["test_cost"] == pytest.approx(ends.costs.mean(), rel=0.07)
            error = ends.losses(agent.spec, rows).mean()
            assert row["test_error_low"] <= error <= row["test_error_high"]
    assert sweep(RECORDS, **settings).rows == result.rows
    with pytest.raises(CwcfError, match="blank_is_result"):
        sweep(RECORDS, blank_is_result="all", **settings)


def test_a_feature_that_is_made_free_keeps_its_reading_through_two_repricings(swept, tmp_path):
    run = swept[0]
    for scan in (10, 3):
        costs = PRICES | {"panel": 0, "scan": scan}
        run = reprice(run, costs=costs, data=RECORDS, out=tmp_path / str(scan))
    case = {"age": 0, "screen": 1.5, "panel": None, "scan": 0}
    for path in {row["policy"] for row in run.rows} - {None}:
        policy = Policy.load(f"{run.folder}/{path}")
        blank = policy.classify(case.get)
        assert blank == policy.classify((case | {"panel": UNAVAILABLE}).get)
        # Half of such patients are sick, and 15% of all.
        assert blank.probabilities["sick"] > 0.03
        ends = play(policy.agent, np.array([[0, 1.5, np.nan, 0]], np.float32))
        assert ends.probabilities[0, 0] == pytest.approx(blank.probabilities["sick"], abs=1e-4)


def test_repricing_refuses_a_new_bundle(swept, tmp_path):
    costs = {"age": 0, "screen": 2, "both": {"cost": 15, "columns": ["panel", "scan"]}}
    with pytest.raises(CwcfError, match="can't change bundles"):
        reprice(swept[0], costs=costs, data=RECORDS, out=tmp_path)
