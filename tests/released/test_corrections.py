"""A stored policy no longer reads a gap as a typical value, and otherwise decides as it did."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cwcf_ray
from tests.released import playing
from tests.released.f3cbdc5.write import decisions
from tests.released.stored import EXPECTED, FIRST, FIRST_TABLE, SECOND, assert_alike

STORED = EXPECTED[SECOND]["policies"]
# Training saw blanks only in iron and the scan.
NEVER_BLANK = ("fever", "onset", "town", "glucose")


@pytest.mark.parametrize("name", STORED)
def test_only_a_case_that_lacks_a_feature_is_decided_otherwise(among, name):
    among(SECOND)
    policy = playing.load(name)
    reads_raw_values = policy.facts.method in ("subset", "waterfall", "protocol")
    for way in ("plain", "known") if reads_raw_values else playing.WAYS:
        made = playing.in_a_batch(policy, way), STORED[name]["in a batch"][way]
        for cells, now, before in zip(playing.CASES, *made, strict=True):
            seen = {*now["bought"], *(playing.KNOWN if way == "known" else ())}
            empty = {feature for feature in seen.intersection(NEVER_BLANK) if not cells[feature]}
            assert empty == {c for c, flag in now["flags"].items() if flag == "came back empty"}
            if not empty:
                assert_alike(now, before)


@pytest.mark.parametrize("name", EXPECTED[FIRST]["policies"])
def test_a_policy_of_the_first_release_is_corrected_too(among, name):
    among(FIRST)
    policy = cwcf_ray.Policy.load(name)
    assert_alike(decisions(policy, FIRST_TABLE), EXPECTED[FIRST]["policies"][name])
    case = policy.start(known={"glucose": None, "iron": None})
    assert case.decision().flags == {"glucose": "came back empty"}


@pytest.mark.parametrize("feature", ["glucose", "fever"])
def test_stored_trees_believe_their_mean_over_the_values_that_it_could_have(among, feature):
    among(SECOND)
    name, table = "floor/policies/subset/6-features.safetensors", pd.read_csv("clinic.csv")
    case = pickle.loads(pickle.loads(Path("pickles.pkl").read_bytes())[name])["case"]
    # A pickled case has its own copy of the policy, with no histograms.
    for policy in (playing.load(name), case.policy):

        def ill(values, policy=policy):
            fetch, count = playing.fetch_many(policy), len(values)
            given = {"known": {feature: list(values)}}
            made = policy.classify_batch(lambda f, rows: fetch(f, 0 * rows), count, **given)
            return made.probabilities[:, policy.classes.index("ill")]

        each = ill(table[feature])
        assert ill([None]).item() == pytest.approx(each.mean(), abs=0.15 * np.ptp(each).item())


def test_a_stored_protocol_ends_at_a_question_that_gets_no_reply(among):
    among(SECOND)
    policy = playing.load("floor/policies/protocol/6-questions.safetensors")
    start = policy.start(known={"age": 50})
    first, before = start.next_feature, start.decision().probabilities
    assert first in NEVER_BLANK
    start.give(first, None)
    assert (start.next_feature, start.decision().probabilities) == (None, before)
