"""A log and its labels as a sweep's rows. Nothing here trains: the manual's page does."""

import json
from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray import CostlyFeatureRegressor, CwcfError, Policy, evaluate
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.decision.loading import settings_of_rule
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.problem.records.completion import unrecorded
from cwcf_ray.problem.records.reading import with_blanks_as_results
from cwcf_ray.results.trials.records import read_result
from cwcf_ray.settings.baselines import CrossValidationSettings
from cwcf_ray.settings.problem import ProblemSettings, SourceSettings
from cwcf_ray.sweeps.logs.running import add_running
from cwcf_ray.sweeps.logs.source import find_source
from cwcf_ray.sweeps.logs.stale import _is_useless
from cwcf_ray.sweeps.trials.cross_validation import fold_problem
from tests.log import rivals
from tests.regression import houses
from tests.serving import clinic

FRAME = rivals.patients(1600)
IRON, SCAN = 3, 4


@pytest.fixture(scope="module")
def policy():
    return rivals.make_policy()


@pytest.fixture(scope="module")
def log(policy, tmp_path_factory):
    return rivals.write_log(tmp_path_factory.mktemp("log"), policy, FRAME, explore=0.2)


def source_of(log, frame=FRAME, **settings):
    settings = SourceSettings.parse({"data": log, "id": "patient"} | settings)
    return find_source(settings, labels=rivals.labels_of(frame))


def test_the_problem_is_the_running_policys_and_only_unordered_values_are_drawn(policy, log):
    problem = source_of(log, FRAME[:1500]).load()
    spec, before, train = problem.spec, policy.agent.spec, problem.data.train
    fields = {"name", "columns", "cost", "group", "discounted_cost"}
    prices = [[f.model_dump(include=fields) for f in s.prices.features] for s in (spec, before)]
    assert prices[0] == prices[1] and spec.task.unit == rivals.MISTAKE
    assert spec.schema.columns[2].missing_codes == ("-999",)
    assert sum(map(len, problem.data.parts.values())) == 1500
    assert any("awaited for 100 of 1,600 cases" in warning for warning in problem.data.warnings)
    assert not any("other values" in warning for warning in problem.data.warnings)
    # A tenth of iron's results are blank, and a tenth of the scans can't be had.
    assert (
        spec.schema.columns[IRON].blank_is_result
        and spec.schema.columns[SCAN].missing_is_unavailable
    )
    assert np.isnan(train.values[:, [IRON, SCAN]]).mean(axis=0) == pytest.approx(0.1, abs=0.04)
    assert unrecorded(spec, train).mean(axis=0) == pytest.approx([0, 0, 0.4, 0.4, 0.6], abs=0.05)


def test_the_running_policy_is_scored_exactly_at_the_sweeps_prices(policy, log, folder):
    costs = {"*": 1, "age": 0, "scan": {"cost": 7, "columns": ["size", "shade"]}}
    source = source_of(log, costs=costs, unavailable="scan")
    problem = source.load()
    assert add_running(folder, problem, source.running) is None and problem.spec.task.unit is None
    assert any("policy had --mistakes and --same-unit" in w for w in problem.data.warnings)
    _, fever, glucose, _, size, _ = problem.data.test.values.T
    scans = (fever == 1) & (glucose > 7) & ~np.isnan(size)
    scores = read_result(folder, "running").points[0].test
    assert scores.cost.value == pytest.approx((1 + 2 * fever + 7 * scans).mean())
    assert scores.accuracy.value == pytest.approx(
        ((scans & (size >= 2)) == problem.data.test.labels).mean()
    )
    fewer = source_of(log, ignore="iron")
    assert "lacks its feature 'iron'" in add_running(folder, fewer.load(first_look=True), policy)


def test_the_first_tables_rows_only_train(log, tmp_path):
    first = rivals.patients(1000, seed=1).assign(age=99.0)
    first.to_csv(tmp_path / "first.csv", index=False, sep=";", decimal=",")
    settings = {"first_table": tmp_path / "first.csv", "ignore": "patient"}
    problem = source_of(log, **settings).load(first_look=True)
    train, validation, test = problem.data.parts.values()
    assert (len(train), len(validation), len(test)) == (1960, 320, 320)
    is_first = train.values[:, 0] == 99
    assert is_first.sum() == 1000 and not unrecorded(problem.spec, train)[is_first].any()


