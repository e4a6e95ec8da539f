"""Drift in a log without labels."""

import json

import numpy as np
import pytest

from cwcf_ray import UNAVAILABLE, CwcfError, DecisionLog
from cwcf_ray.data.log.reading import read_log
from cwcf_ray.serving.watching.changes import find_changes
from cwcf_ray.serving.watching.watch import watch
from tests.serving import clinic
from tests.serving.kinds import policy_of

COUNT = 1200


def changes(rates, seed=0):
    values = np.random.default_rng(seed).random(len(rates)) < rates
    return list(find_changes([values], 0.01, lambda before, after: abs(after - before) > 0.1))


def test_a_change_is_placed_whether_it_lasts_or_ends():
    (lasting,) = changes(np.repeat([0.2, 0.7], [5000, 100]))
    assert lasting.start == pytest.approx(5000, abs=15) and lasting.end is None
    assert (lasting.before, lasting.after) == pytest.approx((0.2, 0.7), abs=0.1)
    passing, later = changes(np.repeat([0.1, 1, 0.1, 0.5], [2000, 300, 2000, 150]))
    assert (passing.start, passing.end) == pytest.approx((2000, 2300), abs=5)
    assert later.start == pytest.approx(4300, abs=30) and later.end is None
    (fresh,) = changes(np.repeat([0.001, 1], [5120, 10]))
    assert (fresh.start, fresh.end, fresh.after) == (5120, None, 1)


def test_chance_a_slight_change_and_a_daily_cycle_raise_no_alarm():
    for seed in range(100):
        assert not changes(np.full(60 + 30 * seed, (0.01, 0.1, 0.5)[seed % 3]), seed)
    assert not changes(np.repeat([0.3, 0.36], 20_000))
    assert not changes(np.tile(np.repeat([0.2, 0.7], [700, 300]), 7))


def logged(policy, folder, fault=lambda case, at: {}, start=COUNT // 2, explore=0.0, **limits):
    with DecisionLog(policy, folder, explore=explore) as log:
        for at, row in enumerate(clinic.make_rows(COUNT, seed=9).values):
            case = clinic.as_answers(row)
            log.classify(case | (fault(case, at) if at >= start else {}), id=at, **limits)
    return read_log(folder)


def test_a_sound_log_raises_no_alarm_under_exploration_or_limits(policy, tmp_path):
    assert not watch(policy, logged(policy, tmp_path / "a", explore=0.3)).warnings
    assert not watch(policy, logged(policy, tmp_path / "b", hard_budget=20)).warnings
    assert not watch(policy, logged(policy, tmp_path / "c", known={"iron": None})).alarms


def test_the_command_names_a_stuck_vendor_first_and_shows_what_follows(
    policy, policy_file, tmp_path, cwcf
):
    logged(policy, tmp_path / "log", lambda case, at: {"glucose": 8}, explore=0.1)
    status, shown, notes = cwcf("evaluate", policy_file, tmp_path / "log")
    assert status == 0 and "1,200 cases without labels" in shown and "Exploring" in shown
    first = notes.splitlines()[1]
    assert first.startswith("warning: The values of 'glucose' have drifted since case 60")
    assert "100.0% are 8, against" in first
    told = json.loads(cwcf("evaluate", policy_file, tmp_path / "log", "--json")[1])
    kinds = {(alarm["kind"], alarm["name"]) for alarm in told["alarms"]}
    assert {("values", "glucose"), ("purchases", "scan"), ("cost", None)} <= kinds
    assert {name for _, name in kinds} == {"glucose", "scan", None}
    # Half have a fever, which costs 11 more. Half of those, and later all, order the scan.
    halves = np.reshape([(p["cost"], p["ordered"]["scan"]) for p in told["periods"]], (2, 5, 2))
    assert halves.mean(axis=1) == pytest.approx(np.array([[17.7, 0.25], [29, 0.5]]), rel=0.15)
    assert sum(period["cases"] for period in told["periods"]) == told["rows"] == COUNT


@pytest.mark.parametrize(
    ("fault", "first", "words"),
    [
        (lambda _, at: {"iron": None} if at < 800 else {}, ("blanks", "iron"), "to case 800"),
        (lambda *_: {"glucose": UNAVAILABLE}, ("failures", "glucose"), "of the orders failed"),
        (lambda *_: {"scan": [1, None]}, ("blanks", "shade"), "100.0% are blank"),
        (lambda c, _: {"scan": [c["scan"]["size"], "X"]}, ("values", "shade"), "never saw"),
    ],
)
def test_each_kind_of_fault_is_named(policy, tmp_path, fault, first, words):
    alarms = watch(policy, logged(policy, tmp_path, fault)).alarms
    alarm = next(alarm for alarm in alarms if alarm[:2] == first)
    assert words in alarm.text and alarm.first_case == pytest.approx(600, abs=25)


def test_the_answers_and_a_column_that_has_lost_its_tie_are_watched(policy, tmp_path):
    def tied_at_first(case, at):
        small = {"scan": [0, "dark"]} if at >= 600 else {}
        return small | ({} if at >= 600 else {"iron": 10 + (case["age"] - 20) / 3})

    alarms = watch(policy, logged(policy, tmp_path, tied_at_first, start=0)).alarms
    texts = {alarm.kind: alarm.text for alarm in alarms}
    assert "'age' goes with 'iron'" in texts["relation"] and "0.0% are 'ill'" in texts["answers"]


def test_a_fault_from_the_first_case_shows_against_validation(policy, tmp_path):
    watched = watch(policy, logged(policy, tmp_path, lambda *_: {"glucose": 8}, start=0))
    assert not watched.alarms and len(watched.warnings) == 2
    assert "cost has drifted" in watched.warnings[0] and "'glucose'" in watched.warnings[1]


def test_another_policys_cases_are_no_drift(policy, tmp_path):
    logged(policy, tmp_path)
    with DecisionLog(policy_of("referral"), tmp_path) as log:
        log.classify_batch([clinic.ILL] * 100, range(COUNT, COUNT + 100))
    own, other = (watch(each, read_log(tmp_path)) for each in (policy, policy_of("floor")))
    assert not own.warnings and own.notes == ["Left out 100 cases of other policies."]
    assert other.whole.cases == 100 and "wrote none of the log" in other.notes[0]


def test_a_log_of_another_task_is_refused(policy, tmp_path):
    with DecisionLog(policy, tmp_path) as log:
        log.classify(clinic.WELL, id=1)
    (file,) = tmp_path.glob("*.jsonl")
    file.write_text(file.read_text().replace('"label":"healthy"', '"label":1.5'))
    with pytest.raises(CwcfError, match="are numbers, and this policy's are classes"):
        watch(policy, read_log(tmp_path))
