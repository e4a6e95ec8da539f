"""Pickles hold only forms that are meant to last."""

import copy
import io
import pickle

import pytest

from cwcf_ray import UNAVAILABLE, CwcfError, FetchError
from cwcf_ray.serving.pickles import restore
from tests.serving import clinic
from tests.serving.kinds import KINDS, policy_of

CASES = [clinic.WELL, clinic.ILL, clinic.ILL | {"iron": UNAVAILABLE, "age": 900}, clinic.FEVERISH]
LASTING = {("cwcf_ray.serving.pickles", "restore"), ("cwcf_ray.serving.policy", "Policy")}


class Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert (module, name) in LASTING or module.startswith("numpy")
        return super().find_class(module, name)


def reopened(value):
    return Unpickler(io.BytesIO(pickle.dumps(value))).load()


@pytest.mark.parametrize("kind", KINDS)
def test_a_case_its_decision_and_its_explanation_are_whole(kind):
    case = policy_of(kind).start(known={"age": 900}, unavailable=["iron"], hard_budget=61)
    case.give("fever", "yes")
    begun = case.to_json()
    twins = reopened(case), copy.deepcopy(case)
    case.run(clinic.ILL.get)
    for twin in twins:
        assert twin.to_json() == begun
        assert vars(twin.run(clinic.ILL.get)) == vars(case.decision())
    assert reopened(case.explain()) == case.explain()
    assert reopened(UNAVAILABLE) is UNAVAILABLE


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_goes_on_from_each_fetch_that_fails(kind):
    policy, whole, parts = policy_of(kind), clinic.BatchFetch(CASES), clinic.BatchFetch(CASES)
    expected = policy.classify_batch(whole, len(CASES), hard_budget=61)

    def fail(feature, rows):
        raise TimeoutError

    with pytest.raises(FetchError) as failed:
        policy.classify_batch(fail, len(CASES), hard_budget=61)
    for feature, _ in whole.calls[1:]:
        error, fetches = reopened(failed.value), iter([parts, fail])
        assert (type(error), str(error)) == (FetchError, str(failed.value))
        with pytest.raises(FetchError) as failed:
            error.progress.run(lambda *order, fetches=fetches: next(fetches)(*order))
        assert reopened(failed.value).feature == feature
    batch = failed.value.progress
    decisions = reopened(batch.run(parts))
    assert parts.calls == whole.calls
    for made in (decisions, reopened(batch).run(fail)):
        for one, other in zip(made, expected, strict=True):
            near = {"probabilities": pytest.approx(other.probabilities, abs=1e-5)}
            assert vars(one) == vars(other) | near


def test_a_newer_pickle_is_refused():
    with pytest.raises(CwcfError, match="pickled case was written by a newer"):
        restore(99, "case", {})
