"""Who wins at each goal, and that `Policy.load`, the terminal and the report agree on it."""

import json

import pytest

from cwcf_ray import Policy
from cwcf_ray.report.sweep.page import build_report
from cwcf_ray.report.sweep.reason import reason
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.results.selection.choice import INDEX, write_index
from tests.report.test_summary import PROBLEM, lines, printed, save_recipe
from tests.results.support import counting_problem, save, scripted

# Of 400 validation rows, a lead of 1, 2, 3 and 10 points is 2.0, 2.9, 3.5 and 6.7 standard errors.


def save_waterfall(folder, *points, problem=PROBLEM, **options):
    """Each point is (λ, % wrong, features bought)."""
    made = [
        scripted(problem, wrong, buys, lam=lam, detail=f"up to {buys} features", **options)
        for lam, wrong, buys in points
    ]
    save(folder, problem, "waterfall", made)


def loaded(folder, **goal):
    write_index(folder, analyse_run(folder).index())
    return Policy.load(folder.uri, **goal).facts.method


def winners(folder):
    """For each goal. `Policy.load` must give the same."""
    comparisons = analyse_run(folder).comparisons
    methods = [comparison.winner.method for comparison in comparisons]
    goals = [comparison.goal for comparison in comparisons]
    asked = [{"mean_budget": g.mean_budget} if g.mean_budget else {"lam": g.lam} for g in goals]
    assert [loaded(folder, **goal) for goal in asked] == methods
    return methods


@pytest.mark.parametrize(
    ("wrong", "buys", "winner"),
    [
        (11, 3, "fast"),
        (9, 3, "fast"),
        (8, 3, "fast"),
        (7, 3, "waterfall"),
        # It does just the same, and is simpler.
        (10, 3, "waterfall"),
        # It errs on the same rows, and may owe its saving to them.
        (10, 2, "fast"),
        # It is dearer, but well worth that.
        (2, 6, "waterfall"),
    ],
)
def test_a_rival_must_lead_by_more_than_tuning_explains(folder, wrong, buys, winner):
    save_recipe(folder, (0.003, 10, 3))
    save_waterfall(folder, (0.003, wrong, buys))
    assert winners(folder) == [winner] and loaded(folder) == winner


def test_no_mistakes_on_either_side_leave_a_doubt(folder):
    save_recipe(folder, (0.001, 0, 3))
    save_waterfall(folder, (0.001, 0, 2))
    assert winners(folder) == ["fast"]


@pytest.mark.parametrize(
    ("wrong", "expected"),
    [
        # Its neighbours say that a lead was luck.
        ((8, 13, 8), "fff"),
        # They bear out a lead that is too small by itself, but can't give it one.
        ((18, 11, 18), "www"),
        ((20, 9, 20), "wfw"),
        # A lead beyond all doubt needs no support.
        ((0, 20, 0), "fwf"),
    ],
)
def test_neighbouring_lambdas_pool_their_evidence(folder, wrong, expected):
    save_recipe(folder, *zip((0.003, 0.002, 0.001), wrong, (3, 3, 3), strict=True))
    save_waterfall(folder, (0.002, 10, 3))
    assert "".join(method[0] for method in winners(folder)) == expected


def test_a_distant_lambda_has_no_say(folder):
    save_recipe(folder, (0.01, 5, 3), (0.001, 13, 3))
    save_waterfall(folder, (0.001, 10, 3))
    assert winners(folder) == ["fast", "waterfall"]
    notes = " ".join(printed(folder).split())
    assert "chosen over buying adaptively at 0.001." in notes


@pytest.mark.parametrize(("wrong", "winner"), [(8, "fast"), (7, "subset")])
def test_a_subset_competes_alike_for_the_sweeps_goals_and_for_others(folder, wrong, winner):
    save_recipe(folder, (0.003, 10, 3), mean_budgets=[4])
    save(folder, PROBLEM, "subset", [scripted(PROBLEM, wrong, 3, detail="3 features")])
    assert winners(folder) == [winner] * 2
    assert loaded(folder, mean_budget=5) == loaded(folder, lam=0.004) == winner


