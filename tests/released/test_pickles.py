"""Cases, decisions, failed batches and sweeps' results that each release pickled."""

import lzma
import pickle
from pathlib import Path

import pytest

import cwcf_ray
from tests.released.test_v1 import TABLE, V1
from tests.released.write_pickles import POLICIES, batch_fetch

FILES = sorted(Path(__file__).with_name("pickles").iterdir())


@pytest.fixture(scope="module", params=FILES, ids=lambda path: path.name)
def stored(request):
    # Twice, as what was opened must be fit to store again.
    return pickle.loads(pickle.dumps(pickle.loads(lzma.decompress(request.param.read_bytes()))))


def load(name):
    return cwcf_ray.Policy.load(V1 / f"sweep/policies/{name}.safetensors")


def assert_same(decisions, expected):
    for decision, fields in zip(decisions, expected, strict=True):
        assert decision.probabilities == pytest.approx(fields["probabilities"], abs=1e-4)
        assert all(getattr(decision, n) == fields[n] for n in ("label", "bought", "cost", "flags"))


@pytest.mark.parametrize("name", POLICIES)
def test_a_case_goes_on_as_its_json_does(stored, name):
    case, text, *_ = stored[name]
    assert type(case) is cwcf_ray.Case
    twins = case, load(name).resume(text), load(name).resume(case.to_json())
    first, *others = (twin.run({"scan": [3.5, "dark"]}.get) for twin in twins)
    assert_same(others, [vars(first)] * 2)


@pytest.mark.parametrize("name", POLICIES)
def test_decisions_are_whole_and_a_failed_batch_goes_on(stored, name):
    *_, decisions, expected, error = stored[name]
    assert type(decisions) is cwcf_ray.Decisions
    assert_same(decisions, expected)
    assert decisions.bought == [fields["bought"] for fields in expected]
    assert_same(error.progress.run(batch_fetch(load(name), TABLE)), expected)


def test_a_sweeps_result_is_whole_without_its_folder(stored):
    result, rows, headline, warnings = stored["sweep"]
    assert (result.rows, result.headline, result.warnings) == (rows, headline, warnings)
    assert result.folder == "/runs/clinic" and len(result.table) == len(rows)
