import json
import signal
import threading

import pytest

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.storage import lock
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import MANIFEST, default_folder, open_run

IDENTITY = {"effort": 1.0, "paper": {"width": 64}, "ignore": ("id",)}


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder(tmp_path)
    with open_run(folder, "sweep", IDENTITY) as manifest:
        manifest.trials["a"] = {"seed": 0}
        manifest.save(folder)
    return folder


def refusal(folder, kind="sweep", identity=IDENTITY, outputs=()):
    with pytest.raises(CwcfError) as caught, open_run(folder, kind, identity, outputs):
        pass
    return str(caught.value)


def test_the_same_settings_find_their_trials(folder):
    with open_run(folder, "sweep", IDENTITY) as manifest:
        assert manifest.trials == {"a": {"seed": 0}}


def test_what_a_killed_run_half_wrote_is_cleared(folder, tmp_path):
    folder.write(f"checkpoints/.{'a' * 32}.partial", b"half")
    folder.write("checkpoints/.mine.partial", b"a user's")
    with open_run(folder, "sweep", IDENTITY):
        assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == [".mine.partial"]


def test_other_settings_are_refused_with_each_difference(folder):
    message = refusal(folder, identity={**IDENTITY, "paper": {"width": 32, "layers": 1}})
    assert "paper.width was 64 and is now 32; paper.layers was unset and is now 1." in message
    assert "holds a sweep run" in refusal(folder, kind="gate")


def test_a_newer_or_foreign_manifest_is_refused(folder):
    folder.write_json(MANIFEST, {"version": 4, "novelty": 1})
    assert "newer" in refusal(folder)
    folder.write_json(MANIFEST, ["someone else's"])
    assert "not a run's manifest" in refusal(folder)


def test_files_that_no_run_wrote_are_never_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "report.html would be" in refusal(RunFolder(tmp_path), outputs=["report.html"])
    assert "Can't write to" in refusal(RunFolder(tmp_path / "report.html"))
    assert (tmp_path / "report.html").read_text() == "mine"


def test_two_runs_cannot_hold_one_folder(folder):
    with open_run(folder, "sweep", IDENTITY):
        assert "Another run is writing" in refusal(folder)


def test_the_default_folder_follows_the_identity(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    first = default_folder("my table/x", {"a": 1, "b": 2}).uri
    assert first.startswith(f"{tmp_path}/ray_results/cwcf/my-table-x-")
    assert first == default_folder("my table/x", {"b": 2, "a": 1}).uri
    assert first != default_folder("my table/x", {"a": 1, "b": 3}).uri


class TestLease:
    @pytest.fixture(autouse=True)
    def quick(self, monkeypatch):
        monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.2)

    def test_one_that_is_renewed_keeps_others_out(self, folder):
        folder.remove(lock.LOCK)
        with (
            lock.lease(folder),
            pytest.raises(CwcfError, match="Another run is writing"),
            lock.lease(folder),
        ):
            pass
        assert not folder.exists(lock.LOCK)

    def test_one_left_by_a_lost_machine_expires(self, folder):
        folder.write_json(lock.LOCK, {"id": "old", "machine": "gone", "pid": 1})
        with lock.lease(folder):
            assert folder.read_json(lock.LOCK)["id"] != "old"

    @pytest.mark.parametrize("handler", [signal.default_int_handler, signal.SIG_IGN])
    def test_a_run_that_lost_its_lease_stops(self, folder, handler, request):
        before = signal.signal(signal.SIGINT, handler)
        request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
        ran_to_the_end = False
        folder.remove(lock.LOCK)
        with pytest.raises(CwcfError, match="took over"), lock.lease(folder):
            for _ in range(600):
                folder.write(lock.LOCK, json.dumps({"id": "new", "machine": "other", "pid": 1}))
                threading.Event().wait(0.05)
            ran_to_the_end = True
        assert not ran_to_the_end
        assert folder.read_json(lock.LOCK)["id"] == "new"


@pytest.mark.parametrize(
    "content",
    [None, "", '{"kind": "swe', "[" * 100_000, '{"version": 3, "kind": "sweep", "identity": 1}'],
    ids=["deleted", "empty", "truncated", "nested", "misshapen"],
)
def test_a_damaged_manifest_says_how_to_recover_and_that_works(folder, content):
    folder.remove(MANIFEST) if content is None else folder.write(MANIFEST, content)
    assert "copy manifest.backup.json in its folder to manifest.json" in refusal(folder)
    folder.write(MANIFEST, folder.read("manifest.backup.json"))
    test_the_same_settings_find_their_trials(folder)


def test_without_a_whole_backup_it_says_what_still_works(folder):
    for name in (MANIFEST, "manifest.backup.json"):
        folder.write(name, "{")
    assert "the policies still load" in refusal(folder)