@pytest.mark.parametrize(("wrong", "winner"), [(8, "fast"), (7, "waterfall")])
def test_so_does_the_least_total(folder, wrong, winner):
    problem = counting_problem(loss_unit=400.0)
    save_recipe(folder, (0.1, 10, 3), problem=problem)
    save_waterfall(folder, (0.1, wrong, 3), problem=problem)
    assert analyse_run(folder).recommendation.reason == "total" and loaded(folder) == winner


def test_a_policy_that_spends_nothing_stands_for_buying_nothing(folder):
    save_recipe(folder, (0.003, 26, 3))
    save_waterfall(folder, (0.003, 30, 0))
    assert analyse_run(folder).comparisons[0].winner.method == "nothing"
    assert loaded(folder, lam=0.003) == "waterfall"


def test_a_run_of_an_earlier_release_keeps_its_choice(folder):
    save_recipe(folder, (0.003, 10, 3))
    save_waterfall(folder, (0.003, 9, 3))
    assert loaded(folder) == "fast"
    for name in ("results/fast-0.json", "results/waterfall-0.json"):
        folder.write_json(name, json.loads(folder.read(name)) | {"version": 5})
    assert winners(folder) == ["waterfall"] and loaded(folder) == "waterfall"


def test_an_index_of_the_first_version_chooses_by_validation_figures_alone(folder):
    save_recipe(folder, (0.003, 10, 3))
    save_waterfall(folder, (0.003, 9, 3))
    assert loaded(folder, lam=0.003) == "fast"
    entries = folder.read_json(INDEX)["policies"]
    for entry in entries:
        del entry["won"], entry["allowance"]
    folder.write_json(INDEX, {"version": 1, "policies": entries})
    assert Policy.load(folder.uri, lam=0.003).facts.method == "waterfall"


@pytest.mark.parametrize(
    ("wrong", "test_wrong", "said", "unsaid"),
    [
        (15, 15, "Validation rows chose it", "fixed order"),
        (9, 15, "a fixed order led, but by no more than luck and tuning", "On test rows"),
        (15, 2, "a fixed order does better, with wrong answers 2.0% and cost 3.00", "luck"),
        (2, 2, "it did better than buying case by case", "On test rows"),
        (2, 20, "buying case by case does better, with wrong answers 10.0%", "luck"),
        (10, 10, "It is simpler", "better"),
    ],
)
def test_the_reason_owns_up_to_what_the_tables_show(folder, wrong, test_wrong, said, unsaid):
    save_recipe(folder, (0.003, 10, 3))
    save_waterfall(folder, (0.003, wrong, 3), test_wrong=test_wrong)
    analysis = analyse_run(folder)
    why = reason(analysis)
    assert said in why and unsaid not in why
    assert why in lines(folder)[-1] and why in build_report(analysis, b"").split("<h3>")[0]


def test_it_names_a_dearer_policy_that_errs_clearly_less_on_test_rows(folder):
    dearer = scripted(PROBLEM, 10, 7, test_wrong=2, lam=0.001)
    save(folder, PROBLEM, "fast", [scripted(PROBLEM, 10, 3, lam=0.03), dearer])
    said = "another case-by-case policy does better for more, with wrong answers 2.0%"
    assert said in reason(analyse_run(folder))


def test_the_terminal_names_the_simpler_policys_file(folder):
    save_recipe(folder, (0.003, 10, 3))
    save_waterfall(folder, (0.003, 9, 3))
    path = printed(folder).split("A simpler one: ")[1].strip()
    assert Policy.load(path).facts.method == "waterfall"


def test_a_budget_gets_the_policy_made_for_it_and_not_a_cheaper_one_that_was_lucky(folder):
    points = [scripted(PROBLEM, 9, 1, lam=0.1), scripted(PROBLEM, 10, 4, mean_budget=4)]
    save(folder, PROBLEM, "fast", points, mean_budgets=[4])
    loaded(folder)
    assert Policy.load(folder.uri, mean_budget=4).facts.validation.cost == 4
    assert Policy.load(folder.uri, mean_budget=3).facts.validation.cost == 1
