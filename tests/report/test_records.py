"""What is said of past records: the assumption, the other reading, today's cost, what to try."""

import re
from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.baselines.references.telling_blanks import telling_blank
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.support import Condition, Region
from cwcf_ray.report.readings import argument, flag
from cwcf_ray.report.sweep import headline
from cwcf_ray.report.sweep.frontier_plot import frontier_plot
from cwcf_ray.report.sweep.page import build_report
from cwcf_ray.report.sweep.profile import Profile
from cwcf_ray.report.sweep.records import Records
from cwcf_ray.results.analysis.alternatives import buying_everything
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.results.metrics.past_orders import past_orders
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.sweeps.blanks import add_blank_findings
from tests.data.tables import load
from tests.report.test_screen import last_screen, screen
from tests.report.test_summary import lines, save_recipe
from tests.report.test_warnings import fitted
from tests.results.support import TRAINING, counting_problem, make_problem, priced, save, scripted


def test_nothing_is_said_of_a_complete_table(folder):
    save_recipe(folder, (0.01, 4, 3))
    add_blank_findings(folder, counting_problem())
    said = " ".join(lines(folder)) + build_report(analyse_run(folder), b"").split("</style>")[1]
    assert "blank" not in said and "today" not in said.lower()


def test_todays_practice_pays_for_what_was_recorded_and_for_blank_results(folder):
    """The fee of 4 is paid with `b` by 50% of rows, and with `a` by 10% more."""
    row = np.arange(600) % 10

    def where(has):
        return np.where(has, row, np.nan)

    table = {
        "a": where((row >= 3) & (row < 6)),
        "b": where(row < 5),
        "vendor": where(row < 2),
        "scan": where(row < 4),
        "history": row,
        "age": row,
        "label": row % 2,
        "split": np.repeat(["train", "validation", "test"], 200),
    }
    blood = {"group": "blood", "cost": 10, "discounted_cost": 6}
    costs = {"a": blood, "b": blood, "vendor": 3, "scan": 20, "history": 1, "age": 0}
    readings = {"blank_is_result": "vendor", "unavailable": "scan"}
    problem = load(table, costs=costs, split_column="split", **readings)
    save(folder, problem, "fast", [scripted(problem, 0, 2, saved=False, lam=0.01)])
    analysis = analyse_run(folder)
    assert Records.of(analysis).comparison().rows == [
        ["a", "30.0%", "100.0%", "2.20", "10.00"],
        ["b", "50.0%", "100.0%", "5.00", "6.00"],
        ["scan", "40.0%", "0.0%", "8.00", "0.00"],
        ["vendor", "100.0%", "0.0%", "3.00", "0.00"],
        ["history", "100.0%", "0.0%", "1.00", "0.00"],
        ["All", "", "", "19.20", "16.00"],
    ]
    said, page = " ".join(lines(folder)), build_report(analysis, b"")
    assert "spent 19.2 a case, and the recommended policy spends 17% less" in said
    assert "3.20 less than the 19.2 spent today" in page and "Spent today: 19.2" in page
    for text in (said, page.split('id="simpler"')[0]):
        assert "A blank in a and b was read as “not ordered”" in text
    drawn = frontier_plot(analysis).axes[0].lines
    (line,) = (line for line in drawn if "today" in line.get_label())
    assert line.get_xdata()[0] == pytest.approx(19.2)


def above(value, holds=True, column=0, is_category=False):
    return Condition(column=column, value=value, is_category=is_category, holds=holds, share=0.5)


def unexplored(feature, *conditions, rows=200):
    region = Region(conditions=conditions, rows=rows, recorded=0)
    return feature.model_copy(update={"unrecorded": 0.5, "unexplored": (region,)})


CITY = {"kind": "categorical", "categories": ("Bern", "Köln", "Lyon")}


