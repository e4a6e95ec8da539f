"""The screen that a sweep ends with, on trials that can be worked by hand."""

import ast
import io
import json
import math
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len
from rich.console import Console

import cwcf_ray
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.errors import TrialsFailed
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.prices import Feature
from cwcf_ray.report.sweep.gists import GISTS
from cwcf_ray.report.sweep.next_command import next_command, tables_command
from cwcf_ray.report.sweep.screen import print_screen
from cwcf_ray.report.sweep.summary import summarise
from cwcf_ray.report.sweep.warnings import sweep_warnings
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.job_copy import COPIES
from cwcf_ray.storage.manifest import Manifest
from cwcf_ray.sweeps.shown import show_sweep
from tests.report.test_summary import PROBLEM, printed, save_recipe, save_subsets
from tests.results.support import counting_problem, save, scripted


def height(lines):
    return sum(max(1, math.ceil(cell_len(line) / 80)) for line in lines)


def output(folder):
    """What comes before the screen, and the screen, which must fit."""
    console = Console(file=io.StringIO(), width=80)
    print_screen(analyse_run(folder), console)
    before, start, rest = console.file.getvalue().partition("\nRecommended: ")
    lines = (start + rest).strip().splitlines()
    assert height(lines) <= 23 and lines[-1].startswith("Next: cwcf ")
    assert all(cell_len(line) <= 80 for line in lines if folder.uri not in line)
    return " ".join(before.split()), " ".join(" ".join(lines).split())


def screen(folder):
    return " ".join(output(folder))


def last_screen(folder):
    return output(folder)[1]


def with_warnings(problem, *warnings):
    return replace(problem, data=replace(problem.data, warnings=warnings))


def test_it_says_what_is_recommended_orders_costs_and_gets_wrong_beside_the_simpler_rule(folder):
    save_recipe(folder, (0.03, 12, 1), (0.01, 4, 3), (0.001, 4, 7))
    save_subsets(folder)
    before, said = output(folder)
    assert not before and said.startswith("Recommended: Case by case")
    for part in (
        "It orders x0, x1 and x2 for every case.",
        "Cost per case 3.00",
        "Saving 70.0%",
        "Wrong answers 4.0% likely 2.5–6.4%",
        "400 test cases",
        "Would something simpler do? No.",
        "Fixed set of 2 features: wrong answers 20.0% and cost 2.00.",
    ):
        assert part in said
    assert "Against the peers" in printed(folder) and "──" not in said


@pytest.mark.parametrize(
    ("name", "buyers", "orders"),
    [
        (
            "Horizontal_Distance_To_Fire_Point_{}",
            [400, 399, 396, 200, 100, 20, 19, 4, 1, 1],
            "{0} (100% of cases), {1} (99%), {2} (99%) and 3 more, and rarely 4 others.",
        ),
        ("x{}", [400, 100, 2], "{0} (100% of cases) and {1} (25%), and rarely 1 other."),
        ("x{}", [2, 1], "{0} (under 1% of cases), and rarely 1 other."),
    ],
)
def test_it_names_whole_what_is_often_ordered_and_counts_apart_what_is_rarely(
    folder, name, buyers, orders
):
    names = [name.format(at) for at in range(10)]
    features = [Feature(name=own, columns=(at,), cost=1) for at, own in enumerate(names)]
    problem = counting_problem(features=features)
    point = scripted(problem, 4, 0, lam=0.01)

    def play(values):
        buys, ends = np.arange(len(values))[:, None] < buyers, point.play(values)
        purchases = np.where(buys, np.arange(len(buyers)), STOP)
        return Outcomes(ends.predictions, ends.probabilities, buys.sum(axis=1) * 1.0, purchases)

    save(folder, problem, "fast", [replace(point, player=play)])
    assert f"It orders {orders.format(*names)} Cost per case" in last_screen(folder)


def test_a_simpler_policy_that_does_as_well_for_less_is_told_of_once(folder):
    save_recipe(folder, (0.01, 4, 6))
    save(folder, PROBLEM, "subset", [scripted(PROBLEM, 20, 2, test_wrong=4, detail="2 features")])
    said = screen(folder)
    assert "It also costs less: 2.00 against 6.00." in said
    assert said.count("wrong answers 4.0% and cost 2.00") == 1


def test_buying_everything_is_not_chosen_because_spending_more_gains_little(folder):
    save_recipe(folder, (0.001, 30, 9))
    save_subsets(folder)
    said = last_screen(folder)
    assert said.startswith("Recommended: Buying everything") and "for the least error." in said
    assert "No. Each simpler policy compared with it clearly has more wrong answers" in said


def test_it_gives_the_spread_over_seeds_and_an_unspent_budget_and_owns_to_no_baselines(folder):
    for seed, wrong in enumerate((4, 9)):
        point = scripted(PROBLEM, wrong, 3, mean_budget=9, why_unspent="No more helps.")
        save(folder, PROBLEM, "fast", [point], seed=seed)
    said = last_screen(folder)
    assert "Over 2 seeds: wrong answers 4.0% to 9.0%, and cost 3.00 to 3.00." in said
    assert "leaves 6.00 unspent. No more helps." in said and "No fixed set or order" in said