def test_labels_in_another_spelling_keep_the_running_policys_answers(tmp_path):
    log = rivals.write_log(tmp_path / "log", rivals.make_policy(classes=(False, True)), FRAME[:300])
    first = rivals.patients(300, seed=1)
    first.assign(diagnosis=first["diagnosis"] == "ill").to_csv(tmp_path / "first.csv", index=False)
    late = FRAME[:300].assign(diagnosis=(FRAME["diagnosis"] == "ill") * 1)
    problem = source_of(log, late, first_table=tmp_path / "first.csv").load(first_look=True)
    assert [*map(str, problem.spec.schema.classes)] == ["False", "True"]
    ill = sum(rows.labels.sum() for rows in problem.data.parts.values())
    assert ill == late["diagnosis"].sum() + (first["diagnosis"] == "ill").sum()
    new = FRAME[:300].assign(diagnosis=np.array(["a", "b", "c"])[np.arange(300) % 3])
    problem = source_of(log, new, costs={"*": 1}).load(first_look=True)
    assert problem.spec.schema.classes == ("a", "b", "c")


def test_a_policy_is_never_scored_on_the_logged_cases_that_it_was_trained_on(policy, tmp_path):
    frame = FRAME[:900].assign(age=20 + np.arange(900) / 16)
    log = rivals.write_log(tmp_path / "log", policy, frame[:500])
    other = rivals.write_log(tmp_path / "other", policy, frame[:500])
    rivals.write_log(log, policy, frame[500:600])
    first = source_of(log, frame[:600]).load(first_look=True)
    made = clinic.make_problem(rows=20)
    made = replace(made, data=replace(made.data, roles=first.data.roles))
    retrained = clinic.as_policy(policy.agent, made)
    rivals.write_log(log, retrained, frame[600:])
    unseen = frame["age"].isin(first.data.test.values[:, 0]) | (frame.index >= 600)

    late = {"labels": rivals.labels_of(frame[:850]), "id": "patient"}
    costs = rivals.truth(policy, frame[:850][unseen[:850]])[1]
    for own, rival in ((retrained, None), (policy, retrained)):
        found = evaluate(own, log, against=rival, **late)
        assert (found["rows"], found["awaited"]) == (120 + 250, 50)
        assert found["cost"] == pytest.approx(costs.mean())
        assert found["warnings"][0].startswith("Left out 480 cases from the period")
    assert evaluate(policy, log, **late)["rows"] == 850
    # Another log of the same period, with the same ids.
    assert evaluate(retrained, other, **late)["rows"] == 500
    # The next sweep scores it too.
    _, validation, test = source_of(log, frame).load(first_look=True).data.parts.values()
    ages = np.append(validation.values[:, 0], test.values[:, 0])
    assert len(ages) == 168 and np.isin(ages, frame["age"][unseen]).all()


def test_the_latest_cases_test_in_a_split_by_time(log):
    test = source_of(log, time_column="time").load(first_look=True).data.test
    assert test.values[:, 0] == pytest.approx(FRAME["age"][-320:], abs=0.01)


@pytest.mark.parametrize(
    ("change", "is_useless"),
    [
        ({"glucose": 7.5}, True),
        ({"glucose": FRAME["glucose"].to_numpy()[::-1]}, True),
        ({"glucose": FRAME["glucose"] + 3}, False),
    ],
    ids=["stuck", "shuffled", "rescaled"],
)
def test_values_from_before_a_change_are_left_out(tmp_path, change, is_useless):
    frame = FRAME.where(FRAME.index.to_series() < 800, FRAME.assign(**change), axis=0)
    log = rivals.write_log(tmp_path, rivals.make_policy("blood"), frame, explore=0.3)
    problem = source_of(log).load(first_look=True)
    [note] = (warning for warning in problem.data.warnings if "other values" in warning)
    assert note.startswith("'glucose' has given other values since labelled case ")
    assert int(note.split()[8]) == pytest.approx(800, abs=80)
    fold = fold_problem(problem, 0, CrossValidationSettings(folds=3))
    for own in (problem, fold, with_blanks_as_results(problem)):
        assert own.spec.start(own.data.test.values).legal()[:, 2].any() != is_useless
    kept = source_of(log, keep_old_values=True).load(first_look=True)
    counts = [(~np.isnan(own.data.train.values[:, 2])).sum() for own in (problem, kept)]
    assert counts[0] == pytest.approx(counts[1] / 2, rel=0.15)


def test_a_feature_is_not_useless_for_having_met_no_fraud_since_it_changed():
    old, classes = np.arange(400) < 200, (np.arange(400) < 80) * 1
    scores = np.random.default_rng(0).normal(5 * classes)
    assert not _is_useless([(scores, True)], classes, old, ~old)