@pytest.mark.parametrize(
    ("column", "cells", "conditions", "words"),
    [
        ({}, [0.001, 0.006, 0.0061, 1], [above(0.00605, False)], "at most 0.006"),
        ({"unit": "kg"}, [1, 4.93, 5.12, 9], [above(5.025)], "above 5 kg"),
        ({}, [1, 2, 3, 4], [above(0.5), above(3.5, False), above(1.5)], "above 1 and at most 3"),
        ({"offset": 1e9}, [1, 2, 3, 4], [above(2.5)], "above 1000000002"),
        ({"date_format": "iso"}, [1, 19723, 19724, 2e4], [above(19723.5)], "after 2024-01-01"),
        ({}, [0, 1, 0, 1], [above(0.5, False)], "0"),
        ({}, [np.nan, 1, 2, 3], [above(2.5, False)], "at most 2 or blank"),
        ({}, [np.nan, 1, 2, 3], [above(0, False)], "blank"),
        ({}, [np.nan, 1, 2, 3], [above(0)], "not blank"),
        (CITY, [0, 1, 2, 2], [above(0, False, 0, True), above(1, True, 0, True)], "“Köln”"),
        (CITY, [0, 1, 2, 2], [above(k, False, 0, True) for k in (0, 2)], "not “Bern” or “Lyon”"),
    ],
)
def test_a_region_is_worded_in_the_tables_own_units(column, cells, conditions, words):
    first, second = priced(1, 1)
    problem = make_problem(
        np.column_stack([cells * 2, np.zeros(8)]),
        np.arange(8) % 2,
        columns=[Column(name="it", **column), Column(name="test")],
        features=[first, unexplored(second, *conditions)],
    )
    assert past_orders(problem).unexplored[0].where == f"it is {words}"


@pytest.mark.parametrize(("lam", "is_worth"), [(0.1, True), (0.3, False)])
def test_an_order_is_worth_trying_if_ending_the_error_there_would_pay(folder, lam, is_worth):
    """All of the error of 0.1 is where x1 is under 10, and x3 would be bought for half the rows."""
    features = priced(*[1] * 10)
    features[3] = unexplored(features[3], above(49.5, False, 1), rows=400)
    features[4] = unexplored(features[4], above(49.5, True, 1), rows=400)
    problem = counting_problem(features=features)
    save(folder, problem, "fast", [scripted(problem, 10, 2, saved=False, lam=lam)])
    # An unfinished run can name them, and no more.
    assert "x3 where x1 is at most 49; x4 where x1 is above 49." in lines(folder)[3]
    assert "worth trying" not in lines(folder)[3]
    add_blank_findings(folder, problem)
    low, high = Records.of(analyse_run(folder)).orders
    assert low.evidence == "50.0% of cases, recorded for 0 of 400 training cases"
    assert "make 100% of" in low.outlook and "make 0% of" in high.outlook
    assert (low.is_worth_trying, high.is_worth_trying) == (is_worth, False)
    assert ("x3 where x1 is at most 49 is the most worth" in lines(folder)[3]) == is_worth
    assert ("<h3>Worth trying on a sample" in build_report(analyse_run(folder), b"")) == is_worth
    # The findings are of one policy, and no other borrows them.
    save(folder, problem, "fast", [scripted(problem, 0, 1, saved=False, lam=lam)], seed=1)
    assert analyse_run(folder).blanks is None


def test_no_barred_subset_buys_for_all_and_a_model_that_does_is_extrapolated(folder):
    random = np.random.default_rng(0)
    first, second = random.integers(10, size=600), random.normal(size=600)
    table = {"first": first, "second": np.where(first > 4, second, np.nan)}
    problem = load(table | {"label": (first > 4) & (second > 0), "never": np.full(600, np.nan)})
    run_baseline(folder, "subset", "subset", Job(problem, BaselineSettings(), TRAINING))
    save(folder, problem, "cegb", [scripted(problem, 0, 2, saved=False)])
    add_blank_findings(folder, problem)
    analysis = analyse_run(folder)
    assert Profile(analysis.recommendation.point).instruction == (
        "Buy first and second, but second only for kinds of case that the records cover."
    )
    (note,) = headline.baseline_notes(analysis)
    assert note.startswith("CEGB: ") and "extrapolated" in note
    names = {order.name for order in Records.of(analysis).orders}
    assert names == {"second where first is at most 4", "never (never recorded)"}


