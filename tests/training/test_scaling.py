from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import UNSEEN, Column, Schema
from cwcf_ray.training.encoding.scaling import fit_encoding
from tests.support import plain_problem


def column(values):
    return np.array(values, np.float32)[:, None]


def encoder(values, scaling="standard", **described):
    rows = Rows(column(values), np.arange(len(values)) % 2)
    others = replace(rows, values=rows.values * 100)
    schema = Schema(columns=(Column(name="x", **described),), classes=(0, 1))
    encoding = fit_encoding(plain_problem(Dataset(schema, rows, others, others)), scaling)
    return lambda raw: encoding.encode(column(raw))


def test_numbers_are_standardised_by_training_rows_alone():
    encode = encoder([2, 4, 4, 4, 5, 5, 7, 9])
    assert encode([5, 7, 1]).ravel() == pytest.approx([0, 1, -2])


@pytest.mark.parametrize("scaling", ["standard", "quantile"])
@pytest.mark.parametrize("sentinels", [1, 300])
def test_a_sentinel_does_not_flatten_the_scale(scaling, sentinels):
    usual = np.random.default_rng(0).normal(50, 2, 1000)
    low, high, sentinel = encoder([*usual, *[-999] * sentinels], scaling)([48, 52, -999]).ravel()
    assert high - low > 1.4
    assert -9 < sentinel < low - 0.5


def test_a_rare_flag_is_centred_and_doubled():
    assert encoder([0] * 99 + [1])([0, 1]).ravel() == pytest.approx([-0.02, 1.98])


def test_a_missing_value_differs_from_the_mean():
    assert encoder([1, 2, 3, np.nan])([2, np.nan]).tolist() == [[0, 0], [0, 1]]


def test_an_unseen_category_sets_no_channel():
    encode = encoder([0, 1, 1, np.nan], kind="categorical", categories=("a", "b"))
    assert encode([1, UNSEEN, np.nan]).tolist() == [[0, 1, 0], [0, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("scaling", ["standard", "quantile"])
@pytest.mark.parametrize("values", [[3, 3], [np.nan, np.nan], [0] * 50 + [1e30, 5], [0, 1, 1e-30]])
def test_degenerate_columns_stay_finite(scaling, values):
    assert np.abs(encoder(values, scaling)([0, 3, 1e38, np.nan])).max() < 9
