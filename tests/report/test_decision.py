"""The words and figures for the person who decides, on trials that can be worked by hand."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.intervals import Estimate
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.report.cautions import OF_A_SWEEP, cautions
from cwcf_ray.report.sweep import chooser, tables
from cwcf_ray.report.sweep.chart import chart
from cwcf_ray.report.sweep.headline import plainly_against_running, plainly_over_folds
from cwcf_ray.report.sweep.page import build_report
from cwcf_ray.report.sweep.profile import Profile
from cwcf_ray.report.sweep.reason import reason
from cwcf_ray.report.sweep.simpler import simpler_answer, simpler_table
from cwcf_ray.report.sweep.warnings import plain_warnings
from cwcf_ray.report.waiting import describe_waiting, waiting_tile
from cwcf_ray.results.analysis.alternatives import alternatives
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.results.metrics.scores import Waiting
from cwcf_ray.results.trials.writer import TrialWriter
from cwcf_ray.tasks.wording import ErrorScale
from tests.report import pages
from tests.report.test_summary import PROBLEM, printed, save_recipe, save_subsets
from tests.results.support import counting_problem, priced, save, scripted
from tests.rules import class_rule


def recommended(folder):
    return Profile(analyse_run(folder).recommendation.point)


def classes(profile):
    return profile.problem.words.task.class_lines(profile.point.live)


def simpler(folder):
    analysis = analyse_run(folder)
    others = alternatives(analysis)
    return " ".join(simpler_answer(analysis, others)), simpler_table(analysis, others).rows


def test_it_names_what_is_bought_what_is_saved_and_each_classs_mistakes(folder):
    save_recipe(folder, (0.01, 4, 3), problem=counting_problem(loss_unit=40.0))
    profile = recommended(folder)
    assert profile.instruction.endswith("for each case, from x0, x1 and x2.")
    assert [tile.value for tile in profile.tiles()] == ["3.00", "70.0%", "1.60", "4.0%", "4.60"]
    common, rare = classes(profile)
    assert (common.rows, rare.rows, rare.wrong.value) == (300, 100, 0.04)
    wilson = binomtest(4, 100).proportion_ci(method="wilson")
    assert (rare.wrong.low, rare.wrong.high) == pytest.approx(wilson)


def test_a_classs_interval_counts_a_patient_once(folder):
    test = replace(PROBLEM.data.test, groups=np.arange(400) // 4)
    save_recipe(
        folder, (0.01, 4, 3), problem=replace(PROBLEM, data=replace(PROBLEM.data, test=test))
    )
    wrong = classes(recommended(folder))[1].wrong
    assert (wrong.low, wrong.high) == pytest.approx(binomtest(1, 25).proportion_ci(method="wilson"))


@pytest.fixture
def as_scripted(monkeypatch):
    monkeypatch.setattr(OperatingPoint, "with_fitted_rule", lambda point, problem: point)


@pytest.mark.usefixtures("as_scripted")
def test_a_referred_case_is_not_a_wrong_answer(folder):
    rule = class_rule(PROBLEM.spec.schema, refer=0.1)
    problem = replace(PROBLEM, spec=replace(PROBLEM.spec, rule=rule))
    guesses = scripted(problem, 10, 2)

    def play(values):
        return replace(guesses.play(values), referred=(values[:, 1] >= 3) & (values[:, 1] < 23))

    point = replace(guesses, agent=None, player=play, lam=0.01)
    writer = TrialWriter(folder, "fast", problem, "fast", 0)
    writer.add([point]).finish()
    profile = recommended(folder)
    assert [tile.value for tile in profile.tiles()][2:] == ["3.0%", "20.0%"]
    assert [(line.wrong.value, line.referred) for line in classes(profile)] == [(0.03, 0.2)] * 2


@pytest.mark.usefixtures("as_scripted")
@pytest.mark.parametrize(("wrong", "is_missed"), [(4, False), (13, False), (20, True)])
def test_a_floor_is_stated_with_a_caution_if_test_rows_clearly_miss_it(folder, wrong, is_missed):
    floor = RecallFloor(label=1, recall=0.9, confidence=0.9, rows=100, misses=5)
    problem = counting_problem(floor=floor)
    writer = TrialWriter(folder, "fast", problem, "fast", 0)
    writer.add([scripted(problem, 4, 3, test_wrong=wrong, lam=0.01)]).finish()
    analysis = analyse_run(folder)
    assert f"finds {100 - wrong}.0% of “1”, against a floor of 90%" in build_report(analysis, b"")
    assert any("under its floor" in line for line in plain_warnings(analysis)) == is_missed


def test_rounds_are_among_the_figures_when_they_are_limited(folder):
    problem = counting_problem(limits=RoundLimits(max_rounds=3))
    point = scripted(problem, 4, 3, lam=0.01)

    def play(values):
        rounds = np.where(values[:, 1] < 25, 3, 1)
        return replace(point.play(values), rounds=rounds, latencies=0.0 * rounds)

    save(folder, problem, "fast", [replace(point, player=play)])
    assert list(recommended(folder).tiles())[-1] == ("Rounds per case", "1.50", "up to 3 rounds")


@pytest.mark.parametrize(
    ("figures", "tile", "said"),
    [
        ((0, 0, None, None), "0: no case waits for a purchase", "No case waits for a purchase."),
        ((0, 0, 0, 0), "0: no case waits for a purchase", "No case waits for a purchase."),
        ((1, 1, None, None), "1: the same for every case", "Every case takes 1 round."),
        ((1, 1, 40, 40), "40.0: at most 40, in 1 round", "Every case takes 1 round. It waits 40."),
        (
            (0.9996, 1, None, None),
            "1.000: up to 1 round",
            "A case takes at most 1 round, and 99.96% need it.",
        ),
        (
            (1.5, 2, 30, 40),
            "30.0: at most 40, in up to 2 rounds",
            "A case takes up to 2 rounds, and 1.50 on average. "
            "It waits 30.0 on average, and 40 at most.",
        ),
    ],
)
def test_no_range_of_rounds_is_stated_where_there_is_none(figures, tile, said):
    waiting = Waiting(**dict(zip(Waiting.model_fields, figures, strict=True)))
    assert (": ".join(waiting_tile(waiting)[1:]), describe_waiting(waiting)) == (tile, said)


def test_the_saving_is_against_what_buying_everything_is_really_charged(folder):
    save_recipe(folder, (0.01, 4, 3))
    every = scripted(PROBLEM, 4, 10, detail="10 features")

    def with_gaps(values):
        return replace(every.play(values), costs=np.full(len(values), 6.0))

    save(folder, PROBLEM, "subset", [replace(every, player=with_gaps)])
    assert "3.00 less than the 6.00 of buying everything" in build_report(analyse_run(folder), b"")


def test_simpler_policies_are_compared_for_the_same_money(folder):
    save_recipe(folder, (0.01, 4, 3))
    save_subsets(folder)
    answer, rows = simpler(folder)
    assert answer.endswith("with it clearly has more wrong answers or a higher cost.")
    assert [row[:3] for row in rows] == [
        ["Case by case, 3.00 features on average", "3.00", "4.0%"],
        ["Fixed set of 2 features", "2.00", "20.0%"],
        ["Buying everything", "10.0", "4.0%"],
        ["Buying nothing", "0", "25.0%"],
    ]
    assert [row[3:] for row in rows[:3]] == [
        ["", "Recommended"],
        ["+16 points (+12 to +20)", "More wrong answers, but a lower cost"],
        ["0", "No clear difference in wrong answers; a higher cost"],
    ]


def test_a_policy_that_trades_wrong_answers_for_referrals_is_neither_as_good_nor_worse(folder):
    rule = class_rule(PROBLEM.spec.schema, refer=0.2)
    problem = replace(PROBLEM, spec=replace(PROBLEM.spec, rule=rule))
    save(folder, problem, "fast", [pages.point(problem, 6, 3, lam=0.01)])
    few = pages.point(problem, 9, 3, test_wrong=2, referred=20, detail="3 features")
    save(folder, problem, "subset", [few])
    assert simpler(folder)[0] == (
        "It depends. A fixed set of features has fewer wrong answers, but more referrals."
    )


def test_a_simpler_policy_that_the_reason_names_is_in_the_table_too(folder):
    save_recipe(folder, (0.05, 20, 1), (0.001, 4, 3))
    lucky = scripted(PROBLEM, 15, 1, test_wrong=4, detail="1 feature")
    save(folder, PROBLEM, "subset", [lucky, scripted(PROBLEM, 12, 3, detail="3 features")])
    assert "a fixed set of features does about as well for less" in reason(analyse_run(folder))
    answer, rows = simpler(folder)
    assert answer.startswith("Possibly.") and rows[-1][:2] == ["Fixed set of 1 feature", "1.00"]


def test_referring_every_case_is_listed_once_and_neglects_no_class(folder):
    rule = class_rule(PROBLEM.spec.schema, refer=0.2)
    problem = replace(PROBLEM, spec=replace(PROBLEM.spec, rule=rule))
    points = pages.point(problem, 3, 0, referred=100, lam=1), pages.point(problem, 3, 2, lam=0.01)
    save(folder, problem, "fast", points)
    analysis = analyse_run(folder)
    assert chooser.names(chooser.choices(analysis, [])).count("Referring every case") == 1
    assert not cautions(analysis.problem, analysis.problem.nothing, OF_A_SWEEP)


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"floor": pages.FLOOR}, "wrong answers 10.0% (likely 8.0–13.0%), at a cost of 3.00"),
        ({"refer": 0.2}, "wrong answers 10.0% (likely 8.0–13.0%) if each referred case got"),
        (pages.UNEVEN, "weighted error 0.0400 (likely 0.0300–0.0500), at a cost of 3.00"),
    ],
)
def test_the_folds_figure_is_in_the_first_screens_measure(folder, rule, said):
    spec = replace(PROBLEM.spec, rule=class_rule(PROBLEM.spec.schema, **rule))
    problem = replace(PROBLEM, spec=spec)
    save(folder, problem, "fast", [pages.point(problem, 10, 3, lam=0.01)])
    figures = {"accuracy": (0.9, 0.87, 0.92), "error": (0.04, 0.03, 0.05), "cost": (3, 3, 3)}
    means = {
        name: Estimate(value=v, low=low, high=high) for name, (v, low, high) in figures.items()
    }
    folds = SimpleNamespace(method="recommended", count=5, recipe_version=1, **means)
    (line,) = plainly_over_folds(replace(analyse_run(folder), cross_validation=[folds]))
    assert said in line


def test_the_running_policy_is_compared_in_the_first_screens_measure(folder):
    save_recipe(folder, (0.01, 4, 3))
    running = [scripted(PROBLEM, 7, 3, saved=False)]
    save(folder, PROBLEM, "running", running, key="running", outside=True)
    assert plainly_against_running(analyse_run(folder)) == (
        "The running policy has wrong answers 7.0% and cost 3.00. Against the recommended policy: "
        "more wrong answers. Difference on the same cases: wrong answers +3.0 points (+1.3 to "
        "+4.7). By the run's own goal, the recommended policy is ahead of it."
    )


def test_a_policy_that_clearly_misses_the_floor_does_not_do_as_well(folder):
    problem = counting_problem(floor=pages.FLOOR)
    save(folder, problem, "fast", [pages.point(problem, 10, 3, lam=0.01)])
    save(folder, problem, "subset", [pages.point(problem, 40, 3, detail="3 features")])
    assert simpler(folder)[1][1][-1] == "More wrong answers and a recall under the floor"


def test_a_difference_in_squared_error_is_told_as_one_in_the_typical_miss():
    miss = ErrorScale("Typical miss", 10, is_squared=True)
    # From 10 · √0.09 = 3 to 10 · √0.25 = 5.
    assert miss.difference(Estimate(value=0.16, low=0.08, high=0.24), 0.09) == "+2.0 (+1.0 to +3.0)"


def test_it_says_so_when_test_rows_find_a_simpler_policy_as_good(folder):
    save_recipe(folder, (0.01, 4, 3))
    save(folder, PROBLEM, "subset", [scripted(PROBLEM, 12, 3, test_wrong=4, detail="3 features")])
    answer, _ = simpler(folder)
    assert answer.endswith("400 test cases can tell, a fixed set of features does as well.")


def test_it_says_so_when_that_policy_is_cheaper_too(folder):
    save_recipe(folder, (0.01, 4, 3))
    save(folder, PROBLEM, "subset", [scripted(PROBLEM, 12, 1, test_wrong=4, detail="1 feature")])
    assert simpler(folder)[0].endswith("does as well. It also costs less: 1.00 against 3.00.")


def test_buying_nothing_still_uses_the_free_features(folder):
    problem = counting_problem(features=priced(*[1] * 9, 0))
    save_recipe(folder, (0.01, 4, 3), problem=problem)
    sizes = (15, 0), (12, 2)
    save(
        folder, problem, "subset", [scripted(problem, *s, detail=f"{s[1]} features") for s in sizes]
    )
    assert simpler(folder)[1][-1][:3] == ["Free features only", "0", "15.0%"]


def test_discounts_are_named_so_that_the_prices_add_up_to_the_cost(folder):
    features = priced(*[4] * 10)
    for at, group in ((0, "blood"), (1, "blood"), (2, "scan"), (9, "scan")):
        features[at] = features[at].model_copy(update={"group": group, "discounted_cost": 1.5})
    save_recipe(folder, (0.01, 4, 3), problem=counting_problem(features=features))
    assert recommended(folder).discounts() == ["x0 at 1.5", "x1 at 1.5"]


@pytest.mark.parametrize(("cheapest", "is_off"), [(1, False), (7, True)])
def test_buying_nothing_is_left_off_a_chart_that_it_would_crowd(folder, cheapest, is_off):
    save_recipe(folder, (0.02, 9, cheapest), (0.01, 6, 8), (0.001, 2, 9))
    analysis = analyse_run(folder)
    nothing, *others = chart(chooser.choices(analysis, []), 3, analysis.problem.metrics[0]).places
    assert (nothing is None) == is_off
    assert 0 < others[0].x < 12 and 80 < others[-1].x < 100
    assert all(0 <= place.low < place.y < place.high <= 100 for place in others)


def test_identical_points_are_shown_once(folder):
    save_recipe(folder, (0.05, 12, 1), (0.03, 12, 1), (0.02, 12, 1), (0.01, 4, 3), (0.001, 4, 3))
    save(folder, PROBLEM, "subset", [scripted(PROBLEM, 20, 1, detail="1 feature")])
    analysis = analyse_run(folder)
    assert [row[0] for row in tables.adaptive_table(analysis).rows] == ["0.05–0.02", "* 0.01–0.001"]
    assert printed(folder).count("0.01–0.001") == 2
    assert [point.cost("test") for point in chooser.choices(analysis, [])] == [0, 1, 3]
    assert len(analysis.points) == 7


def test_of_two_methods_that_do_the_same_the_simpler_is_shown(folder):
    save_recipe(folder, (0.05, 12, 1), (0.01, 4, 3))
    save(folder, PROBLEM, "subset", [scripted(PROBLEM, 13, 1, test_wrong=12, detail="1 feature")])
    analysis = analyse_run(folder)
    shown = chooser.choices(analysis, analysis.points)
    assert [point.method for point in shown] == ["nothing", "subset", "fast"]
