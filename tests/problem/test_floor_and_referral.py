from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

from cwcf_ray import CostlyFeatureClassifier, CwcfError, Policy
from cwcf_ray.agents.kinds.subset import SubsetAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.agents.predictors.predictor import NetworkPredictor
from cwcf_ray.agents.rollout import play
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.decision.floor_bound import fit_floor
from cwcf_ray.problem.loading import fingerprint, load_problem
from cwcf_ray.results.trials.scorer import Scorer
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.storage.folder import RunFolder
from tests.baselines.support import run
from tests.serving import clinic


def patients(count=1000, seed=0):
    """Half are sick, and have an `x` that is higher by 2."""
    sick = np.arange(count) % 2
    x = np.random.default_rng(seed).normal(2 * sick)
    return pd.DataFrame({"x": x, "label": np.array(["well", "sick"])[sick]})


def posed(table, **settings):
    return load_problem(ProblemSettings.parse(settings), data=table)


def bayes(problem):
    """The true log-odds of being sick are 2x - 2."""
    spec = problem.spec
    encoding = Encoding([ColumnCode()], spec.prices)
    layer = np.float32([[2, 0], [0, 0]]), np.float32([-2, 0])
    predictor = NetworkPredictor(encoding, (layer,), np.zeros(0))
    agent = SubsetAgent(spec, encoding, predictor, np.array([0]), problem.prior())
    return OperatingPoint(agent).with_fitted_rule(problem)


def test_the_bound_allows_the_misses_of_the_binomial_table():
    # Of 100 at 10%, at most 5 happens 5.8% of the time, and at most 6, 11.7%.
    problem = posed(patients(), min_recall="sick=0.9")
    assert (problem.spec.rule.floor.rows, problem.spec.rule.floor.misses) == (100, 5)
    assert np.count_nonzero(bayes(problem).play(problem.data.floor_rows.values).predictions) == 5
    surer = posed(patients(), min_recall={"sick": 0.9}, recall_confidence=0.99)
    assert surer.spec.rule.floor.misses == 3


def test_the_floors_rows_are_in_no_split_and_change_no_validation_figure():
    problem = posed(patients(), min_recall="sick=0.9")
    data, aside = problem.data, problem.data.floor_rows
    used = np.concatenate([rows.values for rows in (data.train, data.validation, data.test)])
    assert not np.isin(aside.values, used).any()
    luckier = replace(
        problem, data=replace(data, floor_rows=replace(aside, values=aside.values + 1))
    )
    usual, lucky = (Scorer(each).score(bayes(each), "0")[0] for each in (problem, luckier))
    assert usual.validation == lucky.validation and usual.test.recall[0] > lucky.test.recall[0]
    assert fingerprint(problem) != fingerprint(luckier)


def test_over_200_tables_the_floor_fails_about_as_seldom_as_promised():
    recalls = []
    for seed in range(200):
        problem = posed(patients(600, seed), min_recall="sick=0.9")
        threshold = bayes(problem).agent.spec.rule.threshold
        recalls.append(norm.sf(1 + np.log(threshold / (1 - threshold)) / 2, loc=2))
    assert 3 <= np.count_nonzero(np.array(recalls) < 0.9) <= 28


def test_under_a_floor_the_error_is_the_other_mistakes_and_buying_nothing_raises_every_alarm():
    problem = posed(patients(), min_recall="sick=0.9")
    scorer = Scorer(problem)
    test = scorer.score(bayes(problem), "0")[0].test
    assert test.error.value == test.confusion[1][0] / 200
    facts = scorer.describe_problem()
    assert (facts.positive, facts.nothing.test.recall) == (0, [1, 0])


@pytest.mark.parametrize("option", [(), ("--withhold", "x"), ("--hard-budget", 0.5)])
def test_a_command_warns_when_its_options_void_the_floor(option, tmp_path, cwcf):
    problem, path = posed(patients(), min_recall="sick=0.9"), tmp_path / "policy.safetensors"
    clinic.as_policy(bayes(problem).agent, problem).save(path)
    (tmp_path / "new.csv").write_text("id,x\n1,0\n2,1.1\n")
    *_, said = cwcf("predict", path, tmp_path / "new.csv", "--out", tmp_path / "out.csv", *option)
    assert ("the floor on recall may not hold" in said) == bool(option)


def test_with_times_the_floors_rows_come_after_all_that_training_saw():
    table = patients().assign(day=np.random.default_rng(0).permutation(1000))
    data = posed(table.assign(x=table.day), min_recall="sick=0.9", time_column="day").data
    parts = data.train, data.validation, data.floor_rows, data.test
    for earlier, later in pairwise(parts):
        assert earlier.values.max() < later.values.min()


def test_a_floor_whose_class_the_latest_training_rows_lack_is_kept_with_a_warning(tmp_path):
    table = patients().assign(day=np.arange(1000))
    table = table[(table.label == "well") | ~table.day.between(330, 690)]
    problem = posed(table, min_recall="sick=0.8", time_column="day")
    assert "No row of 'sick' is left to choose a policy by" in problem.data.warnings[-1]
    points = run(RunFolder(tmp_path), problem, "waterfall").points
    assert points and all(point.test.recall[0] > 0.75 for point in points)


