import shutil

import numpy as np
import pytest

from tests.released.stored import FIRST, HERE, SECOND


def _read_as_released(body, arrays):
    """Every blank is a value, and trees and protocols put a typical one in any gap."""
    columns = body["table"]["columns"]
    for column in columns:
        column["blank_is_result"] = not column["missing_is_unavailable"]
    none = np.full((0, len(columns)), np.nan)
    added = {name.replace("fills", "stand_ins"): none for name in arrays if name.endswith("fills")}
    if body["kind"] == "protocol":
        added["needs_reply"] = np.zeros(len(arrays["answers"]), bool)
    return body, {**arrays, **added}


@pytest.fixture
def uncorrected(monkeypatch):
    """What a release stored of cases with gaps is wrong. `test_corrections.py` tests the remedy."""
    monkeypatch.setattr("cwcf_ray.migrations.policy.upgrade_blanks", _read_as_released)


@pytest.fixture(scope="session")
def stored_files(tmp_path_factory):
    """Each release's files, to read only."""
    second = tmp_path_factory.mktemp(SECOND)
    shutil.unpack_archive(HERE / SECOND / "files.tar.xz", second, filter="data")
    return {FIRST: HERE / FIRST, SECOND: second}


@pytest.fixture
def among(stored_files, monkeypatch):
    """Goes to a release's files, to read them."""
    return lambda release: monkeypatch.chdir(stored_files[release])


@pytest.fixture
def copy(stored_files, tmp_path, monkeypatch):
    """Goes to a copy of a release's inputs and of the runs named, to change them."""

    def enter(release, *runs):
        for path in stored_files[release].iterdir():
            if path.is_file():
                shutil.copy(path, tmp_path)
            elif path.name in runs:
                shutil.copytree(path, tmp_path / path.name)
        # A release writes whole paths, which were made relative to be stored.
        for path in tmp_path.glob("*/settings.json"):
            path.write_text(path.read_text().replace('"../', f'"{tmp_path.as_posix()}/'))
        monkeypatch.chdir(tmp_path)
        return tmp_path

    return enter
