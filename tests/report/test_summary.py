import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from cwcf_ray.api.sweep import open_sweep
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.tables import to_csv
from cwcf_ray.intervals import Estimate
from cwcf_ray.report.sweep import headline
from cwcf_ray.report.sweep.summary import print_summary, summarise
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.storage.manifest import Manifest
from tests.results.support import counting_problem, save, scripted

PROBLEM = counting_problem()


def save_subsets(folder, problem=PROBLEM):
    sizes = ((20, 2), (10, 5), (4, 10))
    points = [scripted(problem, wrong, k, detail=f"{k} features") for wrong, k in sizes]
    save(folder, problem, "subset", points)


def save_recipe(folder, *points, problem=PROBLEM, **details):
    """Each point is (λ, % wrong, features bought)."""
    made = [scripted(problem, wrong, buys, lam=lam) for lam, wrong, buys in points]
    save(folder, problem, "fast", made, **details)


def marked(summary, column):
    return [(row["method"], row["validation_cost"]) for row in summary.rows if row[column]]


def printed(folder):
    console = Console(file=io.StringIO(), width=80)
    print_summary(analyse_run(folder), console)
    return console.file.getvalue()


def lines(folder):
    return headline.headline(analyse_run(folder))


def command(folder):
    analysis = analyse_run(folder)
    policy = analysis.recommendation.point.result.policy
    return policy and headline.command(analysis, policy)


def test_frontier_csv_starts_with_its_fixed_columns_and_holds_plain_numbers(folder):
    save_recipe(folder, (0.01, 10, 2))
    header, first, last = csv.reader(io.StringIO(to_csv(open_sweep(folder.uri).rows)))
    assert header[:9] == [
        *("method", "lambda", "seed", "validation_accuracy", "validation_cost"),
        *("test_accuracy", "test_cost", "on_frontier", "policy"),
    ]
    assert first[:8] == ["fast", "0.01", "0", "0.9", "2.0", "0.9", "2.0", "true"]
    assert folder.exists(first[8])
    assert last[:9] == ["nothing", "", "", "0.75", "0.0", "0.75", "0.0", "true", ""]
    assert float(first[header.index("test_objective")]) == pytest.approx(0.12)


def test_validation_rows_mark_the_frontier_and_the_knee(folder):
    save_recipe(folder, (0.03, 12, 1), (0.01, 4, 3), (0.001, 4, 7))
    save_subsets(folder)
    summary = open_sweep(folder.uri)
    assert marked(summary, "on_frontier") == [("fast", 1), ("fast", 3), ("nothing", 0)]
    assert ("subset", 5) in marked(summary, "on_method_frontier")
    assert marked(summary, "recommended") == [("fast", 3)]
    assert "96.0% accuracy" in lines(folder)[0] and "30% of the full cost" in lines(folder)[0]
    assert "of 10 features" in lines(folder)[1]
    assert "is ahead of the fixed subset" in lines(folder)[3] and "-0.070" in lines(folder)[3]
    assert "lambda-0.01.safetensors" in command(folder)


def test_test_rows_choose_nothing(folder):
    lucky = scripted(PROBLEM, 9, 3, test_wrong=0, lam=0.01)
    unlucky = scripted(PROBLEM, 5, 3, test_wrong=40, lam=0.01)
    save(folder, PROBLEM, "fast", [lucky], seed=0)
    save(folder, PROBLEM, "fast", [unlucky], seed=1)
    save_subsets(folder)
    summary = open_sweep(folder.uri)
    for column in ("on_frontier", "on_method_frontier", "chosen", "recommended"):
        assert [r["seed"] for r in summary.rows if r[column] and r["method"] == "fast"] == [1]
    assert "is behind the fixed subset" in summary.headline
    # J is 0.03 and 0.43.
    assert "0.230 ± 0.3" in printed(folder)


def test_the_subset_is_recommended_when_buying_adaptively_is_not_ahead(folder):
    save_recipe(folder, (0.001, 4, 10))
    save_subsets(folder)
    summary = open_sweep(folder.uri)
    assert marked(summary, "recommended") == [("subset", 10)]
    assert "No difference from the fixed subset can be detected" in summary.headline
    assert "10-features.safetensors" in command(folder)


