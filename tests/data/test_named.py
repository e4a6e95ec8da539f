import functools
import gzip
import hashlib
import http.server
import tarfile
import threading
from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray.data.sets import papers
from cwcf_ray.problem.loading import fingerprint
from tests.data.tables import load, refusal, save


def every_row(problem):
    parts = (problem.data.train, problem.data.validation, problem.data.test)
    labels = np.array(problem.data.schema.classes)[np.concatenate([p.labels for p in parts])]
    return np.vstack([part.values for part in parts]), labels, list(map(len, parts))


@pytest.mark.parametrize(
    ("name", "shape", "classes"),
    [("digits", (1797, 64), 10), ("wine", (178, 13), 3), ("breast_cancer", (569, 30), 2)],
)
def test_bundled_sets(name, shape, classes):
    values, labels, _ = every_row(load(name))
    assert (values.shape, len(set(labels))) == (shape, classes)


def test_cube_holds_the_label_bits():
    values, labels, _ = every_row(load("cube"))
    for label in range(8):
        bits = [label & 1, label >> 1 & 1, label >> 2]
        expected = [0.5] * label + bits + [0.5] * (17 - label)
        assert values[labels == label].mean(axis=0) == pytest.approx(expected, abs=0.02)


def test_cube_with_context_hides_them_in_the_context_block():
    values, labels, sizes = every_row(load("cube-context"))
    assert sizes == [60_000, 10_000, 50_000] and values.shape[1] == 51
    chosen = values[(values[:, 0] == 2) & (labels == 5)]
    assert chosen[:, 25:30].mean(axis=0) == pytest.approx([0.5, 1, 0, 1, 0.5], abs=0.02)
    assert chosen[:, [6, 26]].std(axis=0) == pytest.approx([0.3, 0.1], abs=0.02)


def miniboone_text(signal=40, background=60):
    rows = [[-999 if row % 25 == 0 else row] * 50 for row in range(signal + background)]
    lines = ("  ".join(f"{value: .6E}" for value in row) for row in rows)
    return f" {signal} {background}\n" + "\n".join(lines) + "\n"


def test_miniboone(tmp_path):
    values, labels, sizes = every_row(load("miniboone", source=save(tmp_path, miniboone_text())))
    assert sorted(values[:, 0]) == [row for row in range(100) if row % 25]
    assert (labels == (values[:, 0] < 40)).all()
    assert sizes == [33, 15, 48]
    cut = save(tmp_path, miniboone_text().replace(" 40 60", " 40 61"))
    assert "101" in refusal("miniboone", source=cut)
    assert "not the original" in refusal("miniboone", source=save(tmp_path, "a,b\n"))


def test_forest_draws_the_papers_sizes(tmp_path):
    block = "".join(",".join([str(label)] * 55) + "\n" for label in range(1, 8))
    path = save(tmp_path, gzip.compress(block.encode() * 16_000, 1), "covtype.data.gz")
    values, labels, sizes = every_row(load("forest-2", source=path))
    assert sizes == [36_603, 15_688, 58_101] and values.shape[1] == 54
    assert (labels == (values[:, 0] >= 4)).all()
    values, labels, _ = every_row(load("forest", source=save(tmp_path, block * 20)))
    assert (labels == values[:, 0]).all()


def test_cifar_is_grey_small_and_keeps_its_test_set(tmp_path):
    def record(label):
        image = np.zeros((3, 32, 32), np.uint8)
        image[0, :8] = 20 * label
        return bytes([label]) + image.tobytes()

    with tarfile.open(tmp_path / "c.tar.gz", "w:gz") as archive:
        for name, copies in (("data_batch_1", 3), ("data_batch_2", 3), ("test_batch", 2)):
            batch = save(tmp_path, b"".join(map(record, range(10))) * copies, f"{name}.bin")
            archive.add(batch, f"cifar-10-batches-bin/{name}.bin")
    values, labels, sizes = every_row(load("cifar-10", source=tmp_path / "c.tar.gz"))
    assert sizes == [42, 18, 20]
    assert np.allclose(values[:, :100], 0.299 * 20 * labels[:, None]) and not values[:, 100:].any()
    assert (every_row(load("cifar-2", source=tmp_path))[1] == (labels >= 5)).all()


def test_a_download_is_checked_and_cached(tmp_path, monkeypatch):
    original = save(tmp_path, miniboone_text(), "original.txt")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("CWCF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    expected = fingerprint(load("miniboone", source=original))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/original.txt"

        def serve_as(content):
            checksum = hashlib.sha256(content).hexdigest()
            entry = replace(papers.SETS["miniboone"], url=url, checksum=checksum)
            monkeypatch.setitem(papers.SETS, "miniboone", entry)

        serve_as(b"something else")
        assert "--source" in refusal("miniboone")
        serve_as(original.read_bytes())
        assert fingerprint(load("miniboone")) == expected
        server.shutdown()
    assert fingerprint(load("miniboone")) == expected
