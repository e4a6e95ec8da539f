"""Reading losses, the hand-worked scores of a choice, and the policy that is known to be best."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor

from cwcf_ray import CwcfError
from cwcf_ray.agents.rollout import play
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.loading import fingerprint, load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.tasks.choice.belief import LossScale
from cwcf_ray.tasks.choice.task import Choice
from cwcf_ray.training.loop import train
from cwcf_ray.training.options import checked_options
from tests.choice.voyages import COST, COSTS, PROBLEM, best_answers, voyages
from tests.support import make_training

LOSSES = ["loss:bold", "loss:safe", "loss:wild"]
TINY = {"updates": 4, "width": 16}


def posed(table, **settings):
    return load_problem(ProblemSettings.parse(PROBLEM | settings), data=table)


def test_scores_by_hand():
    # The first is best most often, and the second on average.
    losses = np.array([[0.0, 2], [1, 3], [2, 4], [21, 1]])
    rows = Rows(np.zeros((4, 0)), losses)
    task, answers = Choice(("a", "b"), LossScale.of(rows)), np.array([0, 1, 1, 1])
    assert task.decide(task.prior(rows)) == 1
    assert task.risks(task.prior(rows)) == pytest.approx([5, 1.5])
    assert task.expected_losses(task.prior(rows)) == pytest.approx([6, 2.5])
    assert task.is_right(losses, answers, None).tolist() == [True, False, False, True]

    def figures(rows):
        scores = task.scores(rows, answers, None, task.losses(rows, answers), None)
        ends = scores["choice"].single_loss, scores["choice"].oracle_loss
        return [each.value for each in (scores["error"], *ends, scores["accuracy"])]

    assert figures(rows) == pytest.approx([2, 2.5, 1, 1 / 3])
    weighted = replace(rows, weights=np.array([2, 1, 0, 1.0]))
    assert figures(weighted) == pytest.approx([1, 2, 0.5, 2 / 3])
    gains = replace(rows, labels=losses - [[40], [0], [0], [0]])
    assert figures(gains) == pytest.approx([-8, -7.5, -9, 1 / 3])


@pytest.mark.parametrize("unit", [1, 1e4])
def test_the_known_optimum_is_found_whatever_the_unit_and_each_rows_constant(unit):
    table = voyages()
    # These make most losses gains, and dwarf what a choice can save.
    constants = np.random.default_rng(0).normal(-2000, 1000, (len(table), 1)) * (unit > 1)
    table[LOSSES] = unit * (table[LOSSES] + constants)
    problem = posed(table, costs={name: unit * cost for name, cost in COSTS.items()})
    (point,) = train(problem, make_training((unit,), effort=0.3)).points
    ended = play(point.agent, problem.data.test.values)
    answers = problem.spec.task.labels(ended.predictions).tolist()
    assert answers == best_answers(table[table["split"] == "test"])
    assert ended.costs.mean() == pytest.approx(unit * COST)


def test_an_answer_is_named_by_what_the_star_matches():
    table = voyages((1, 1, 1)).rename(columns=lambda name: name.replace("loss:", "[s] ") + "?")
    settings = ProblemSettings(loss_columns="[S] *?", ignore="split?")
    schema = load_problem(settings, data=table).spec.schema
    assert schema.classes == ("bold", "safe", "wild")
    assert [column.name for column in schema.columns] == ["water?", "pilot?", "rumour?"]


def test_one_changed_loss_changes_the_fingerprint():
    table = voyages((1, 1, 1))
    before = fingerprint(posed(table))
    table.loc[700, "loss:wild"] += 1
    assert fingerprint(posed(table)) != before


@pytest.mark.parametrize("cell", [np.nan, np.inf, -np.inf, "timeout", ""])
def test_a_loss_that_is_no_finite_number_is_refused_by_its_place(tmp_path, cell):
    table = voyages((1, 1, 1)).astype({"loss:safe": object})
    table.loc[5, "loss:safe"] = cell
    table.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(CwcfError, match=r"'loss:safe' of .* in row 7\. Every answer needs a fin"):
        posed(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss_columns": "cost:*"}, r"No column of .* matches .* 'cost:\*'"),
        ({"loss_columns": "loss:b*"}, "Only 'loss:bold' .* two answers or more"),
        ({"loss_columns": "loss:"}, r"needs one \*"),
        ({"loss_columns": "*:*"}, r"needs one \*"),
        ({"label": "water"}, "--loss-columns can't be combined with --label"),
        ({"task": "regression"}, "can't be combined with --task"),
        ({"refer_cost": 1, "min_recall": "bold=0.9"}, "with --min-recall or --refer-cost"),
        ({"ignore": "loss:safe,loss:wild"}, "must leave two loss columns"),
        ({"weight_column": "loss:safe"}, "both the loss and the weight column"),
        ({"costs": COSTS | {"loss:safe": 1}}, "loss column"),
    ],
)
def test_what_poses_no_choice_is_refused(settings, message):
    with pytest.raises(CwcfError, match=message):
        posed(voyages((1, 1, 1)), **settings)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Loss:safe": 4}, "'loss:safe' and 'Loss:safe' are losses of the same answer"),
        (dict.fromkeys(LOSSES, 2), "Every loss is 2"),
        ({"loss:wild": lambda rows: 1e30 * rows["rumour"]}, "'wild' vary .* smaller penalty"),
    ],
)
def test_losses_that_cant_be_chosen_among_are_refused(columns, message):
    with pytest.raises(CwcfError, match=message):
        posed(voyages((1, 1, 1)).assign(**columns))


def test_an_ignored_loss_column_is_neither_an_answer_nor_a_feature():
    table = voyages((1, 1, 1)).assign(**{"loss:oracle": 0})
    schema = posed(table, ignore="loss:oracle").spec.schema
    assert schema.classes == ("bold", "safe", "wild")
    assert [column.name for column in schema.columns] == list(COSTS)


def test_a_feature_that_is_a_loss_in_another_form_is_warned_of():
    a, b, other = np.random.default_rng(0).exponential(size=(3, 200))
    table = pd.DataFrame({"loss:a": a, "loss:b": b, "hint": a + other, "speed": 1 / b})
    table["seconds"] = np.where(a < 2, a, np.nan)
    warnings = load_problem(ProblemSettings(loss_columns="loss:*"), data=table).data.warnings
    assert "almost without error: 'speed', 'seconds'. If" in " ".join(warnings)


def test_only_an_erratic_answer_is_held_to_its_usual_regret():
    # The last two have a penalty. Spared it, the third is still behind, and the fourth is best.
    losses = np.array([[1, 2, 4, 0], [2, 1, 6, 0], [1, 3, 1e4, 1e4], [2, 1, 1e4, 1e4]])
    scale = LossScale.of(Rows(np.zeros((4, 0)), losses))
    assert scale.bounds == (0, 0, 5, 0)
    assert np.sign(scale.regrets(np.full(5, -9.0))).tolist() == [-1, -1, 1, -1]


def test_a_poor_answers_timeouts_do_not_spoil_the_choice_among_the_others():
    x, luck = np.random.default_rng(0).uniform(-1, 1, (2, 900))
    table = pd.DataFrame({"x": x, "loss:a": 2 * (x > 0), "loss:b": 2 * (x < 0)})
    table["loss:c"] = np.where((x > 0) & (luck > 0.4), 1e4, 5)
    problem = load_problem(ProblemSettings(loss_columns="loss:*"), data=table)
    (point,) = train(problem, make_training((0.05,), effort=0.1)).points
    ended = play(point.agent, problem.data.test.values)
    assert ended.losses(problem.spec, problem.data.test).mean() < 0.1


def test_an_answer_that_is_always_best_is_named_and_nothing_is_bought():
    problem = posed(voyages((1, 1, 1)).assign(**{"loss:safe": -1}))
    assert any("'safe' has the least loss on every" in line for line in problem.data.warnings)
    (point,) = train(problem, make_training((1,), fast=TINY)).points
    ended = play(point.agent, problem.data.test.values)
    assert (set(ended.predictions), ended.costs.max()) == ({1}, 0)


def test_it_trains_with_weights_many_categories_rounds_and_the_users_model():
    random = np.random.default_rng(0)
    port = random.integers(30, size=900)
    table = pd.DataFrame({"port": [f"p{at}" for at in port], "noise": random.normal(size=900)})
    table = table.assign(**{"loss:a": port % 2, "loss:b": 1 - port % 2, "w": 1 + port % 3})
    settings = ProblemSettings(loss_columns="loss:*", weight_column="w", max_rounds=1)
    problem, training = load_problem(settings, data=table), make_training((0.05,), effort=0.1)
    options = checked_options(problem, [training.recipe], KNeighborsRegressor(), ())
    (point,) = train(problem, options.added_to(training)).points
    ended = play(point.with_fitted_rule(problem).agent, problem.data.test.values)
    assert ended.losses(problem.spec, problem.data.test).mean() == 0
    assert ended.costs.mean() == 1


def test_the_default_lambdas_have_the_one_at_which_the_objective_is_the_total():
    table, costs = voyages((1, 1, 1)), COSTS | {"pilot": 1.23}
    usual = posed(table, costs=costs, same_unit=False).default_lambdas(fine=True)
    assert set(posed(table, costs=costs).default_lambdas(fine=True)) - set(usual) == {1.23}
    # Otherwise two policies would be written to one file.
    nearly_round = posed(table, costs=COSTS | {"pilot": 1 + 1e-9}).default_lambdas(fine=True)
    assert len({f"{lam:g}" for lam in nearly_round}) == len(nearly_round)


@pytest.mark.parametrize("preset", ["large", "wide"])
def test_one_network_learns_it_too(preset):
    table, fast = voyages(), {"preset": preset, "updates": 400, "batch": 128, "width": 32}
    problem = posed(table)
    (point,) = train(problem, make_training((1,), fast=fast)).points
    answers = problem.spec.task.labels(play(point.agent, problem.data.test.values).predictions)
    assert answers.tolist() == best_answers(table[table["split"] == "test"])
