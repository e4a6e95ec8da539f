"""`--labels FILE --id COLUMN`, on a log and on a table."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cwcf_ray import CwcfError, evaluate
from cwcf_ray.data.prepare.selective_labels import check_labels_are_even
from tests.log import rivals

FRAME = rivals.patients(600)
LABELS = rivals.labels_of(FRAME)


@pytest.fixture(scope="module")
def policy():
    return rivals.make_policy()


@pytest.fixture(scope="module")
def log(policy, tmp_path_factory):
    return rivals.write_log(tmp_path_factory.mktemp("log"), policy, FRAME)


@pytest.fixture(params=["log", "table"])
def score(request, policy, log):
    rows = log if request.param == "log" else FRAME.drop(columns="diagnosis")
    return lambda labels, **more: evaluate(policy, rows, labels=labels, **{"id": "patient"} | more)


def test_labels_in_any_order_are_joined_and_the_rest_are_awaited(score, policy):
    found, (losses, _) = score(LABELS[:450][::-1]), rivals.truth(policy, FRAME[:450])
    assert (found["rows"], found["awaited"], found["warnings"]) == (450, 150, [])
    assert 0 < found["error"] == pytest.approx(losses.mean())


def test_the_command_reads_a_spreadsheets_labels_with_their_weights(cwcf, log, tmp_path):
    policy, stakes = rivals.make_policy(weighted=True), np.arange(600) % 7 + 0.25
    policy.save(tmp_path / "policy")
    labels = LABELS.rename(columns={"diagnosis": "outcome"}).assign(stake=stakes)
    labels.loc[500:, ["outcome", "stake"]] = None
    labels.to_csv(tmp_path / "labels.csv", sep=";", decimal=",", index=False)
    given = tmp_path / "policy", log, "--labels", tmp_path / "labels.csv", "--id", "patient"
    status, out, _ = cwcf("evaluate", *given)
    assert status == 0 and "Labels are still awaited for 100 of 600 cases." in out
    losses, costs = rivals.truth(policy, FRAME[:500])
    total = (rivals.MISTAKE * losses * stakes[:500] + costs).mean()
    assert json.loads(cwcf("evaluate", *given, "--json")[1])["total"] == pytest.approx(total)


def test_a_whole_number_is_one_id_however_it_is_stored(policy, tmp_path):
    frame = FRAME[:50].assign(patient=np.arange(50))
    log = rivals.write_log(tmp_path, policy, frame)
    for ids in (frame["patient"], frame["patient"] * 1.0, " " + frame["patient"].astype(str)):
        labels = pd.DataFrame({"id": ids, "diagnosis": frame["diagnosis"]})
        assert evaluate(policy, log, labels=labels)["awaited"] == 0


def test_a_repeat_that_agrees_counts_once(score):
    found = score(pd.concat([LABELS, LABELS[3:5], LABELS[7:8].assign(diagnosis=None)]))
    assert found["rows"] == 600 and found["error"] == score(LABELS)["error"]
    assert found["warnings"] == [
        "the table repeats 2 ids with the same label, which counts once: 'p0-3' in row 601, "
        "'p0-4' in row 602."
    ]


def test_a_repeat_that_disagrees_is_refused(score):
    other = LABELS[LABELS["diagnosis"] == "healthy"][:1].assign(diagnosis="ill")
    with pytest.raises(CwcfError, match=r"1 id with different labels.*'healthy'.*601 it has 'ill'"):
        score(pd.concat([LABELS, other]))


def test_ids_that_match_no_case_are_named(score):
    strays = LABELS.assign(patient=LABELS["patient"].str.upper())
    with pytest.raises(CwcfError, match=r"No id in column 'patient'.*have 'P0-0'.*cases 'p0-0'"):
        score(strays)
    found = score(pd.concat([LABELS, strays[:1], LABELS[:1].assign(patient=None)]))
    assert found["rows"] == 600 and len(found["warnings"]) == 2
    assert "1 label of the table with no id" in found["warnings"][0]
    assert "1 label whose id is that of no case" in found["warnings"][1]


@pytest.mark.parametrize(
    ("labels", "more", "message"),
    [
        (LABELS, {"id": None}, "holds each case's id, with --id"),
        (LABELS, {"id": "patiant"}, "Did you mean 'patient'"),
        (LABELS.set_axis(["patient", "a"], axis=1).assign(b=1), {}, "with --label"),
        (LABELS.assign(diagnosis=None), {}, "There is no label in column 'diagnosis'"),
        (LABELS.assign(diagnosis="dead"), {}, "'dead' in row 1 of the table is none of"),
        (LABELS.assign(w=-1), {"weight_column": "w"}, "can't be blank or negative"),
        (None, {}, "--labels"),
    ],
)
def test_bad_labels_are_refused_by_name(score, labels, more, message):
    with pytest.raises(CwcfError, match=message):
        score(labels, **more)


def test_labels_that_follow_the_answer_are_refused(score, policy):
    is_ill = policy.classify_batch(FRAME).labels == "ill"
    message = f"0 of the {is_ill.sum()} cases with the answer 'ill' .* 100.0% of the others"
    with pytest.raises(CwcfError, match=message):
        score(LABELS[~is_ill])
    with pytest.raises(CwcfError, match="When labels follow from the answer"):
        score(LABELS[is_ill | (np.arange(600) % 4 == 0)])


def warnings_of(answers, labelled, referred=False):
    referred = np.broadcast_to(referred, len(answers))
    return list(check_labels_are_even(pa.chunked_array([answers]), referred, labelled))


def test_labels_that_are_only_late_or_few_are_not_taken_for_selective():
    random = np.random.default_rng(0)
    for _ in range(50):
        # The latest cases are declined far more often, and fewer of them have a label yet.
        time = np.linspace(0, 1, 5000)
        declined, labelled = random.random((2, 5000)) < [0.01 + 0.2 * time**4, 1 - 0.9 * time]
        assert warnings_of(declined, labelled) == []


def test_numbers_and_referrals_can_be_selective_too_and_a_little_is_a_warning():
    numbers, luck = np.random.default_rng(0).random((2, 20_000))
    with pytest.raises(CwcfError, match=r"with an answer from 0\.\d+ to"):
        warnings_of(numbers, numbers < 0.8)
    with pytest.raises(CwcfError, match="that were referred"):
        warnings_of(numbers > 2, luck < 0.3 + 0.7 * (numbers < 0.1), numbers < 0.1)
    [warning] = warnings_of(numbers < 0.1, luck > 0.1 * (numbers < 0.1))
    assert "So the figures are a little biased. Get the missing labels" in warning
