"""Each release's policies, saved cases, gated policies and exports decide as they did."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cwcf_ray import Policy, load_gated, load_teacher
from cwcf_ray.core import formats
from tests.released import playing
from tests.released.f3cbdc5.write import decisions
from tests.released.stored import (
    EXPECTED,
    FIRST,
    FIRST_TABLE,
    FIRST_TEACHER,
    SECOND,
    SECOND_WRITER,
    assert_alike,
)

pytestmark = pytest.mark.usefixtures("uncorrected")

OLDEST, STORED = EXPECTED[FIRST], EXPECTED[SECOND]
ROUTES = {"one by one": playing.one_by_one, "in a batch": playing.in_a_batch}


def assert_plays_alike(policy, before, route):
    assert_alike({way: ROUTES[route](policy, way) for way in playing.WAYS}, before[route])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", STORED["policies"])
def test_a_policy_decides_as_it_did(among, name, route):
    among(SECOND)
    assert_plays_alike(playing.load(name), STORED["policies"][name], route)


@pytest.mark.parametrize("name", STORED["policies"])
def test_a_policy_explains_as_it_did(among, name):
    among(SECOND)
    assert_alike(playing.explained(playing.load(name)), STORED["policies"][name]["explained"])


@pytest.mark.parametrize("name", STORED["policies"])
def test_a_policy_is_served_as_it_was(among, name):
    among(SECOND)
    assert_alike(playing.served(playing.load(name)), STORED["policies"][name]["served"])


@pytest.mark.parametrize("name", STORED["policies"])
def test_a_policy_decides_a_file_as_it_did(among, cwcf, tmp_path, name):
    among(SECOND)
    assert_alike(playing.from_a_file(cwcf, name, tmp_path), STORED["policies"][name]["from a file"])


@pytest.mark.parametrize("run", STORED["runs"])
def test_a_policy_scores_as_it_did(among, cwcf, run):
    among(SECOND)
    assert_alike(playing.evaluated(cwcf, run, "--unweighted"), STORED["runs"][run]["evaluated"])


def test_a_run_is_scored_with_the_weights_that_it_was_trained_with(among, cwcf):
    among(SECOND)
    scores = playing.evaluated(cwcf, "weights")
    assert scores["weight_column"]
    assert scores["error"] != pytest.approx(STORED["runs"]["weights"]["evaluated"]["error"])


@pytest.mark.parametrize("name", STORED["policies"])
def test_a_saved_case_goes_on(among, name):
    among(SECOND)
    policy, before = playing.load(name), STORED["policies"][name]
    case = policy.resume(before["case"])
    assert_alike(json.loads(case.to_json())["steps"], json.loads(before["case"])["steps"])
    assert_alike(playing.as_json(case.run(playing.fetch_one(policy, 0))), before["case goes on"])


@pytest.mark.parametrize("name", OLDEST["policies"])
def test_a_policy_of_the_first_release_decides_as_it_did(among, name):
    among(FIRST)
    assert_alike(decisions(Policy.load(name), FIRST_TABLE), OLDEST["policies"][name])


def test_a_saved_case_of_the_first_release_goes_on(among):
    among(FIRST)
    case = Policy.load(FIRST_TEACHER).resume(Path("case.json").read_text())
    assert_alike(playing.as_json(case.run({"scan": [3.5, "dark"]}.get)), OLDEST["case"])


def test_every_policy_opens_in_a_process_that_has_imported_nothing_else(stored_files):
    script = (
        "import sys, cwcf_ray;"
        "print(*sorted({cwcf_ray.Policy.load(path).facts.method for path in sys.argv[1:]}))"
    )
    paths = [stored_files[r] / name for r in EXPECTED for name in EXPECTED[r]["policies"]]
    paths = [path for path in paths if path.parent.parent.parent.name != "own-network"]
    said = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    assert said.split() == ["fast", "linear", "paper", "protocol", "subset", "waterfall"]


@pytest.mark.parametrize("name", STORED["gated"])
def test_a_gated_policy_decides_as_it_did(among, name):
    among(SECOND)
    if name.startswith("gate-pole"):
        assert playing.gated_steps(name) == STORED["gated"][name]
    else:
        for route in ROUTES:
            gated = load_gated(name, Policy.load(SECOND_WRITER.TEACHER))
            assert_plays_alike(gated, STORED["gated"][name], route)


def test_a_gated_policy_of_the_first_release_decides_as_it_did(among):
    among(FIRST)
    (path,) = Path("gate/policies").iterdir()
    gated = load_gated(path, Policy.load(FIRST_TEACHER))
    assert_alike(decisions(gated, FIRST_TABLE), OLDEST["gated"])


@pytest.mark.ray
def test_an_rllib_checkpoint_gives_the_same_logits(among):
    among(FIRST)
    teacher = load_teacher("rllib-module")
    logits, _ = teacher.evaluate(np.eye(4, dtype=np.float32), teacher.fresh_memory(4))
    assert logits == pytest.approx(np.array(OLDEST["rllib_logits"]), abs=1e-5)


@pytest.mark.parametrize("name", STORED["exports"] | STORED["gate exports"])
def test_an_old_export_and_a_new_one_decide_as_stored(among, cwcf, tmp_path, name):
    among(SECOND)
    is_gate = name in STORED["gate exports"]
    before = STORED["gate exports" if is_gate else "exports"][name]
    assert cwcf("export", name, "--out", tmp_path / "new.onnx")[0] == 0
    play, played = playing.exported_gate if is_gate else playing.exported, before["played"]
    assert_alike(play(before["file"]), played)
    if is_gate:
        played = played | {"about": played["about"] | {"version": str(formats.GATE_EXPORT.version)}}
    assert_alike(play(tmp_path / "new.onnx"), played)
