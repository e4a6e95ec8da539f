import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cwcf_ray import UNAVAILABLE, CwcfError, FetchError
from tests.serving import clinic
from tests.serving.clinic import FEVERISH, ILL, WELL, BatchFetch


def test_each_feature_is_asked_for_once_a_round(policy):
    fetch = BatchFetch([ILL, WELL, FEVERISH, ILL])
    decisions = policy.classify_batch(fetch, 4)
    assert fetch.calls == [
        ("age", [0, 1, 2, 3]),
        ("fever", [0, 1, 2, 3]),
        ("glucose", [0, 2, 3]),
        ("iron", [0, 2, 3]),
        ("scan", [0, 3]),
    ]
    assert decisions.labels.tolist() == ["ill", "healthy", "healthy", "ill"]
    assert decisions.costs.tolist() == [62, 1, 12, 62]
    assert decisions.probabilities[:, 1] == pytest.approx([0.9, 0.1, 0.4, 0.9], 1e-5)
    assert decisions[-1] == decisions[:1][0] == policy.classify(ILL.get)


def test_a_null_among_arrow_categories_stays_missing(policy):
    fever = pa.chunked_array([["yes", None]]).dictionary_encode()
    decisions = policy.classify_batch(BatchFetch([ILL, ILL]), 2, known={"fever": fever})
    assert decisions.labels.tolist() == ["ill", "healthy"]


def test_known_values_limits_and_flags_by_row(policy):
    cases = [ILL, ILL, {**ILL, "iron": UNAVAILABLE}, {**ILL, "iron": 900}]
    decisions = policy.classify_batch(
        BatchFetch(cases),
        4,
        known={"age": [1e4, 40, 40, 40], "fever": {0: "no"}},
        unavailable={"glucose": [False, True, False, False]},
        hard_budget=61,
    )
    assert decisions.bought == [
        [],
        ["fever", "iron"],
        ["fever", "glucose", "scan"],
        ["fever", "glucose", "iron"],
    ]
    assert decisions.costs.tolist() == [0, 9, 61, 12]
    assert decisions.flags == [{"age": "far out of range"}, {}, {}, {"iron": "far out of range"}]


def test_one_bad_value_loses_none_of_the_others(policy):
    with pytest.raises(FetchError, match="Row 1: .*'iron'") as caught:
        policy.classify_batch(BatchFetch([ILL, {**ILL, "iron": "plenty"}, ILL]), 3)
    again = BatchFetch([ILL] * 3)
    assert list(caught.value.progress.run(again)) == [policy.classify(ILL.get)] * 3
    asked = sorted((feature, row) for feature, rows in again.calls for row in rows)
    assert asked == [("iron", 1), ("scan", 0), ("scan", 1), ("scan", 2)]


@pytest.mark.parametrize(
    ("answer", "message"),
    [([1], "needs 2 values, not 1"), (5, "a value for each row"), (np.array([1, 1e300]), "Row 1")],
)
def test_an_answer_of_the_wrong_shape_is_refused(policy, answer, message):
    with pytest.raises(FetchError, match=message):
        policy.classify_batch(lambda feature, rows: answer, 2)


@pytest.mark.parametrize(
    "options",
    [{"unavailable": {"iron": [0, 1]}}, {"known": {"iron": {2: 20}}}, {"known": {"iron": [20]}}],
)
def test_rows_that_dont_exist_are_refused(policy, options):
    with pytest.raises(CwcfError, match="iron"):
        policy.classify_batch(BatchFetch([ILL, ILL]), 2, **options)


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_answers_may_be_tables_or_their_columns(policy, library):
    values = clinic.make_rows(200, seed=3).values
    cells = [clinic.as_cells(row) for row in values]
    take = {
        # An index that isn't the position.
        "pandas": pd.DataFrame(cells, index=range(200, 0, -1)).take,
        "polars": pl.DataFrame(cells).__getitem__,
        "arrow": pa.Table.from_pylist(cells).take,
    }[library]
    expected = [policy.classify(clinic.as_answers(row).get) for row in values]

    def column(feature, rows):
        return take(rows) if feature == "scan" else take(rows)[feature]

    assert list(policy.classify_batch(column, 200)) == expected
    assert list(policy.classify_batch(lambda feature, rows: take(rows), 200)) == expected
    all_known = policy.classify_batch(None, 200, known=take(np.arange(200)))
    assert all_known[7] == policy.classify(None, known=cells[7])


def test_codes_for_missing_hold_in_arrays_too(policy):
    known = {"fever": np.array([True]), "glucose": np.array([-999.0])}
    assert policy.classify_batch(BatchFetch([ILL]), 1, known=known).flags == [
        {"glucose": "came back empty"}
    ]


def test_no_rows(policy):
    assert list(policy.classify_batch(BatchFetch([]), 0)) == []
