"""The public objects that each release pickled."""

import html
import json
import lzma
import pickle
from pathlib import Path

import joblib
import pandas as pd
import pytest
from matplotlib.figure import Figure

import cwcf_ray
from tests.released import playing
from tests.released.f3cbdc5.write import decisions
from tests.released.f3cbdc5.write_pickles import POLICIES, batch_fetch
from tests.released.stored import (
    EXPECTED,
    FIRST,
    FIRST_TABLE,
    FIRST_TEACHER,
    SECOND,
    SECOND_WRITER,
    assert_alike,
)

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.usefixtures("uncorrected"),
]

OLDEST, STORED = EXPECTED[FIRST], EXPECTED[SECOND]
NAMES = [name for name in STORED["policies"] if "skipping" not in name]


@pytest.fixture(scope="module")
def pickles(stored_files):
    """By name. Each value is a pickle of its own."""
    return pickle.loads((stored_files[SECOND] / "pickles.pkl").read_bytes())


def opened(content):
    # Twice, as what was opened must be fit to store again.
    return pickle.loads(pickle.dumps(pickle.loads(content)))


def assert_decisions(made, before):
    assert_alike([playing.as_json(decision) for decision in made], before)


@pytest.mark.parametrize("name", NAMES)
def test_a_policy_its_decisions_and_its_explanation_are_whole(pickles, name):
    objects, before = opened(pickles[name]), STORED["policies"][name]
    for key in ("policy", "case", "decision", "decisions", "explanation"):
        assert type(objects[key]) is getattr(cwcf_ray, key.title())
    assert_alike(playing.in_a_batch(objects["policy"], "known"), before["in a batch"]["known"])
    assert_decisions([objects["decision"]], before["one by one"]["plain"][:1])
    why = objects["explanation"]
    assert_alike(playing.as_json(why) | {"text": str(why)}, before["explained"][0])

    batch, rows = objects["decisions"], before["in a batch"]["plain"]
    assert_decisions(batch, rows)
    fields = {"labels": "label", "costs": "cost", "intervals": "interval", "latencies": "latency"}
    for plural, field in (
        fields | {n: n for n in ("bought", "flags", "referred", "rounds")}
    ).items():
        column = getattr(batch, plural)
        column = [None] * len(rows) if column is None else list(column)
        assert_alike(column, [row[field] for row in rows], plural)


@pytest.mark.parametrize("name", NAMES)
def test_a_case_and_what_failed_go_on(pickles, name):
    objects, before = opened(pickles[name]), STORED["policies"][name]
    policy, case = objects["policy"], objects["case"]
    twins = policy.resume(case.to_json()), case
    fetch = playing.fetch_one(policy, 0)
    assert_decisions([twin.run(fetch) for twin in twins], [before["case goes on"]] * 2)
    assert_decisions([case.explain().decision], [before["case goes on"]])
    # A policy that asks for one feature alone never came to the fetch that fails.
    if error := objects["failed case"]:
        assert type(error) is cwcf_ray.FetchError and error.feature in str(error)
        assert_decisions([error.progress.run(fetch)], before["one by one"]["plain"][:1])
    if error := objects["failed batch"]:
        rest = error.progress.run(playing.fetch_many(policy))
        assert_decisions(rest, before["in a batch"]["plain"])


@pytest.mark.parametrize("suffix", ["pkl", "joblib"])
@pytest.mark.parametrize("name", SECOND_WRITER.ESTIMATORS)
def test_an_estimator_predicts_as_it_did(stored_files, name, suffix):
    path = stored_files[SECOND] / f"estimators/{name}.{suffix}"
    model = opened(path.read_bytes()) if suffix == "pkl" else joblib.load(path)
    assert type(model) in (cwcf_ray.CostlyFeatureClassifier, cwcf_ray.CostlyFeatureRegressor)
    before = json.loads(path.with_suffix(".json").read_text())
    assert_alike(playing.estimated(model, pd.DataFrame(playing.CASES)), before)
    assert model.frontier_["validation_cost"].tolist() == [model.policy_.facts.validation.cost]
    with pytest.raises(cwcf_ray.CwcfError, match="an earlier release fitted it|trains for one λ"):
        model.policy_for(lam=0.123)