def test_an_explanation_says_why_a_useless_feature_was_not_bought(policy, log):
    spec = replace(source_of(log), useless=["scan"]).load(first_look=True).spec
    agent = replace(policy.agent, spec=replace(policy.agent.spec, prices=spec.prices))
    reason = clinic.as_policy(agent, clinic.make_problem(rows=20)).explain(clinic.ILL).reason
    assert "scan, which had stopped telling anything" in reason


@pytest.mark.parametrize(
    "settings",
    [
        {"class_weights": "balanced", "refer_cost": 0.3},
        {"class_weights": {"ill": 9}, "same_unit": True, "weight_column": "stake", "refer_cost": 2},
        {"min_recall": {"ill": 0.8}, "recall_confidence": 0.8},
    ],
)
def test_a_rule_is_made_again_from_its_own_settings(settings):
    def problem_of(settings):
        given = {"label": "diagnosis", "ignore": "patient", "weight_column": "stake"} | settings
        frame = FRAME.assign(stake=np.arange(1600) % 5 + 1)
        return load_problem(ProblemSettings.parse(given), data=frame, first_look=True)

    first = problem_of(settings)
    found = settings_of_rule(rule := first.spec.rule, first.data.weight_unit)
    again = problem_of({name: value for name, value in found.items() if value}).spec.rule
    assert again.task.loss == pytest.approx(rule.task.loss) and again.floor == rule.floor
    assert again.task.unit == pytest.approx(rule.task.unit)
    assert (again.referral or [0])[0] == pytest.approx((rule.referral or [0])[0])


def test_a_regression_is_estimated_and_posed_from_its_log(tmp_path, folder):
    table, prices = houses.houses(1200)
    settings = {"costs": houses.COSTS, "settings": {"fast": houses.TINY}}
    model = CostlyFeatureRegressor(**settings).fit(table[:400], prices[:400])
    cheap, rich = model.policy_for(mean_budget=0), model.policy_for(lam=0)
    frame = table.assign(patient=np.arange(1200), price=prices)[400:]
    log = rivals.write_log(tmp_path / "log", cheap, frame, explore=0.3)
    late = {"labels": frame[["patient", "price"]], "id": "patient"}
    found, truth = evaluate(rich, log, against=cheap, **late), evaluate(rich, frame, label="price")
    assert found["estimate"] and found["accuracy"] == pytest.approx(1 - found["error"])
    assert found["intervals"]["error"][0] < truth["error"] < found["intervals"]["error"][1]
    source = find_source(SourceSettings(data=log, id="patient"), labels=late["labels"])
    problem = source.load()
    add_running(folder, problem, rich)
    assert read_result(folder, "running").points[0].test.number.coverage.value > 0.75


def test_inspect_joins_late_labels_to_a_table(cwcf, tmp_path):
    FRAME.drop(columns="diagnosis").to_csv(tmp_path / "rows.csv", index=False)
    rivals.labels_of(FRAME)[:900].assign(by="me").to_csv(tmp_path / "labels.csv", index=False)
    late = "--labels", tmp_path / "labels.csv", "--id", "patient", "--label", "diagnosis"
    found = json.loads(cwcf("inspect", tmp_path / "rows.csv", *late, "--json")[1])
    assert found["rows"] == 900 and len(found["features"]) == 6


def test_the_weights_of_a_releases_policy_are_not_dropped_unsaid(policy, tmp_path):
    # Its file has their mean, but not their column.
    facts = policy.facts.model_copy(update={"roles": None, "weight_unit": 3.0})
    log = rivals.write_log(tmp_path, Policy(dump_policy(policy.agent, facts)), FRAME[:20])
    with pytest.raises(CwcfError, match=r"trained with row weights\. Name them"):
        source_of(log)


def test_what_a_log_needs_is_named(policy, log, tmp_path):
    with pytest.raises(CwcfError, match="A log has no labels"):
        find_source(SourceSettings(data=log))
    with pytest.raises(CwcfError, match="go with a log's folder"):
        find_source(SourceSettings(first_table="first.csv"))
    with pytest.raises(CwcfError, match="When labels follow from the answer"):
        source_of(log, FRAME[policy.classify_batch(FRAME).labels == "healthy"])
    weighted = rivals.write_log(tmp_path, rivals.make_policy(weighted=True), FRAME[:20])
    with pytest.raises(CwcfError, match="the labels have no column 'stake'"):
        source_of(weighted)