def test_a_warning_about_the_table_is_recalled_and_only_the_full_report_repeats_it(folder):
    leak = "Gives the label away, almost without error: 'x0'."
    save_recipe(folder, (0.01, 4, 3), problem=with_warnings(PROBLEM, "Read sheet 2.", leak))
    said = screen(folder)
    assert "See above: 2 warnings about the table (a column may leak the label)." in said
    assert "Gives the label" not in said and printed(folder).count(leak) == 1


@pytest.mark.parametrize("name", ["[red]x[/]\x1b[2J\n", "長い名前" * 60, "w" * 500, "a b " * 90])
def test_what_does_not_fit_comes_once_before_the_screen_which_gives_its_gist(folder, name):
    features = [Feature(name=f"{name}{at}", columns=(at,), cost=1) for at in range(10)]
    problem = counting_problem(classes=[f"{name}0", f"{name}1"], features=features, name=name)
    problem = with_warnings(problem, *list(GISTS)[:3] * 10)
    for seed in range(3):
        point = scripted(problem, 0, 9, mean_budget=50, why_unspent="No more helps. " * 30)
        timid = replace(point, player=lambda v, own=point: own.play(v * (np.arange(10) > 0)))
        save(folder, problem, "fast", [timid], seed=seed, notes=["It was capped. " * 20])
    Manifest("sweep", {}, trials={f"{'lost' * 20}{at}": {} for at in range(9)}).save(folder)
    before, said = output(folder)
    warnings = sweep_warnings(analyse_run(folder))
    assert len(warnings) == 2 and f"{before} {said}".count("warning: ") == len(warnings)
    assert "unspent" in before and "a budget is not spent" in said and "\x1b" not in before + said
    assert "never predicts" in said or "a class is never the answer" in said
    assert "is unfinished" in said or "trials are missing" in said


def test_each_gist_is_of_a_warning_that_the_product_gives():
    files = (path for path in Path(cwcf_ray.__file__).parent.rglob("*.py") if path.stem != "gists")
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_text("utf-8"))))
    texts = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    assert [phrase for phrase in GISTS if phrase not in texts] == []


def test_after_a_failure_the_screen_is_of_the_other_trials_and_leaves_room_for_the_error(folder):
    Manifest("sweep", {}, trials={"subset-0": {}, "fast-0": {}}).save(folder)
    save_subsets(folder)
    error = TrialsFailed("The trial fast-0 failed. " + "It diverged. " * 50)
    error.summary, console = analyse_run(folder), Console(file=io.StringIO(), width=80)

    def run():
        raise error

    with pytest.raises(TrialsFailed):
        show_sweep(run, console)
    said = console.file.getvalue()
    lines = said[said.index("Recommended: ") :].splitlines()
    assert height([*lines, f"error: {error}"]) <= 23 and "fast-0" not in said


@pytest.mark.parametrize("name", ["my runs/it's $HOME", "two\nlines"])
def test_the_commands_run_when_pasted(tmp_path, cwcf, monkeypatch, name):
    def pasted(command):
        script = f"cwcf() {{ printf '%s\\0' \"$@\"; }}; {command}"
        words = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout
        return cwcf(*words.split("\0")[:-1])

    save_recipe(folder := RunFolder(tmp_path / name), (0.01, 4, 3))
    analysis = summarise(folder)
    assert "Buying adaptively" in pasted(tables_command(analysis))[1]
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n"))
    assert "Decision: " in pasted(next_command(analysis))[1]
    table = pd.DataFrame(PROBLEM.data.test.values[:5]).add_prefix("x")
    (path := tmp_path / name / "the table.txt").write_text("junk\n" + table.to_csv(sep="~"))
    stored = {"data": str(path), "delimiter": "~", "skip_rows": 1, "units_row": False}
    folder.write("settings.json", json.dumps(stored))
    monkeypatch.chdir(tmp_path)
    for name in ("predictions.csv", "predictions-2.csv"):
        assert f"Wrote 5 rows to {name}" in pasted(next_command(analysis))[1]


def test_a_jobs_next_command_names_no_path_that_vanishes_with_it(folder, tmp_path, monkeypatch):
    save_recipe(folder, (0.01, 4, 3))
    folder.write("settings.json", json.dumps({"data": "table.csv"}))
    (copy := Path(f"{tmp_path}{COPIES}package")).mkdir(parents=True)
    (copy / "table.csv").touch()
    monkeypatch.chdir(copy)
    assert shlex.split(next_command(analyse_run(folder)))[3] == "table.csv"


def test_with_no_policy_to_use_the_next_command_shows_the_tables(folder):
    save_recipe(folder, (0.03, 12, 1), mean_budgets=[0.5])
    said = last_screen(folder)
    assert "always answer “0”" in said
    assert said.endswith(f"Next: cwcf report {shlex.quote(folder.uri)}")


def test_a_recipe_of_the_users_own_is_named_in_the_command_if_a_file_holds_it(folder):
    save(folder, PROBLEM, "dueling", [scripted(PROBLEM, 4, 3, lam=0.01)])
    assert next_command(analyse_run(folder)) is None
    folder.write("settings.json", json.dumps({"recipe": "my code.py:Dueling"}))
    assert next_command(analyse_run(folder)).endswith(" --recipe 'my code.py:Dueling'")