@pytest.mark.parametrize(
    ("wrong", "recommended", "verdict"),
    [
        # The recipe's J is 0.07, and the best subset's 0.14.
        (4, ("waterfall", 3), "No difference from the waterfall can be detected"),
        (1, ("waterfall", 3), "is behind the waterfall"),
        (
            9,
            ("fast", 3),
            "is ahead of the waterfall: it changes the objective at λ = 0.01 by -0.05",
        ),
        (12, ("fast", 3), "is ahead of the fixed subset"),
    ],
)
def test_the_verdict_is_against_the_better_rival(folder, wrong, recommended, verdict):
    save_recipe(folder, (0.01, 4, 3))
    save_subsets(folder)
    points = [scripted(PROBLEM, wrong, 3, lam=lam, detail="up to 3 features") for lam in (1, 0.01)]
    save(folder, PROBLEM, "waterfall", points)
    summary = open_sweep(folder.uri)
    assert marked(summary, "recommended") == [recommended] and verdict in summary.headline
    assert "lambda-0.01.safetensors" in command(folder)
    assert max(len(line) for line in printed(folder).splitlines() if folder.uri not in line) <= 80


def test_validation_rows_choose_the_rival(folder):
    save_recipe(folder, (0.01, 4, 3))
    save_subsets(folder)
    save(folder, PROBLEM, "waterfall", [scripted(PROBLEM, 12, 3, test_wrong=0, lam=0.01)])
    assert "is ahead of the fixed subset" in open_sweep(folder.uri).headline


def test_a_mean_budget_picks_the_best_policy_within_it(folder):
    save_recipe(folder, (0.03, 12, 1), (0.01, 8, 3), (0.001, 1, 7), mean_budgets=[5])
    save_subsets(folder)
    summary = open_sweep(folder.uri)
    assert marked(summary, "recommended") == [("fast", 3)]
    assert "error within budget 5 by -0.020" in summary.headline


def test_each_budget_that_is_far_from_spent_is_named_with_the_cause(folder):
    aims = {"mean_budget": 2.1}, {"mean_budget": 9, "why_unspent": "No more helps."}
    points = [scripted(PROBLEM, 12, 2, **aims[0]), scripted(PROBLEM, 8, 3, **aims[1])]
    save(folder, PROBLEM, "fast", points)
    note = "budget of 9 spends 3.00 on validation rows, and leaves 6.00 unspent. No more helps."
    assert note in open_sweep(folder.uri).headline
    assert note in " ".join(printed(folder).split()) and printed(folder).count("unspent") == 1
    summarise(folder)
    assert note in folder.read("report.html").decode()


def test_a_budget_that_no_policy_meets_recommends_buying_nothing(folder):
    save_recipe(folder, (0.03, 12, 1), mean_budgets=[0.5])
    summary = open_sweep(folder.uri)
    assert marked(summary, "recommended") == [("nothing", 0)] and command(folder) is None


def test_the_least_total_is_marked_when_mistakes_and_prices_share_a_unit(folder):
    problem = counting_problem(loss_unit=40.0)
    save_recipe(folder, (0.03, 12, 1), (0.01, 4, 3), (0.001, 0, 7), problem=problem)
    save_subsets(folder, problem)
    summary = open_sweep(folder.uri)
    assert [row["test_total"] for row in summary.rows[:3]] == pytest.approx([5.8, 4.6, 7])
    assert marked(summary, "least_total") == marked(summary, "recommended") == [("fast", 3)]
    assert "a row costs 4.60 in total" in lines(folder)[0]


def test_the_loss_matrix_and_not_accuracy_drives_the_frontier(folder):
    problem = counting_problem(loss=[[0, 0.01], [1, 0]])
    save_recipe(folder, (0.001, 10, 2), problem=problem)
    summary = open_sweep(folder.uri)
    fast, nothing = summary.rows
    assert fast["validation_accuracy"] > nothing["validation_accuracy"] == 0.25
    assert marked(summary, "on_frontier") == [("nothing", 0)]


def test_a_point_over_the_hard_budget_is_off_the_frontier(folder):
    problem = counting_problem(hard_budget=3.0)
    save_recipe(folder, (0.01, 10, 3), problem=problem)
    save(folder, problem, "network", [scripted(problem, 0, 10, saved=False)])
    assert marked(open_sweep(folder.uri), "on_frontier") == [("fast", 3), ("nothing", 0)]


def test_a_class_that_is_never_predicted_draws_a_warning(folder):
    point = scripted(PROBLEM, 0, 1, lam=0.01)
    timid = replace(point, player=lambda values: point.play(values * (np.arange(10) > 0)))
    save(folder, PROBLEM, "fast", [timid])
    (warning,) = open_sweep(folder.uri).warnings
    assert "never predicts “1”" in warning and "--class-weights" in warning


