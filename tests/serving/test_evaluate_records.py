"""`cwcf evaluate` on files that hold only what was ordered, against the same rows complete."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import Policy
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.data.dataset import Rows
from cwcf_ray.serving.evaluation import sample
from tests.serving import clinic

SCAN = ["size", "shade"]


def make_rows(count, seed):
    """Glucose rises with age, and is blank for nobody."""
    values = clinic.make_rows(count, seed).values
    random = np.random.default_rng(seed + 100)
    values[:, 2] = (4.5 + values[:, 0] / 20 + random.normal(0, 1, count)).clip(4, 10).round(1)
    values[:, 4:] = np.column_stack([random.uniform(0, 4, count), random.integers(2, size=count)])
    labels = (values[:, 1] == 1) & (values[:, 2] > 7) & (values[:, 4] >= 1.5)
    return Rows(values, labels.astype(np.int64))


def make_policy(validation):
    """The clinic's, with a scan that can always be had. A tenth of iron's results are blank."""
    problem = clinic.make_problem(rows=20)
    schema = problem.spec.schema
    columns = tuple(c.model_copy(update={"missing_is_unavailable": False}) for c in schema.columns)
    spec = replace(problem.spec, schema=schema.model_copy(update={"columns": columns}))
    problem = replace(problem, spec=spec, data=replace(problem.data, validation=validation))
    agent = clinic.make_policy(rows=20).agent
    ((weights, bias),) = agent.layers
    # With nothing unavailable, the network reads only the values and which are known.
    return clinic.as_policy(replace(agent, spec=spec, layers=((weights[:11], bias),)), problem)


def with_facts(policy, **facts):
    return Policy(dump_policy(policy.agent, policy.facts.model_copy(update=facts)))


@pytest.fixture(scope="module")
def policy():
    return make_policy(make_rows(1500, 0))


@pytest.fixture(scope="module")
def complete():
    rows = make_rows(2000, 1)
    frame = pd.DataFrame(map(clinic.as_cells, rows.values))
    return frame.assign(
        diagnosis=np.array(["healthy", "ill"])[rows.labels], site=np.arange(len(frame)) % 2
    )


@pytest.fixture
def run(cwcf, policy, tmp_path):
    def run(frame, *options, policy=policy):
        frame.to_parquet(tmp_path / "rows.parquet")
        policy.save(tmp_path / "policy")
        return cwcf("evaluate", tmp_path / "policy", tmp_path / "rows.parquet", *options)

    return run


@pytest.fixture
def evaluate(run):
    def evaluate(frame, *options, **policy):
        status, said, notes = run(frame, "--json", *options, **policy)
        assert status == 0, notes
        return json.loads(said)

    return evaluate


def only(frame, explored=0.0, **ordered):
    """With each feature blank but where it was ordered, or in a random share of the rows."""
    frame, kept = frame.copy(), np.random.default_rng(0).random(len(frame)) < explored
    for feature, rows in ordered.items():
        frame.loc[~(rows | kept), SCAN if feature == "scan" else feature] = None
    return frame


def own_records(frame):
    fever = frame.fever == "yes"
    return only(frame, glucose=fever, iron=fever, scan=fever & (frame.glucose > 7))


def cheaper_records(frame, explored=0.0):
    """Its rule is no box, so a small tree would find only part of it."""
    blood = (frame.fever == "yes") & (np.sin(frame.age / 3) + (frame.age - 50) / 30 > 0)
    return only(frame, explored, glucose=blood, iron=blood, scan=blood & (frame.glucose > 8))


def assert_holds(estimate, truth):
    assert estimate["estimate"]
    for name in ("cost", "error"):
        (low, high), exact = estimate["intervals"][name], truth["intervals"][name]
        assert low <= truth[name] <= high
        assert high - low > 0.9 * (exact[1] - exact[0])
    assert estimate["bought"] == pytest.approx(truth["bought"], abs=0.06)


@pytest.mark.parametrize("options", [(), ("--blank-is-result", "all"), ("--hard-budget", 20)])
def test_its_own_records_are_exact_and_show_no_drift(evaluate, complete, options):
    truth = evaluate(complete, *options)
    assert truth["estimate"] is None and "drift" not in str(truth["warnings"])
    assert evaluate(own_records(complete), *options) == truth


def test_a_policy_without_facts_of_its_purchases_sees_no_drift_in_its_own_records(
    evaluate, policy, complete
):
    old = with_facts(policy, bought_profiles=())
    assert evaluate(own_records(complete), policy=old) == evaluate(complete)


def test_real_drift_is_found_in_its_own_records(evaluate, complete):
    (warning,) = evaluate(own_records(complete.assign(size=complete["size"] / 2 + 1)))["warnings"]
    assert "'size' have drifted from validation's, among the rows that buy it" in warning


def test_values_that_training_drew_are_no_measure_of_drift(evaluate, complete):
    rows = make_rows(1500, 0)
    drawn = np.zeros(rows.values.shape, bool)
    drawn[:, 4] = rows.values[:, 1] == 0
    # Nobody without a fever had a scan, so their sizes were drawn wrongly.
    rows = replace(rows, values=np.where(drawn, np.float32(4), rows.values))
    assert "'size' have drifted" in evaluate(complete, policy=make_policy(rows))["warnings"][0]
    marked = make_policy(replace(rows, unrecorded=drawn))
    assert evaluate(complete, policy=marked)["warnings"] == []


def test_a_few_blanks_among_its_purchases_are_no_ground_to_refuse(evaluate, complete):
    records, truth = own_records(complete), evaluate(complete)
    one = records.copy()
    one.loc[((one.fever == "yes") & (one.glucose < 7)).idxmax(), "glucose"] = None
    result = evaluate(one)
    assert (result["estimate"], result["error"]) == (None, truth["error"])
    assert "1 row ordered a value that is blank" in result["warnings"][0]
    result = evaluate(only(records, scan=records.index % 10 > 0))
    assert_holds(result, truth)
    assert result["warnings"] == []
    assert evaluate(one[one.fever == "yes"].head(8).assign(glucose=[None, *range(4, 11)]))


def test_it_refuses_a_cheaper_policys_records_and_its_advice_works(run, evaluate, complete):
    status, said, notes = run(cheaper_records(complete))
    assert (status, said) == (1, "") and "never or hardly ever has them" in notes
    names = notes.split("--withhold ")[1].split(".")[0]
    assert sorted(names.split(",")) == ["glucose", "iron", "scan"]
    assert evaluate(cheaper_records(complete), "--withhold", names)["cost"] == 1
    assert evaluate(cheaper_records(complete), "--blank-is-result", names)["estimate"] is None


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--weight-column", "age", "--where", "site=1"),
        ("--hard-budget", 61.5, "--withhold", "iron"),
    ],
)
def test_with_a_random_sample_of_complete_rows_it_estimates(evaluate, complete, options):
    options = (*options, "--subgroup", "fever")
    explored = 0.1 if "--where" in options else 0.05
    truth = evaluate(complete, *options)
    result = evaluate(cheaper_records(complete, explored), *options)
    assert_holds(result, truth)
    assert "drift" not in str(result["warnings"]) and result["rows"] == truth["rows"]
    for found, true in zip(result["subgroups"], truth["subgroups"], strict=True):
        if true["measure"] == "cost":
            assert found["value"] == pytest.approx(true["value"], rel=0.15)


def test_an_estimate_says_so_and_what_it_assumes(run, complete, monkeypatch):
    monkeypatch.setattr(sample, "_ROWS", (1, 1000))
    status, said, notes = run(cheaper_records(complete, 0.2), "--subgroup", "site")
    assert status == 0 and "1,000 rows" in said and "a random sample of the 2,000 rows" in said
    assert "estimates" in said and "depended only on what was recorded" in said
    assert "orders of 'iron' are blank" in notes and "read as not ordered" in notes


def test_orders_that_followed_a_withheld_feature_bias_nothing(evaluate, complete):
    records = only(complete, 0.1, glucose=complete.age > 65)
    options = "--withhold", "age"
    truth = evaluate(complete, *options)
    assert_holds(evaluate(records, *options), truth)
    assert evaluate(records.assign(age="broken"), *options)["estimate"]


def test_an_estimate_keeps_the_share_of_results_that_are_blank(evaluate, policy, complete):
    # This one scans whoever's iron comes back blank, and nobody else.
    codes = list(policy.agent.encoding.columns)
    codes[3] = ColumnCode(form="one-hot", flags_missing=True)
    ((weights, bias),) = policy.agent.layers
    weights = weights.copy()
    weights[2:4, 4] = 0, 4
    agent = replace(
        policy.agent, encoding=Encoding(codes, clinic.PRICES), layers=((weights, bias),)
    )
    policy = Policy(dump_policy(agent, policy.facts))
    truth = evaluate(complete, policy=policy)
    assert truth["bought"]["scan"] == pytest.approx(0.05, abs=0.015)
    result = evaluate(only(complete, iron=complete.index % 3 == 0), policy=policy)
    assert result["estimate"]["unrecorded"].keys() == {"iron"}
    assert result["bought"]["scan"] == pytest.approx(0.05, abs=0.015)


def test_a_policy_that_learned_mostly_blank_results_keeps_its_reading(evaluate, complete):
    rows = make_rows(1500, 0)
    rows.values[np.arange(1500) % 10 > 0, 3] = np.nan
    result = evaluate(only(complete, iron=complete.index % 15 == 0), policy=make_policy(rows))
    assert (result["estimate"], result["warnings"]) == (None, [])


def test_a_feature_with_no_column_was_never_ordered(run, evaluate, complete):
    well = complete[complete.fever == "no"]
    result = evaluate(well.drop(columns=["iron", *SCAN]))
    assert result["cost"] == 1 and "no column for 'iron', 'scan'" in result["warnings"][0]
    status, _, notes = run(complete.drop(columns=SCAN), "--blank-is-result", "all")
    assert status == 1 and "'scan'" in notes and "with no column" in notes
    for needed in ("age", "shade"):
        status, _, notes = run(well.drop(columns=needed))
        assert status == 1 and f"There is no column {needed!r}" in notes


def test_a_misspelt_result_is_refused(run, complete):
    status, _, notes = run(complete, "--blank-is-result", "irn")
    assert status == 1 and "Did you mean 'iron'?" in notes