@pytest.mark.parametrize("run", ["plain", "regression"])
def test_a_sweeps_result_is_whole_without_its_folder(pickles, run):
    result, before = opened(pickles[f"sweep {run}"])
    assert {field: getattr(result, field) for field in before} == before
    assert type(result) is cwcf_ray.SweepResult and len(result.table) == len(before["rows"])
    assert html.escape(result.headline) in result._repr_html_()
    (best,) = (row for row in result.rows if row["recommended"])
    ring = result.plot_frontier(Figure().subplots()).lines[-1]
    assert ring.get_xydata().tolist() == [[best["test_cost"], best["test_error"]]]


def test_a_gating_runs_result_is_whole_without_its_folder(pickles):
    result, text, before = opened(pickles["gate result"])
    assert {field: getattr(result, field) for field in before} == before
    assert str(result) == text


def test_a_teacher_still_serves_its_gate(pickles, among):
    among(SECOND)
    name = "gate-pole/policies/api-p0.3-r1e-05-s0.safetensors"
    assert playing.gated_steps(name, opened(pickles["teacher"])) == STORED["gated"][name]


def test_an_error_and_the_mark_of_the_unavailable_open(pickles):
    error = opened(pickles["error"])
    assert type(error) is cwcf_ray.CwcfError and str(error) == "No."
    assert opened(pickles["unavailable"]) is cwcf_ray.UNAVAILABLE


class TestTheFirstRelease:
    @pytest.fixture(autouse=True)
    def _among_its_files(self, among):
        among(FIRST)

    @pytest.fixture
    def stored(self):
        return opened(lzma.decompress(Path("pickles.pkl.xz").read_bytes()))

    @pytest.mark.parametrize("name", POLICIES)
    def test_a_case_goes_on_as_its_json_does(self, stored, name):
        case, text, *_ = stored[name]
        assert type(case) is cwcf_ray.Case
        policy = cwcf_ray.Policy.load(f"sweep/policies/{name}.safetensors")
        twins = case, policy.resume(text), policy.resume(case.to_json())
        first, *others = (twin.run({"scan": [3.5, "dark"]}.get) for twin in twins)
        assert_decisions(others, [playing.as_json(first)] * 2)

    @pytest.mark.parametrize("name", POLICIES)
    def test_decisions_are_whole_and_a_failed_batch_goes_on(self, stored, name):
        *_, batch, before, error = stored[name]
        assert type(batch) is cwcf_ray.Decisions
        assert_decisions(batch, before)
        assert batch.bought == [fields["bought"] for fields in before]
        policy = cwcf_ray.Policy.load(f"sweep/policies/{name}.safetensors")
        assert_decisions(error.progress.run(batch_fetch(policy, FIRST_TABLE)), before)

    def test_a_sweeps_result_is_whole_without_its_folder(self, stored):
        result, rows, headline, warnings = stored["sweep"]
        assert (result.rows, result.headline, result.warnings) == (rows, headline, warnings)
        assert result.folder == "/runs/clinic" and len(result.table) == len(rows)

    def test_a_policy_and_its_decision_open(self):
        policy, decision, unavailable = opened(Path("policy.pkl").read_bytes())
        assert_alike(decisions(policy, FIRST_TABLE), OLDEST["policies"][FIRST_TEACHER])
        assert decision == cwcf_ray.Decision(**OLDEST["case"])
        assert unavailable is cwcf_ray.UNAVAILABLE

    def test_an_estimator_predicts_as_it_did(self):
        model = opened(Path("estimator.pkl").read_bytes())
        assert isinstance(model, cwcf_ray.CostlyFeatureClassifier)
        assert_alike(model.predict_proba(FIRST_TABLE.head(30))[:, 0], OLDEST["estimator"])
        assert model.get_params()["model"] is None


def test_an_old_module_has_only_the_classes_that_pickles_name():
    with pytest.raises(ImportError):
        from cwcf_ray.policy.case import Anything  # noqa: F401
    with pytest.raises(ImportError):
        import cwcf_ray.distributed.local_ray  # noqa: F401
