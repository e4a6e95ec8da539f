"""`--against`: the paired difference, its verdict, and what an unclear one needs."""

import json

import pytest
from scipy import stats

from cwcf_ray import CwcfError, evaluate
from cwcf_ray.decision.floor import RecallFloor
from tests.log import rivals

FRAME = rivals.patients(800).dropna(subset="size")


def against(own, other, rows=FRAME, **more):
    return evaluate(own, rows, against=other, **more)["against"]


def test_on_complete_rows_it_is_students_paired_interval(cwcf, tmp_path):
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    totals = []
    for buys in ("scan", "blood"):
        (policy := rivals.make_policy(buys)).save(tmp_path / buys)
        losses, costs = rivals.truth(policy, FRAME)
        totals.append(rivals.MISTAKE * losses + costs)
    given = tmp_path / "scan", tmp_path / "rows.csv", "--against", tmp_path / "blood"
    found = json.loads(cwcf("evaluate", *given, "--json")[1])["against"]
    assert found["total"] == pytest.approx(totals[1].mean())
    assert found["intervals"]["total"] == pytest.approx(
        stats.ttest_rel(*totals).confidence_interval()
    )
    assert "Better: this policy's total is lower by" in cwcf("evaluate", *given)[1]


@pytest.mark.parametrize(
    ("own", "other", "unit", "verdict"),
    [
        ("blood", "scan", rivals.MISTAKE, "worse"),
        ("scan", "blood", 10, "worse"),
        ("scan", "blood", None, "trade-off"),
        # The blood tests alone change no answer, and 700 rows are enough to trust that.
        ("fever", "blood", None, "better"),
        ("blood", "fever", None, "worse"),
        ("scan", "scan", None, "same"),
    ],
)
def test_the_verdict(own, other, unit, verdict):
    found = against(*(rivals.make_policy(buys, unit) for buys in (own, other)))
    assert found["verdict"] == verdict and found["needed"] is None
    assert (found["difference"]["total"] is None) == (unit is None)


def test_an_unclear_verdict_says_how_many_cases_would_settle_it():
    own, other = (rivals.make_policy(buys, unit=100) for buys in ("scan", "blood"))
    (losses, costs), (other_losses, other_costs) = (rivals.truth(p, FRAME) for p in (own, other))
    gaps, found = 100 * (losses - other_losses) + costs - other_costs, against(own, other)
    # The usual size of a sample, for a power of 80%.
    cases = (2.8 * gaps.std() / gaps.mean()) ** 2
    assert found["verdict"] == "unclear" and found["text"].startswith("Unclear: ")
    assert found["needed"]["cases"] == pytest.approx(cases, rel=0.1)


def test_a_few_rows_that_hold_no_telling_case_settle_nothing():
    healthy = FRAME[FRAME["diagnosis"] == "healthy"][:30]
    found = against(rivals.make_policy("fever"), rivals.make_policy("scan"), healthy)
    assert found["intervals"]["cost"][1] < 0 == found["difference"]["error"]
    assert found["verdict"] == "unclear"


def test_a_total_allows_for_mistakes_that_the_rows_happen_to_lack():
    found = evaluate(rivals.make_policy("fever"), FRAME[FRAME["diagnosis"] == "healthy"][:30])
    # Wilson's bound for none of 30, and the fever's price.
    assert found["error"] == 0
    assert found["intervals"]["total"] == pytest.approx([1, rivals.MISTAKE * 0.1135 + 1], rel=0.01)


def test_on_a_log_it_says_how_much_exploring_would_settle_it(tmp_path):
    own, other = (rivals.make_policy(buys, unit=135) for buys in ("scan", "blood"))
    frame = rivals.patients(3000)
    late = {"labels": rivals.labels_of(frame), "id": "patient"}
    few = against(own, other, rivals.write_log(tmp_path / "few", other, frame, 0.02), **late)
    needed = few["needed"]
    assert few["verdict"] == "unclear" and needed["cases"] > 3000 > needed["complete_cases"]
    assert f"Or explore {needed['explore']:.0%} of another 3,000 cases." in few["text"]
    enough = rivals.write_log(tmp_path / "enough", other, frame, needed["explore"])
    assert against(own, other, enough, **late)["verdict"] == "better"


def test_a_policy_is_no_better_for_missing_what_a_floor_asks_for():
    # Its misses are no part of the error, and it buys less.
    floor = RecallFloor(label=1, recall=0.6, confidence=0.9, rows=50, misses=15)
    blind, seeing = (rivals.make_policy(buys, floor=floor) for buys in ("fever", "scan"))
    found = against(blind, seeing)
    assert found["intervals"]["total"][1] < 0
    assert found["verdict"] == against(seeing, blind)["verdict"] == "trade-off"
    assert "a recall of 0.0%, under the floor of 60%" in found["text"]
    assert against(blind, rivals.make_policy("blood", floor=floor))["verdict"] == "better"


def test_both_are_charged_the_first_policys_prices():
    dearer = rivals.make_policy(prices={"scan": 80})
    found = evaluate(dearer, FRAME, against=rivals.make_policy())
    assert found["against"]["verdict"] == "same"
    assert any("different prices for 'scan'" in warning for warning in found["warnings"])


def test_policies_with_other_answers_are_refused():
    with pytest.raises(CwcfError, match="one answers 'healthy', 'ill', and the other 0, 1"):
        against(rivals.make_policy(), rivals.make_policy(classes=(0, 1)))
