"""Prices in a data frame or a Series are read as the same prices in a file are."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.problem import ProblemSettings
from tests.data.tables import load
from tests.problem.test_price_file import FEATURES, PRICES, TABLE, features
from tests.serving.test_own_terms import policy_of

FRAME = pd.DataFrame(PRICES[1:], columns=PRICES[0])
PLAIN = pd.DataFrame({"feature": ["age", "dose", "*"], "cost": [0, 0.1, 4]})
FORMS = {
    "columns": FRAME,
    "nullable": FRAME.convert_dtypes(),
    "categories": FRAME.astype({"feature": "category", "group": "category"}),
    "index": FRAME.set_index("feature"),
    "nameless index": FRAME.set_index("feature").rename_axis(None),
    "index of another name": FRAME.set_index("feature").rename_axis("assay"),
    "index and column": FRAME.set_index("feature", drop=False),
    "two levels": FRAME.set_index(["group", "feature"]),
    "shuffled": FRAME.iloc[[2, 0, 1]],
    "other headings": FRAME.rename(columns={"feature": "Test", "cost": "Price (CAD)"}),
    "text": FRAME.assign(cost=FRAME.cost.map("${:,.2f}".format)),
    "lists": FRAME.assign(columns=[["smoker", "city"], [], None]),
    "empty row": FRAME.reindex([0, 9, 1, 2]),
    "totals": pd.concat([FRAME, pd.DataFrame([{"feature": "Total", "cost": 1257.75}])]),
    "polars": pl.from_pandas(FRAME),
    "arrow": pa.table(FRAME),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_files_prices_and_so_do_its_stored_settings(form):
    assert features(FORMS[form]) == FEATURES
    stored = ProblemSettings.parse({"costs": FORMS[form]}).model_dump(mode="json")
    assert features(json.loads(json.dumps(stored, allow_nan=False))["costs"]) == FEATURES


def test_a_series_and_columns_without_names():
    series = PLAIN.set_index("feature").cost
    bare = pd.DataFrame(PLAIN.to_numpy()), series.rename(None).to_frame()
    for costs in series, series.astype(np.float32), *bare:
        assert [feature.cost for feature in features(costs)] == [0, 0.1, 4, 4]
    assert features(pd.Series({"age": {"cost": 2}, "*": 1}))[0].cost == 2


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (PLAIN.assign(cost=[0, np.nan, 4]), "The price of 'dose' is blank"),
        (PLAIN.assign(cost=[0, -1, 4]), "not negative"),
        (PLAIN.assign(feature=["age", "age", "*"]), "'age' is priced twice"),
        (PLAIN.assign(feature=["age", "doze", "*"]), "Did you mean 'dose'?"),
        (PLAIN.assign(discount=1), "Did you mean 'discounted_cost'?"),
        (PLAIN.rename(columns={"cost": "fee"}), "needs the columns 'feature' and 'cost'"),
        (PLAIN[:2], "There is no price for"),
    ],
)
def test_a_mistake_gets_the_files_error(tmp_path, frame, cause):
    frame.to_csv(path := tmp_path / "prices.csv", index=False)
    errors = []
    for costs in path, frame, frame.set_index("feature"):
        with pytest.raises(CwcfError) as raised:
            load(TABLE, costs=costs)
        errors.append(str(raised.value).replace(f"file {str(path)!r}", "table"))
    assert cause in errors[0] and len(set(errors)) == 1


@pytest.mark.parametrize(
    ("costs", "cause"),
    [
        (PLAIN[:0], "has no rows"),
        (PLAIN[["feature", "cost", "cost"]], "Several columns .* are named 'cost'"),
        (PLAIN[["cost"]], "needs the columns 'feature' and 'cost'"),
        (PLAIN.assign(cost=[0, np.inf, 4]), "inf"),
        (PLAIN.assign(feature=["age", None, "*"]), "Row 2 of the price table names no feature"),
        (pd.Series([1, 2, 3], ["age", "age", "*"]), "'age' is priced twice"),
        ([1, 2, 3, 4], "a table or a mapping"),
    ],
)
def test_what_only_a_table_can_get_wrong(costs, cause):
    with pytest.raises(CwcfError, match=cause):
        load(TABLE, costs=costs)


def test_a_cases_own_prices_may_be_a_list():
    policy = policy_of("subset")
    name = max(policy.prices, key=policy.prices.get)
    listing = pd.DataFrame({"feature": [name], "cost": [0.25]})
    for prices in listing, listing.set_index("feature"):
        assert policy.start(prices=prices).price(name) == 0.25
    with pytest.raises(CwcfError, match="only the columns 'feature' and 'cost'"):
        policy.start(prices=listing.assign(group="blood"))
