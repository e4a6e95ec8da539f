"""Any policy on a log, against what it does on the same rows complete."""

from functools import partial

import numpy as np
import pytest

from cwcf_ray import UNAVAILABLE, CwcfError, DecisionLog, evaluate
from cwcf_ray.intervals import mean_interval
from cwcf_ray.problem.records.imputation import Imputer
from cwcf_ray.serving.evaluation.amounts import Amounts, Chances
from tests.log import rivals

FRAME = rivals.patients(2000).assign(site=np.arange(2000) % 2)
LATE = {"labels": FRAME[["patient", "diagnosis", "site"]], "id": "patient"}


@pytest.fixture(scope="module")
def policies():
    return {buys: rivals.make_policy(buys) for buys in ("fever", "blood", "scan")}


@pytest.fixture(scope="module")
def log(policies, tmp_path_factory):
    return rivals.write_log(tmp_path_factory.mktemp("log"), policies["blood"], FRAME, explore=0.2)


@pytest.fixture(scope="module")
def richer(policies):
    return rivals.truth(policies["scan"], FRAME)


def holds(found, name, truth):
    low, high = found["intervals"][name]
    return low <= truth <= high


@pytest.mark.parametrize("buys", ["blood", "fever"])
def test_the_running_policy_and_a_cheaper_one_are_exact_without_explorings_cost(
    policies, log, buys
):
    found, (losses, costs) = (
        evaluate(policies[buys], log, **LATE),
        rivals.truth(policies[buys], FRAME),
    )
    assert found["estimate"] is None and found["exploration"]["cost"] > 5
    assert [found["error"], found["cost"]] == pytest.approx([losses.mean(), costs.mean()])


def test_a_richer_policy_is_estimated_and_found_better(policies, log, richer):
    found = evaluate(policies["scan"], log, against=log, subgroup="site", **LATE)
    (losses, costs), against = richer, found["against"]
    total = (rivals.MISTAKE * losses + costs).mean()
    assert found["estimate"]["unrecorded"] == {"scan": pytest.approx(0.2, abs=0.03)}
    assert holds(found, "error", losses.mean()) and holds(found, "total", total)
    assert holds(found, "cost", costs.mean())
    assert holds(against, "total", total - against["total"]) and against["verdict"] == "better"
    assert found["total"] - against["total"] == pytest.approx(against["difference"]["total"])
    # The other figures agree with the corrected error.
    assert np.trace(found["confusion"]) / 2000 == pytest.approx(1 - found["error"], abs=0.003)
    errors = [row["value"] for row in found["subgroups"] if row["measure"] == "error"]
    assert np.mean(errors) == pytest.approx(found["error"])


def test_the_explored_cases_correct_draws_that_are_wrong(policies, log, richer, monkeypatch):
    def first_donor(imputer):
        """Every blank gets one healthy patient's small scan."""
        rows, blank = imputer.filled, imputer._train.blank
        donor = np.flatnonzero(~blank.any(axis=1) & (rows.values[:, 4] < 1))[0]
        return np.where(blank, donor, np.arange(len(blank))[:, None])

    monkeypatch.setattr(Imputer, "donors", first_donor)
    found, blind = evaluate(policies["scan"], log, **LATE), (FRAME["diagnosis"] == "ill").mean()
    assert abs(found["error"] - richer[0].mean()) < (blind - richer[0].mean()) / 3


def test_each_case_keeps_what_it_knew_lacked_and_could_spend(policies, tmp_path):
    frame, policy = FRAME[:200], policies["scan"]
    limits = [{"known": {"glucose": 9}}, {"unavailable": ["iron"]}, {"hard_budget": 12}, {}]
    with DecisionLog(policy, tmp_path, explore=0.3) as log:
        made = [
            log.classify(
                row | ({"glucose": UNAVAILABLE} if at % 8 == 3 else {}),
                id=row["patient"],
                **limits[at % 4],
            )
            for at, row in enumerate(frame.to_dict("records"))
        ]
    found = evaluate(policy, tmp_path, **LATE)
    assert found["estimate"] is None
    assert found["accuracy"] == np.mean([d.label for d in made] == frame["diagnosis"])
    spent = found["cost"] + found["exploration"]["cost"]
    assert spent == pytest.approx(np.mean([decision.cost for decision in made]))


def test_a_log_that_never_explored_names_what_it_lacks(policies, tmp_path):
    log = rivals.write_log(tmp_path, policies["blood"], FRAME[:300], explore=0)
    with pytest.raises(CwcfError, match=r"orders 'scan' .* --explore 0.05 .* --withhold scan"):
        evaluate(policies["scan"], log, **LATE)
    assert evaluate(policies["scan"], log, unavailable="scan", **LATE)["estimate"] is None


def test_a_few_cases_that_hold_much_of_the_stakes_must_be_recorded_too(policies, tmp_path):
    scans = ((FRAME["fever"] == "yes") & (FRAME["glucose"] > 7)).to_numpy()
    frame = FRAME.assign(stake=np.where(scans, 100, 1))[~scans | (scans.cumsum() <= 3)][:500]
    log = rivals.write_log(tmp_path, policies["blood"], frame, explore=0)
    late = {"labels": frame[["patient", "diagnosis", "stake"]], "id": "patient"}
    with pytest.raises(CwcfError, match=r"orders 'scan' \(0.6% of the cases\)"):
        evaluate(policies["scan"], log, weight_column="stake", **late)


def test_the_explored_cases_are_scored_alone_but_are_no_subgroup_of_an_estimate(policies, log):
    assert evaluate(policies["scan"], log, where="explored=true", **LATE)["estimate"] is None
    with pytest.raises(CwcfError, match="pass --where explored=true"):
        evaluate(policies["scan"], log, subgroup="explored", **LATE)


def test_explored_cases_that_were_labelled_first_stand_for_just_the_others_that_are_scored():
    # Each row loses 1 more than its draws. Half of them were explored, with a chance of 1 in 20.
    explored = np.arange(4000) < 2000
    chances = Chances.of(np.full(4000, 0.05), explored, np.ones(4000))
    amounts = Amounts(np.tile(explored * 1.0, (2, 1)), explored * 1.0, chances)
    assert amounts.value == pytest.approx(1, abs=0.01)


def test_the_correction_is_each_miss_times_its_odds_as_far_as_it_is_trusted():
    # Of 100 cases, 20 were explored with a chance of 1 in 5, and each lost 1 more than its draws.
    explored = np.arange(100) < 20
    chances = Chances.of(np.full(100, 0.2), explored, np.ones(100))
    amounts = Amounts(np.tile(explored * 1.0, (2, 1)), explored * 1.0, chances)
    assert amounts.value == pytest.approx(0.2 + 20 * 4 * 0.5 / 100)


def test_the_interval_holds_though_the_draws_are_biased_and_a_few_cases_are_dear():
    random, held = np.random.default_rng(0), 0
    for _ in range(200):
        is_dear = random.random(3000) < 0.03
        stakes, chance = np.where(is_dear, random.lognormal(4, 1, 3000), 1), 0.05 + 0.25 * is_dear
        explored, losses = random.random(3000) < 0.05, stakes * (random.random(3000) < chance)
        drawn, checks = stakes * (random.random((2, 6, 3000)) < 0.7 * chance)
        chances = Chances.of(np.full(3000, 0.05), explored, stakes)
        amounts = Amounts(np.where(explored, losses, drawn), losses - checks[:3].mean(0), chances)
        found = amounts.estimate(partial(mean_interval, weights=stakes))
        held += found.low <= losses.mean() <= found.high
    assert held >= 190
