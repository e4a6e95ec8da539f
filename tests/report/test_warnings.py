"""Each warning about results fires when it should, and seldom on innocent tables."""

import warnings

import numpy as np
import pytest

from benchmarks.false_alarms import warnings_of
from cwcf_ray import CostlyFeatureClassifier
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.api.sweep import open_sweep
from cwcf_ray.results.analysis.cross_validation import FoldResult, FoldScore
from cwcf_ray.results.trials.records import write_record
from cwcf_ray.storage.folder import RunFolder
from tests.report.test_summary import PROBLEM, lines, save_recipe, save_subsets
from tests.results.support import make_problem, save, switch_table


def too_short(folder):
    return [line for line in open_sweep(folder.uri).warnings if line.startswith("Training was")]


def test_a_policy_beaten_at_its_own_lambda_means_too_little_training(folder):
    save_recipe(folder, (0.01, 5, 2), (0.001, 20, 3))
    (warning,) = too_short(folder)
    assert "At λ = 0.001, the policy for λ = 0.01 beats" in warning
    assert "0.0520 against 0.203" in warning and "--effort" in warning


def test_so_does_one_far_behind_its_rival_or_buying_nothing(folder):
    save_recipe(folder, (0.1, 20, 5))
    assert "At λ = 0.1, buying nothing beats" in too_short(folder)[0]
    save_recipe(folder, (0.001, 20, 5))
    assert not too_short(folder)
    save_subsets(folder)
    assert "the fixed subset beats" in too_short(folder)[0]


def test_equally_good_policies_seldom_beat_each_other_by_luck(tmp_path):
    """Ten λ, and each policy errs on its own random tenth of 60 to 600 validation rows."""

    def unlucky(lam, random):
        def play(values):
            answers = (values[:, 0] + (random.random(len(values)) < 0.1)).astype(int) % 3
            spent, bought = np.ones(len(values)), np.zeros((len(values), 1), int)
            return Outcomes(answers, np.eye(3)[answers], spent, bought)

        return OperatingPoint(None, lam, player=play)

    alarms = 0
    for seed in range(60):
        random, labels = np.random.default_rng(seed), np.arange((240, 800, 2400)[seed % 3]) % 3
        folder, problem = RunFolder(tmp_path / str(seed)), make_problem(labels[:, None], labels)
        save(folder, problem, "fast", [unlucky(0.1 / 2**at, random) for at in range(10)])
        alarms += len(too_short(folder))
    assert alarms <= 1


def innocent(rows, classes, seed):
    random = np.random.default_rng(seed)
    labels = random.choice(classes, rows, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    values = 1.2 * random.normal(size=(classes, 6))[labels] + random.normal(size=(rows, 6))
    values[random.random(values.shape) < 0.02] = np.nan
    return values, labels


@pytest.mark.parametrize("table", [(200, 2, 0), (2000, 4, 3)])
def test_a_real_sweep_of_an_innocent_table_gives_no_warning(table):
    assert warnings_of(make_problem(*innocent(*table)), effort=0.1, seed=0) == []


def test_a_real_sweep_with_hardly_any_training_says_so():
    found = warnings_of(make_problem(*switch_table(600)), effort=0.01, seed=0)
    assert any(line.startswith("Training was probably too short") for line in found)


def fitted(X, y, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = CostlyFeatureClassifier(**{"effort": 0.1} | options).fit(X, y)
    return model, " ".join(str(warning.message) for warning in caught)


def test_the_estimator_warns_on_no_innocent_table():
    tables = [innocent((150, 600)[seed % 2], 2 + seed % 3, seed) for seed in range(3)]
    assert [fitted(*table)[1] for table in tables] == [""] * 3


def test_the_estimator_warns_of_a_useless_policy_as_a_sweep_does():
    model, said = fitted(*innocent(300, 2, 0), lam=100, effort=0.02)
    assert not model.policy_.facts.validation.cost
    assert "The policy never predicts “0”" in said and "class_weight='balanced'" in said


def test_a_policy_that_pays_and_gains_nothing_is_named(folder):
    save_recipe(folder, (0.0, 30, 2))
    assert "does no better than always answering “0”" in open_sweep(folder.uri).warnings[0]
    save_recipe(folder, (0.0, 24, 2))
    assert not open_sweep(folder.uri).warnings


def test_the_default_lambda_shrinks_with_a_rare_class_and_only_then():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    rare = X[:, 0] > 2.576
    model, _ = fitted(X, rare, class_weight="balanced", effort=0.1)
    assert model.policy_.facts.lam == 0.0001 and model.score(X, rare) > 0.95
    assert fitted(X[:200], X[:200, 0] > 0, effort=0.01)[0].policy_.facts.lam == 0.01


def test_a_class_with_one_validation_row_is_named_and_decides_nothing():
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.r_[2, 2, X[2:, 0] > 0].astype(int)
    model, said = fitted(X, y, class_weight="balanced", effort=0.2)
    assert "Class 2 has only 1 validation row." in said and model.score(X, y) > 0.8
    assert model.policy_.agent.stop_lambda == pytest.approx(model.policy_.facts.lam, rel=0.03)


def test_with_folds_the_headline_leads_with_them(folder):
    save_recipe(folder, (0.01, 5, 2))
    save_subsets(folder)
    assert lines(folder)[0].startswith("Buying adaptively gets 95.0%")
    for index, error in enumerate((0.19, 0.2, 0.21)):
        own = {"accuracy": 1 - error, "error": error, "cost": 3, "objective": error + 0.03}
        scores = (
            FoldScore(method="fast", lam=0.01, rival_objective=0.1, **own),
            FoldScore(method="recommended", **own),
        )
        write_record(folder, f"fold{index}", FoldResult(folds=3, index=index, scores=scores))
    first, second, third, *rest = lines(folder)
    assert first.startswith("In cross-validation over 3 folds") and "gets 80.0% accuracy" in first
    assert f"{len(PROBLEM.data.test)} test rows" in second and "gets 95.0%" in third
    assert "is behind each fold's better rival" in rest[-2] and "+0.13 in cross" in rest[-2]
