"""The fast recipe's defaults: a few presets, the rule that picks one, and every value settable."""

from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.fast.defaults import PRESETS, MetaFeatures
from cwcf_ray.training.fast.plan import FastPlan, settled_plan
from cwcf_ray.training.fast.preparation.analysis import analyse
from cwcf_ray.training.fast.recipe import FastSettings
from cwcf_ray.training.loop import train
from tests.support import cube_problem, make_training, plain_problem

SMALL = MetaFeatures(rows=800, features=20)


def plan_for(meta_features, **method):
    return settled_plan(meta_features, make_training([0.01], **method), hard_budget=False)


def test_the_plan_the_manual_and_the_settings_have_the_same_names():
    names = {field.name for field in fields(FastPlan)}
    assert names == set(FastSettings.model_fields)
    page = (Path(__file__).parents[2] / "docs/fast-recipe.md").read_text(encoding="utf-8")
    assert [name for name in (*names, *PRESETS) if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("facts", "preset"),
    [
        ({"rows": 2000, "doubt": 0.01, "detail": 0.5, "features": 500}, "usual"),
        ({"rows": 9000, "doubt": 0.6}, "usual"),
        ({"rows": 9000, "doubt": 0.05}, "clean"),
        ({"rows": 9000, "doubt": 0.6, "detail": 0.02}, "usual"),
        ({"rows": 9000, "doubt": 0.6, "detail": 0.06}, "clean"),
        ({"rows": 9000, "doubt": 0.05, "majority": 0.98}, "usual"),
        ({"rows": 40_000, "doubt": 0.6, "majority": 0.75}, "large"),
        ({"rows": 40_000, "doubt": 0.6, "majority": 0.98}, "usual"),
        ({"rows": 40_000, "doubt": 0.05, "detail": 0.3}, "clean"),
        ({"rows": 40_000, "doubt": 0.6, "detail": 0.3}, "detailed"),
        ({"rows": 400_000, "doubt": 0.6, "detail": 0.3}, "vast"),
        ({"rows": 40_000, "features": 300}, "wide"),
    ],
)
def test_a_table_gets_the_preset_for_its_kind_and_a_valid_plan(facts, preset):
    plan = plan_for(SMALL._replace(**facts))
    assert plan.preset == preset
    assert TypeAdapter(FastPlan).validate_python(asdict(plan)) == plan
    assert {name: getattr(plan, name) for name in PRESETS[preset]} == PRESETS[preset]


def test_a_named_preset_replaces_the_tables_own():
    clean = SMALL._replace(rows=3000, doubt=0.05)
    assert plan_for(clean, fast={"preset": "usual"}) == plan_for(clean._replace(doubt=0.9))
    assert plan_for(SMALL, fast={"preset": "clean", "width": 32}).members == 1


def test_many_classes_and_a_better_model_change_only_their_own_settings():
    usual = plan_for(SMALL)
    assert plan_for(SMALL._replace(classes=10)) == replace(usual, planner_width=96, windows=128)
    assert plan_for(SMALL._replace(lead=0.09)) == replace(usual, made_rows=0.2)
    taught = plan_for(SMALL._replace(lead=0.5))
    assert (taught.made_rows, taught.soft_labels, taught.members) == (0.8, 0.8, 5)


def test_effort_widens_the_networks_only_where_rows_can_fill_them():
    small, large = (plan_for(SMALL._replace(rows=rows), effort=8) for rows in (800, 9000))
    assert (small.width, small.updates) == (64, 8000)
    assert (large.width, large.updates) == (128, 3864)


def test_what_the_user_sets_wins_and_changes_nothing_else():
    assert plan_for(SMALL, fast={"noise": 0.4}) == replace(plan_for(SMALL), noise=0.4)
    assert plan_for(SMALL, effort=3, fast={"updates": 10}).updates == 30


@pytest.mark.parametrize(
    "bad", [{"members": 6}, {"windows": 30}, {"refit": 1}, {"stall": 0}, {"preset": "huge"}]
)
def test_a_value_that_cannot_work_is_refused_by_name(bad):
    with pytest.raises(CwcfError, match=f"Bad value .* for fast.{next(iter(bad))}"):
        make_training([0.01], fast=bad)


def test_a_runs_resolved_settings_make_it_again():
    problem = cube_problem((300, 60, 60))
    first = train(problem, make_training([0.01], effort=0.05))
    again = train(problem, make_training([0.01], effort=0.05, fast=first.plan))
    assert again.plan == first.plan and first.plan["updates"] == 50
    for name, array in first.points[0].agent.arrays().items():
        assert np.array_equal(again.points[0].agent.arrays()[name], array)


@pytest.mark.parametrize(
    ("label", "preset"),
    [
        (lambda x, y, luck: x + 3 * luck > 6, "large"),
        (lambda x, y, luck: x + luck / 4 > y, "clean"),
        (lambda x, y, luck: (np.floor(2 * x) + np.floor(2 * y)) % 2, "detailed"),
        (lambda x, y, luck: (np.floor(2 * x) + np.floor(2 * y) + (luck < 0.2)) % 2, "detailed"),
    ],
    ids=["noisy", "clean", "chessboard", "noisy chessboard"],
)
def test_the_analysis_tells_kinds_of_table_apart(label, preset):
    values = np.random.default_rng(0).uniform(0, [12, 12, 2], (17_000, 3)).astype(np.float32)
    rows = Rows(values[:, :2], label(*values.T).astype(np.int64))
    schema = Schema(columns=(Column(name="x"), Column(name="y")), classes=(0, 1))
    data = Dataset(schema, rows.take(slice(16_000)), rows.take(slice(16_000, None)), rows)
    assert analyse(plain_problem(data), make_training([0.01])).meta_features.preset == preset


@pytest.mark.parametrize(("ripple", "preset"), [(0, "usual"), (1, "clean")])
def test_a_numbers_detail_is_judged_by_its_squared_error(ripple, preset):
    random = np.random.default_rng(0)
    X = random.uniform(0, 12, (5000, 2))
    y = X[:, 0] / 6 + ripple * np.sin(2 * X).prod(axis=1) + random.normal(0, 0.5, len(X))
    table = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "label": y})
    problem = load_problem(ProblemSettings.parse({"task": "regression"}), data=table)
    assert analyse(problem, make_training([0.01])).meta_features.preset == preset