def test_a_barred_subset_of_all_features_does_not_buy_everything(folder):
    first, second = priced(1, 1)
    values = np.column_stack([np.arange(40) % 2, np.zeros(40)])
    for features, is_all in (
        ([first, second], True),
        ([first, unexplored(second, above(0))], False),
    ):
        problem = make_problem(values, np.arange(40) % 2, features=features)
        agent = replace(scripted(problem, 0, 0).agent, order=np.arange(2))
        save(folder, problem, "subset", [OperatingPoint(agent)])
        assert bool(buying_everything(analyse_run(folder))) == is_all


def vendor_table(kind, rows=1500, seed=0):
    random = np.random.default_rng(seed)
    score, noise, chance = random.normal(size=rows), random.normal(size=rows), random.random(rows)
    labels, blank = {
        # Its score is noise, and "no match" marks fraud.
        "telling": (chance < 0.3, (chance < 0.27) | (chance > 0.97)),
        # Its score decides, and half the rows lack it.
        "needed": (score > 0, chance < 0.5),
        "idle": (noise > 0, chance < 0.5),
    }[kind]
    return {"vendor": np.where(blank, np.nan, score), "own": noise, "label": labels}


@pytest.mark.parametrize(
    ("kind", "words"),
    [("telling", "a blank in vendor would itself tell much"), ("needed", "rather"), ("idle", "")],
)
def test_a_sweep_gives_the_other_reading_only_where_it_differs(folder, kind, words):
    problem = load(vendor_table(kind))
    run_baseline(folder, "subset", "subset", Job(problem, BaselineSettings(), TRAINING))
    add_blank_findings(folder, problem)
    analysis = analyse_run(folder)
    assert "figures are estimates" in last_screen(folder)
    for said in (
        screen(folder),
        " ".join(lines(folder)),
        build_report(analysis, b"").split('id="simpler"')[0],
    ):
        assert words in said and ("train with --blank-is-result vendor." in said) == bool(words)
    if kind == "needed":
        # A blank is charged, and leaves a coin's toss.
        scores = analysis.blanks.other_reading.as_recorded
        assert (scores.cost.value, scores.accuracy.value) == (1, pytest.approx(0.75, abs=0.06))


def test_blanks_that_come_by_chance_tell_nothing():
    tables = (vendor_table(kind, 300, seed) for kind in ("needed", "idle") for seed in range(4))
    assert not any(telling_blank(load(table)) for table in tables)


def test_so_does_fit_unless_it_was_told():
    table = vendor_table("telling", 600)
    X, y = np.column_stack([table["vendor"], table["own"]]), table["label"]
    said = fitted(X, y, effort=0.02)[1]
    assert "a blank in x0 would itself tell much" in said and "blank_is_result=['x0']" in said
    assert "not ordered" not in fitted(X, y, effort=0.02, blank_is_result=["x0"])[1]
    table = vendor_table("needed", 600)
    said = fitted(np.column_stack([table["vendor"], table["own"]]), table["label"])[1]
    figures = re.search(r"the policy has wrong answers (\S+)% rather than (\S+)%", said).groups()
    assert list(map(float, figures)) == pytest.approx([25, 2], abs=7)


def test_the_flag_can_be_pasted():
    assert flag(["a", "blood test"]) == "--blank-is-result 'a,blood test'"
    many = [f"x{at}" for at in range(9)]
    assert (flag(many), argument(many)) == ("--blank-is-result all", "blank_is_result='all'")
