import numpy as np
import pytest

from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.splits import fold_numbers
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.training.encoding.target_encoding import encode_categories


def schema_of(categories):
    column = Column(name="shop", kind="categorical", categories=map(str, range(categories)))
    return Schema(columns=(column,), classes=(0, 1))


def test_a_category_scores_its_smoothed_log_odds():
    codes, labels = np.repeat([0, 1, np.nan, 2], 10), np.repeat([1, 0, 1, 0], 10)
    (scores,) = encode_categories(schema_of(30), Rows(codes[:, None], labels), 0).values()
    # Ten rows that agree, and ten imagined ones at the base rate, give odds of 3 to 1.
    assert scores.table[[0, 1, 3, -2, -1], 0] == pytest.approx(np.log([3, 1 / 3, 1, 3, 1]))


def test_no_row_sees_its_own_label_or_its_groups():
    groups = np.arange(200) // 2
    rows = Rows(groups[:, None].astype(np.float32), groups % 2, groups=groups)
    (scores,) = encode_categories(schema_of(100), rows, 0).values()
    assert scores.cross_fitted == pytest.approx(0, abs=1e-6)
    assert (np.sign(scores.table[:100, 0]) == np.tile([-1, 1], 50)).all()


def test_folds_share_out_a_rare_class():
    labels = (np.arange(100) < 4).astype(int)
    folds = fold_numbers(Rows(np.zeros((100, 1)), labels), 4, seed=3)
    assert sorted(folds[:4]) == [0, 1, 2, 3]
    assert np.bincount(folds).tolist() == [25] * 4