def test_a_changed_copy_of_an_agent_keeps_its_threshold():
    agent = bayes(posed(patients(), min_recall="sick=0.99", recall_confidence=0.5)).agent
    # Its log-odds of being sick are -0.4, so only the floor makes this an alarm.
    assert play(replace(agent), np.float32([[0.8]])).predictions.tolist() == [0]


def test_copies_of_a_row_count_once_towards_the_bound():
    table = patients().assign(patient=np.arange(1000))
    once, thrice = (
        posed(rows, min_recall="sick=0.9", group_column="patient")
        for rows in (table, pd.concat([table] * 3))
    )
    assert len(thrice.data.floor_rows) == 300
    assert bayes(once).agent.spec.rule.threshold == bayes(thrice).agent.spec.rule.threshold
    assert once.spec.rule.floor.misses == 5
    with pytest.raises(CwcfError, match="22 validation groups of 'sick', and there are 10"):
        posed(
            table.assign(patient=table.patient % 100), min_recall="sick=0.9", group_column="patient"
        )


def sick_visits(count, sizes, random):
    """Each visit's probability of being sick, and its patient. Frequent patients are harder."""
    visits = sizes(count, random)
    patient = np.repeat(np.arange(count), visits)
    score = (random.normal(size=count) - np.log(visits))[patient]
    return expit(score + random.normal(0, 0.5, len(patient))), patient


@pytest.mark.parametrize(
    ("sizes", "most"),
    [
        (lambda count, random: random.choice([1, 8], count, p=[0.85, 0.15]), 0.95),
        (lambda count, random: np.ceil(random.lognormal(1, 0.8, count)).astype(int), 0.95),
        # Without groups, 300 rows give a mean recall of 0.924.
        (lambda count, random: random.choice([1, 2], count, p=[0.97, 0.03]), 0.93),
    ],
)
def test_with_groups_the_floor_holds_for_rows_and_is_not_far_exceeded(sizes, most):
    random, recalls = np.random.default_rng(0), []
    new = sick_visits(30_000, sizes, random)[0]
    for _ in range(300):
        chances, groups = sick_visits(300, sizes, random)
        floor = RecallFloor(label=0, recall=0.9, confidence=0.9, rows=len(chances), misses=0)
        recalls.append(np.mean(new >= fit_floor(floor, chances[None], groups)[1]))
    assert np.mean(np.array(recalls) >= 0.9) > 0.86 and np.mean(recalls) < most


def test_a_floor_counts_each_row_once_whatever_it_weighs():
    table = patients()
    problem = posed(table.assign(w=np.exp(table.x)), min_recall="sick=0.9", weight_column="w")
    assert np.count_nonzero(bayes(problem).play(problem.data.floor_rows.values).predictions) == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_recall": "sick=0.99"}, "at least 230 validation rows of 'sick', and there are 100"),
        ({"min_recall": "ill=0.9"}, "--min-recall names 'ill', but the classes are"),
        ({"min_recall": "0.9"}, "must name the class"),
        ({"min_recall": 0.9}, "must name the class"),
        ({"recall_confidence": 0.95}, "--recall-confidence goes with --min-recall"),
        ({"min_recall": "sick=95"}, "less than 1"),
        ({"min_recall": ["sick=0.9", "well=0.5"]}, "only one class"),
        ({"positive": "ill"}, "--positive names 'ill'"),
        ({"max_latency": 5}, "needs the price file's column 'latency'"),
        ({"max_latency": 5, "costs": {"x": {"cost": 1, "latency": 6}}}, "the quickest takes 6"),
    ],
)
def test_what_cant_be_done_is_refused_by_name(settings, message):
    with pytest.raises(CwcfError, match=message):
        posed(patients(), **settings)


@pytest.mark.parametrize("option", [{"refer_cost": 0.1}, {"max_rounds": 2}])
def test_the_paper_recipe_refuses_what_it_cant_do(option):
    table, flag = patients(), "--" + next(iter(option)).replace("_", "-")
    with pytest.raises(CwcfError, match=f"The paper recipe can't use {flag}"):
        CostlyFeatureClassifier(recipe="paper", **option).fit(table[["x"]], table["label"])


def test_latencies_matter_to_a_run_only_under_a_limit(tmp_path):
    def with_latency(text, **settings):
        (tmp_path / "prices.csv").write_text(f"feature,cost,Latency (ms)\nx,1,{text}\n")
        return posed(patients(), costs=tmp_path / "prices.csv", **settings)

    assert fingerprint(with_latency("40")) == fingerprint(posed(patients()))
    assert len({fingerprint(with_latency(text, max_latency=90)) for text in ("40", "50")}) == 2
    assert any("is not used" in line for line in with_latency("slow").data.warnings)
    with pytest.raises(CwcfError, match="slow"):
        with_latency("slow", max_latency=90)