def test_purchases_that_come_back_missing_are_counted(folder):
    problem = counting_problem()
    problem.data.test.values[:, 3] = np.nan
    save_recipe(folder, (0.01, 10, 4), problem=problem)
    summary = open_sweep(folder.uri)
    assert summary.rows[0]["test_missing_share"] == 0.25
    assert "25.0% of purchases came back missing" in printed(folder) and not summary.warnings


@pytest.mark.parametrize("goal", [{"lam": 0.01}, {"mean_budget": 3}])
def test_seeds_are_pooled_only_within_one_version_of_the_recipe(folder, goal):
    problem = counting_problem()
    for seed, version, wrong in ((0, 1, 30), (1, 2, 10), (2, 2, 12)):
        points = [scripted(problem, wrong, 2, **goal)]
        save(folder, problem, "fast", points, seed=seed, recipe_version=version)
    [comparison] = analyse_run(folder).comparisons
    assert [point.trial.seed for point in comparison.seeds] == [1, 2]


def test_a_point_that_a_later_trial_repeats_is_listed_once(folder):
    save_recipe(folder, (0.01, 10, 2))
    save_recipe(folder, (0.01, 10, 2), (0.001, 5, 4), key="fast-0-2")
    save_recipe(folder, (0.01, 10, 2), seed=1)
    found = [(row["lambda"], row["seed"]) for row in open_sweep(folder.uri).rows[:-1]]
    assert found == [(0.01, 0), (0.01, 1), (0.001, 0)]


def test_a_subset_that_is_trained_again_is_listed_once_at_its_best(folder):
    save_subsets(folder)
    again = [scripted(PROBLEM, wrong, k, detail=f"{k} features") for wrong, k in ((9, 5), (25, 2))]
    save(folder, PROBLEM, "subset", again, key="subset-2")
    found = [(r["validation_cost"], r["validation_accuracy"]) for r in open_sweep(folder.uri).rows]
    assert found[:-1] == [(2, 0.8), (5, 0.91), (10, 0.96)]


def test_both_ends_of_a_range_have_the_same_places():
    assert Estimate(value=0.99, low=0.985, high=0.9919).percent_range == "98.50–99.19%"
    assert Estimate(value=0.9, low=0.85, high=1).percent_range == "85.0–100.0%"


def test_an_unfinished_run_is_summarised_from_what_has_finished(folder):
    Manifest("sweep", {}, trials={"subset-0": {}, "fast-0": {}}).save(folder)
    with pytest.raises(CwcfError, match="No trial .* has finished yet"):
        open_sweep(folder.uri)
    save_subsets(folder)
    summary = open_sweep(folder.uri)
    assert marked(summary, "recommended") == [("subset", 10)]
    assert "no results for fast-0." in summary.warnings[0]


def test_the_closing_table_fits_a_terminal_and_keeps_users_text_as_text(folder):
    problem = counting_problem(classes=["[red]x[/]", "\x1b[2J"], loss=[[0, 0.5], [1, 0]])
    for seed in range(2):
        variant = {"fast.width": 64}
        save_recipe(folder, (0.0003, 3 + seed, 7), problem=problem, seed=seed, variant=variant)
    save_subsets(folder, problem)
    text = printed(folder)
    assert "[red]x[/]" in text and "\\x1b[2J" in text and "\x1b" not in text
    assert "fast.width=64" in text and "…" not in text
    assert max(len(line) for line in text.splitlines() if folder.uri not in line) <= 80


def test_a_formula_stays_text_in_a_csv_and_a_negative_number_stays_a_number():
    assert to_csv([{"=A1": "=SUM(A1)", "gap": -0.5}]).split() == ["'=A1,gap", "'=SUM(A1),-0.5"]


def test_newer_and_damaged_results_are_refused_clearly(folder):
    save_recipe(folder, (0.01, 10, 2))
    stored = folder.read("results/fast-0.json")
    folder.write("results/fast-0.json", json.dumps(json.loads(stored) | {"version": 99}))
    with pytest.raises(CwcfError, match="format 99.*Upgrade"):
        open_sweep(folder.uri)
    folder.write("results/fast-0.json", stored[:100])
    with pytest.raises(CwcfError, match="fast-0.json .* damaged"):
        open_sweep(folder.uri)
    folder.write("results/fast-0.json", stored)
    folder.write("results/fast-0.npz", folder.read("results/fast-0.npz")[:100])
    with pytest.raises(CwcfError, match="fast-0.npz .* damaged"):
        open_sweep(folder.uri)
