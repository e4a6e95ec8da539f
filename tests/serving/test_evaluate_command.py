import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.rules import class_rule
from tests.serving import clinic

# Right, wrong, right, right and unlabelled.
WORKED = """\
age,fever,glucose,iron,size,shade,diagnosis,weight,site
30,yes,8,20,3,dark,ill,1,north
30,no,8,20,3,dark,ill,5,north
30,no,5,20,0,dark,healthy,1,south
30,yes,5,20,0,dark,healthy,1,south
30,yes,5,20,0,dark,,1,south
"""


@pytest.fixture
def evaluate(cwcf, policy_file, tmp_path):
    def run(text, *options):
        (tmp_path / "new.csv").write_text(text)
        status, said, notes = cwcf(
            "evaluate", policy_file, tmp_path / "new.csv", "--json", *options
        )
        assert status == 0, notes
        return json.loads(said)

    return run


def new_rows(count, seed):
    rows = clinic.make_rows(count, seed)
    frame = pd.DataFrame([clinic.as_cells(row) for row in rows.values])
    return frame.assign(diagnosis=np.array(["healthy", "ill"])[rows.labels])


def test_scores_worked_by_hand(evaluate):
    result = evaluate(WORKED)
    assert (result["rows"], result["accuracy"], result["cost"]) == (4, 0.75, (62 + 1 + 1 + 12) / 4)
    assert (result["recall"], result["confusion"]) == ([1, 0.5], [[2, 0], [1, 1]])
    assert result["bought"] == {"age": 1, "fever": 1, "glucose": 0.5, "iron": 0.5, "scan": 0.25}
    assert result["warnings"] == ["Left out 1 row with no label."]
    assert evaluate(WORKED, "--weight-column", "weight")["error"] == pytest.approx(5 / 8)
    assert evaluate(WORKED, "--where", "site=north")["accuracy"] == 0.5
    assert evaluate(WORKED.replace("north", "true"), "--where", "site=True")["accuracy"] == 0.5


@pytest.mark.parametrize("scale", [0.01, 1, 30])
def test_mistakes_and_referrals_count_in_one_unit(evaluate, policy, policy_file, scale):
    # Training's mean weight was 10, so a referral costs 2. Only the last labelled row is referred.
    problem = clinic.make_problem(rows=20)
    spec = replace(problem.spec, rule=class_rule(problem.spec.schema, refer=0.2))
    problem = replace(problem, spec=spec, data=replace(problem.data, weight_unit=10))
    clinic.as_policy(replace(policy.agent, spec=spec), problem).save(policy_file)
    text = WORKED.replace(",1,", f",{scale},").replace("ill,5,", f"ill,{5 * scale},")
    result = evaluate(text, "--weight-column", "weight")
    assert result["error"] == pytest.approx((5 * scale + 2) / (8 * scale))
    assert result["intervals"]["error"][1] > result["error"]
    assert evaluate(text)["error"] == pytest.approx((1 + 0.2) / 4)


def test_every_where_holds_and_splits_after_its_columns_name(evaluate):
    assert evaluate(WORKED, "--where", "site=north", "--where", "weight=1")["rows"] == 1
    signs = WORKED.replace("north", "<=50K").replace("weight", "site=")
    assert evaluate(signs, "--where", "site=<=50K")["rows"] == 2
    assert evaluate(signs, "--where", "site==1")["rows"] == 3


def test_withholding(evaluate):
    result = evaluate(WORKED, "--withhold", "scan")
    assert (result["accuracy"], result["cost"]) == (0.5, (12 + 1 + 1 + 12) / 4)
    assert "It never predicts 'ill'." in result["warnings"]


@pytest.mark.parametrize("count", [30, 300, 3000])
def test_rows_like_validations_draw_no_warning(evaluate, count):
    assert evaluate(new_rows(count, seed=count).to_csv(index=False))["warnings"] == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            {"glucose": lambda rows: rows.glucose + 2},
            ["cost has drifted", "'glucose' have drifted"],
        ),
        ({"age": lambda rows: rows.age - 20}, ["'age' have drifted"]),
        ({"age": None}, ["100% are missing"]),
        ({"shade": lambda rows: rows.shade + "er"}, ["'shade' have drifted", "unseen category"]),
    ],
)
def test_drift_is_noticed(evaluate, change, expected):
    warnings = evaluate(new_rows(1500, seed=8).assign(**change).to_csv(index=False))["warnings"]
    assert len(warnings) == len(expected)
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True))


def test_more_blanks_are_drift_where_they_are_known_to_be_results_or_unavailable(evaluate):
    rows = new_rows(1500, seed=8)
    text = rows.assign(iron=None).to_csv(index=False)
    (warning,) = evaluate(text, "--blank-is-result", "iron")["warnings"]
    assert "'iron' have drifted" in warning and "100% are missing" in warning
    lost = rows.assign(size=None, shade=None)
    assert "100% are missing" in evaluate(lost.to_csv(index=False))["warnings"][1]
    # Its own records lack only the scans that it doesn't order.
    own = rows.where((rows.fever == "yes") & (rows.glucose > 7), lost)
    assert evaluate(own.to_csv(index=False))["warnings"] == []


def test_the_terminal_shows_labels_as_text(cwcf, tmp_path):
    clinic.make_policy(classes=("healthy", "\x1b[2J[red]ill"), rows=20).save(tmp_path / "policy")
    (tmp_path / "new.csv").write_text(WORKED.replace(",ill,", ",\x1b[2J[red]ill,"))
    status, said, _ = cwcf("evaluate", tmp_path / "policy", tmp_path / "new.csv")
    assert status == 0 and "0.7500" in said
    assert "\x1b" not in said and r"\x1b[2J[red]ill" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--label", "outcome"), "outcome"),
        (("--where", "site=east"), "no labelled rows where site is 'east'"),
        (("--where", "site"), "NAME=VALUE"),
        (("--where", "site=north", "--where", "Site=south"), "'site' twice"),
    ],
)
def test_refusals(cwcf, policy_file, tmp_path, options, message):
    (tmp_path / "new.csv").write_text(WORKED)
    status, _, notes = cwcf("evaluate", policy_file, tmp_path / "new.csv", *options)
    assert status == 1 and message in notes


def test_unavailable_values_are_also_scored_as_found_on_ordering(evaluate):
    assert evaluate(WORKED)["on_ordering"] is None
    # The first row now orders a scan that can't be had, and is not charged for it.
    result = evaluate(WORKED.replace("yes,8,20,3,dark", "yes,8,20,,"))
    assert result["on_ordering"] == {"accuracy": 0.5, "error": 0.5, "cost": (12 + 1 + 1 + 12) / 4}
