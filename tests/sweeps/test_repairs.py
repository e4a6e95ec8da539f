"""What was lost or damaged is found, and what a killed run left is cleared away."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import cwcf_ray
from cwcf_ray.core.errors import CwcfError, DamagedFile
from cwcf_ray.results.trials.integrity import check_trial
from cwcf_ray.storage.scratch import scratch_folder
from tests.results.support import counting_problem, save, scripted

POLICY = "policies/fast-0/lambda-0.01.safetensors"
HARMS = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[:-9],
    "changed": lambda content: content[:60] + b"\xff" * 40 + content[100:],
}


@pytest.fixture
def saved(folder):
    problem = counting_problem()
    save(folder, problem, "fast", [scripted(problem, 10, 2, lam=0.01)])
    check_trial(folder, "fast-0")
    return folder


@pytest.mark.parametrize("name", [POLICY, "results/fast-0.npz", "results/fast-0.json"])
@pytest.mark.parametrize("harm", HARMS)
def test_damage_to_any_of_a_trials_files_is_found(saved, name, harm):
    saved.write(name, HARMS[harm](saved.read(name)))
    with pytest.raises(DamagedFile, match=Path(name).name):
        check_trial(saved, "fast-0")


def test_a_newer_file_is_not_taken_for_a_damaged_one(saved):
    saved.write_json("results/fast-0.json", {"version": 99})
    with pytest.raises(CwcfError, match="Upgrade") as caught:
        check_trial(saved, "fast-0")
    assert not isinstance(caught.value, DamagedFile)


def test_the_report_and_the_folder_say_how_to_get_a_lost_policy_back(saved, cwcf):
    saved.remove(POLICY)
    assert "lambda-0.01.safetensors" in cwcf_ray.open_sweep(saved.uri).warnings[0]
    assert cwcf("report", saved.uri)[0] == 0
    with pytest.raises(CwcfError, match="is missing. Run the same sweep again"):
        cwcf_ray.Policy.load(saved.uri)


def test_a_killed_process_leaves_its_scratch_folder_only_until_the_next(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "cwcf-a-users-own").mkdir()
    script = (
        "from cwcf_ray.storage.scratch import scratch_folder\n"
        "with scratch_folder('home') as path: print(path, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        theirs = Path(other.stdout.readline().strip())
        with scratch_folder("fold"):
            assert theirs.exists()
        other.kill()
    with scratch_folder("fold"):
        assert not theirs.exists()
    assert [path.name for path in tmp_path.iterdir()] == ["cwcf-a-users-own"]
