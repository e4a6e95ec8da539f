"""The fast recipe's defaults: one table, every value settable, and no jumps."""

from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.training.fast.defaults import DEFAULTS, MetaFeatures, defaults_for, meta_features_of
from cwcf_ray.training.fast.plan import FastPlan, settled_plan
from cwcf_ray.training.fast.preparation.analysis import analyse
from cwcf_ray.training.fast.recipe import FastSettings
from cwcf_ray.training.loop import train
from tests.support import cube_problem, make_training, plain_problem

SHARES = st.floats(0, 1)


def plan_for(meta_features, **method):
    return settled_plan(meta_features, make_training([0.01], **method), hard_budget=False)


def test_the_table_the_plan_and_the_settings_have_the_same_names():
    names = {field.name for field in fields(FastPlan)}
    assert {*DEFAULTS, "exact_updates"} == names == set(FastSettings.model_fields)
    page = (Path(__file__).parents[2] / "docs/fast-recipe.md").read_text(encoding="utf-8")
    assert [name for name in names if f"`{name}`" not in page] == []


def test_each_trait_in_turn_moves_a_value_part_of_the_way(monkeypatch):
    rows = {"n": (100, 200, None, 50), "word": ("a", "b", "c"), "list": ((), (1, 2, 3, 4))}
    monkeypatch.setattr("cwcf_ray.training.fast.defaults.DEFAULTS", rows)
    chosen = defaults_for(MetaFeatures(large=0.5, varied=0.4, ample=0.25))
    assert chosen == {"n": 125, "word": "b", "list": (1, 2)}


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(2, 1e7), st.integers(1, 2000), SHARES, SHARES, SHARES, st.floats(0.01, 30))
def test_a_slightly_different_table_gets_nearly_the_same_plan(
    rows, features, doubt, detail, lead, effort
):
    one = plan_for(meta_features_of(rows, features, 3, doubt, detail, lead), effort=effort)
    near = meta_features_of(
        1.01 * rows, features + 1, 3, doubt + 0.001, detail + 0.001, lead + 0.001
    )
    other = asdict(plan_for(near, effort=effort))
    assert TypeAdapter(FastPlan).validate_python(asdict(one)) == one
    for name, value in asdict(one).items():
        if type(value) in (int, float):
            scale = max(entry or 0 for entry in (value, *DEFAULTS[name]))
            # Widths come in steps of 16, and members one at a time.
            step = 16 if "width" in name or name == "windows" else type(value) is int
            assert abs(other[name] - value) <= 0.06 * scale + step, name


def test_a_large_table_with_few_rows_of_its_rare_class_keeps_the_ensemble():
    assert plan_for(meta_features_of(40_000, 20, 2, majority=0.75)).members == 1
    assert plan_for(meta_features_of(40_000, 20, 2, majority=0.98)).members == 5


def test_what_the_user_sets_wins_and_changes_nothing_else():
    usual = plan_for(MetaFeatures(large=1, detailed=1))
    assert plan_for(MetaFeatures(large=1, detailed=1), fast={"noise": 0.4}) == replace(
        usual, noise=0.4
    )
    assert plan_for(MetaFeatures(), effort=3, fast={"updates": 10}).updates == 30


@pytest.mark.parametrize("bad", [{"members": 6}, {"windows": 30}, {"refit": 1}, {"stall": 0}])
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
    ("label", "clean", "detailed"),
    [
        (lambda x, y, luck: x + 3 * luck > 6, False, False),
        (lambda x, y, luck: x + luck / 4 > y, True, False),
        (lambda x, y, luck: (np.floor(2 * x) + np.floor(2 * y)) % 2, False, True),
        (lambda x, y, luck: (np.floor(2 * x) + np.floor(2 * y) + (luck < 0.2)) % 2, False, True),
    ],
    ids=["noisy", "clean", "chessboard", "noisy chessboard"],
)
def test_the_survey_tells_kinds_of_table_apart(label, clean, detailed):
    values = np.random.default_rng(0).uniform(0, [12, 12, 2], (12_000, 3)).astype(np.float32)
    rows = Rows(values[:, :2], label(*values.T).astype(np.int64))
    schema = Schema(columns=(Column(name="x"), Column(name="y")), classes=(0, 1))
    data = Dataset(schema, rows.take(slice(11_000)), rows.take(slice(11_000, None)), rows)
    meta_features = analyse(plain_problem(data), make_training([0.01])).meta_features
    assert (meta_features.clean > 0.5, meta_features.detailed > 0.5) == (clean, detailed)


def test_a_number_has_defaults_of_its_own_until_the_table_is_large():
    small, large = (
        [
            defaults_for(meta_features_of(rows, 20, 2, is_number=is_number))
            for is_number in (False, True)
        ]
        for rows in (800, 30_000)
    )
    assert [each["noise"] for each in small] == [0.15, 0.04]
    assert large[0] == large[1]