@pytest.mark.parametrize(
    "settings",
    [
        {"refer_cost": 0.2},
        {"refer_cost": 0.2, "class_weights": "balanced"},
        {"refer_cost": 20, "class_weights": {"sick": 100, "well": 100}},
    ],
)
def test_a_case_is_referred_when_a_guess_risks_more(settings, tmp_path, cwcf):
    problem = posed(patients(), **settings)
    point, rows = bayes(problem), problem.data.test
    doubtful = np.abs(2 * rows.values[:, 0] - 2) < np.log(4)
    wrong = (rows.values[:, 0] < 1) != rows.labels
    test = Scorer(problem).score(point, "0")[0].test
    assert test.referrals.share.value == doubtful.mean()
    assert test.referrals.error_on_rest.value == pytest.approx(wrong[~doubtful].mean())
    assert test.error.value == pytest.approx(np.where(doubtful, 0.2, wrong).mean())

    clinic.as_policy(point.agent, problem).save(path := tmp_path / "policy.safetensors")
    policy = Policy.load(path)
    assert [policy.classify({"x": x}.get).referred for x in (0, 1.1, 2)] == [False, True, False]
    (tmp_path / "new.csv").write_text("x\n0\n1.1\n")
    cwcf("predict", path, tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert (written.label.tolist(), written.referred.tolist()) == (["well", "sick"], [False, True])


def test_a_floor_combines_with_referral(tmp_path):
    floor_alone = posed(patients(), min_recall="sick=0.9")
    problem = posed(patients(), min_recall="sick=0.9", refer_cost=0.2)
    point, rows = bayes(problem), problem.data.test
    played, x = point.play(rows.values), rows.values[:, 0]
    assert (played.predictions == bayes(floor_alone).play(rows.values).predictions).all()
    # An alarm is referred if it is over a fifth likely to be false. Misses are the floor's affair.
    alarm, well = played.predictions == 0, rows.labels == 1
    doubtful = alarm & (2 * x - 2 < np.log(4))
    assert 0 < doubtful.sum() < alarm.sum() and (played.referred == doubtful).all()
    test = Scorer(problem).score(point, "0")[0].test
    assert test.error.value == pytest.approx(np.where(doubtful, 0.2, alarm & well).mean())
    assert test.recall[0] == alarm[~well].mean()

    clinic.as_policy(point.agent, problem).save(path := tmp_path / "policy.safetensors")
    decisions = [Policy.load(path).classify({"x": x}.get) for x in (-1, 1.1, 2)]
    told = [(decision.label, decision.referred) for decision in decisions]
    assert told == [("well", False), ("sick", True), ("sick", False)]


def test_a_policy_is_trained_for_a_floor_and_referral_together():
    table, new = patients(4000), patients(4000, seed=1)
    model = CostlyFeatureClassifier(min_recall={"sick": 0.9}, refer_cost=0.2, lam=0.01, effort=0.2)
    decisions = model.fit(table[["x"]], table["label"]).decide(new[["x"]])
    alarm, sick = decisions.labels == "sick", new["label"] == "sick"
    assert alarm[sick].mean() > 0.88
    assert sick[alarm & ~decisions.referred].mean() > 0.88 > sick[alarm].mean()


def test_a_referral_that_can_never_pay_gets_a_warning():
    assert "No case will be referred" in posed(patients(), refer_cost=5).data.warnings[-1]


def test_with_row_weights_only_the_cases_with_much_at_stake_are_referred():
    table = patients(4000)
    table["amount"] = np.random.default_rng(1).choice([1, 100], len(table))
    features, costs = table[["x", "amount"]], {"x": 0.01, "amount": 0}
    model = CostlyFeatureClassifier(costs, refer_cost=10, lam=0.001, effort=0.3)
    decisions = model.fit(features, table["label"], table["amount"]).decide(features)
    assert decisions.referred[table["amount"] == 100].mean() > 0.3
    assert decisions.referred[table["amount"] == 1].mean() < 0.01


@pytest.mark.filterwarnings("ignore:Gives the label away")
@pytest.mark.parametrize(("recipe", "effort"), [("fast", 0.15), ("paper", 0.05)])
def test_a_floor_shapes_what_is_bought_and_is_saved(recipe, effort):
    # The cheap test finds half of the sick for sure. Only the dear one finds the others.
    random = np.random.default_rng(0)
    sick = random.random(6000) < 0.1
    tests = pd.DataFrame({"cheap": sick & (random.random(6000) < 0.5), "dear": sick}) * 1.0
    model = CostlyFeatureClassifier({"cheap": 1, "dear": 10}, lam=0.2, recipe=recipe, effort=effort)
    assert model.fit(tests, sick).predict(tests)[sick].mean() < 0.6
    model.set_params(min_recall={True: 0.9}).fit(tests, sick)
    assert (model.predict(tests) == sick).all()
    assert model.policy_.agent.spec.rule.floor.recall == 0.9
