import io
import pickle
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from pyarrow.fs import LocalFileSystem

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.formats import Format
from cwcf_ray.storage.checkpoints import CheckpointFile
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.stores import Bucket


def test_files_are_written_read_listed_and_removed(tmp_path):
    folder = RunFolder(tmp_path / "new")
    folder.write("a/b.txt", "λ")
    folder.subfolder("a").write_json("c.json", {"x": 1})
    assert folder.read("a/b.txt") == "λ".encode()
    assert folder.read_json("a/c.json") == {"x": 1}
    assert (folder.list(), folder.list("a"), folder.list("z")) == (["a"], ["b.txt", "c.json"], [])
    folder.remove("a")
    assert not folder.exists("a/b.txt")


def test_a_write_that_runs_out_of_room_leaves_the_old_file_whole(tmp_path):
    folder = RunFolder(tmp_path)
    folder.write("frontier.csv", b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(CwcfError, match="Can't write .*frontier.csv: File too large"):
            folder.write("frontier.csv", bytes(100_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("frontier.csv", b"old")]


def test_ctrl_c_does_not_cut_an_upload_short(tmp_path):
    class Interrupted:
        def open_output_stream(self, path, compression):
            stream = Path(path).open("wb")  # noqa: SIM115
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return stream

    with pytest.raises(KeyboardInterrupt):
        Bucket("", Interrupted()).write(str(tmp_path / "manifest.json"), b"whole")
    assert (tmp_path / "manifest.json").read_bytes() == b"whole"


def test_a_relative_folder_stays_put_when_a_trial_works_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sent = pickle.dumps(RunFolder("out"))
    monkeypatch.chdir("/")
    assert str(pickle.loads(sent)) == str(tmp_path / "out")
    assert RunFolder((tmp_path / "a b").as_uri()).uri == str(tmp_path / "a b")


def test_a_uri_keeps_its_query_and_is_shown_without_its_keys():
    folder = RunFolder("s3://key:secret@bucket/run/?region=x")
    assert folder.location("report.html") == "s3://bucket/run/report.html?region=x"
    assert folder.subfolder("a").uri == "s3://key:secret@bucket/run/a?region=x"


def test_an_unknown_scheme_is_named():
    with pytest.raises(CwcfError, match="Can't open nowhere://x"):
        RunFolder("nowhere://x").exists("a")


def test_a_local_folder_imports_nothing_heavy(tmp_path):
    code = (
        "import sys; from cwcf_ray.storage.folder import RunFolder;"
        "RunFolder(sys.argv[1]).write('a', b''); print({'pyarrow', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "set()\n"


def test_a_checkpoint_comes_back_and_a_damaged_or_newer_one_is_refused(tmp_path, monkeypatch):
    file = CheckpointFile(RunFolder(tmp_path), "trial")
    assert file.read() == ({}, {})
    file.write({"update": 3}, {"learner": b"abc"})
    assert file.read() == ({"update": 3, "version": 1}, {"learner": b"abc"})
    monkeypatch.setattr("cwcf_ray.core.formats.CHECKPOINT", Format("a checkpoint", 0))
    with pytest.raises(CwcfError, match="newer"):
        file.read()
    (tmp_path / "checkpoints" / "trial.safetensors").write_bytes(b"junk")
    with pytest.raises(CwcfError, match="damaged. Delete it"):
        file.read()


def test_an_object_that_is_replaced_as_it_is_opened_is_read_whole(tmp_path):
    path, disk = tmp_path / "object", LocalFileSystem()

    class Replacing:
        get_file_info = disk.get_file_info

        def open_input_file(self, name):
            size = path.stat().st_size
            path.write_bytes(b"new and longer")
            return io.BytesIO(path.read_bytes()[:size])

    path.write_bytes(b"old")
    assert Bucket(str(tmp_path), Replacing()).read(str(path)) == b"new and longer"
