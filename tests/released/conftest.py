import shutil

import pytest

from tests.released.stored import FIRST, HERE, SECOND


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
