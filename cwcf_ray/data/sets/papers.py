"""The sets of Janisch, Pevný and Lisý, from their original files, with the paper's split sizes."""

import os
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.errors import CwcfError, one_line

Columns = dict[str, Any]


@dataclass(frozen=True)
class Original:
    """An original file's rows. The last `test_rows` are its own test set."""

    names: list[str]
    values: Floats
    labels: Ints
    test_rows: int = 0


@dataclass(frozen=True)
class PaperSet:
    file: str
    url: str
    checksum: str | None
    read: Callable[[Path], Original]
    # Training, validation and test rows.
    sizes: tuple[int, int, int]
    # In a two-class form, the first label of class 1.
    threshold: int | None = None


def read_set(name: str, source: str | None, seed: int) -> Columns:
    """The features, then `label`, then `split` as 0, 1 or 2."""
    paper = SETS[name]
    path = Path(source).expanduser() if source else _download(paper)
    if not path.exists():
        raise CwcfError(f"There is no file {source!r}.")
    try:
        original = paper.read(path)
    except (ValueError, OSError, EOFError, tarfile.TarError) as error:
        reason = one_line(error)
        raise CwcfError(f"{str(path)!r} is not the original {paper.file}: {reason}.") from None
    rows, split = _draw(len(original.labels), original.test_rows, paper.sizes, seed)
    labels = original.labels[rows]
    labels = labels if paper.threshold is None else (labels >= paper.threshold).astype(np.int64)
    features = dict(zip(original.names, original.values[rows].T, strict=True))
    return {**features, "label": labels, "split": split}


def _download(paper: PaperSet) -> Path:
    import pooch

    cache = os.environ.get("CWCF_CACHE") or pooch.os_cache("cwcf-ray")
    try:
        return Path(pooch.retrieve(paper.url, paper.checksum, paper.file, cache))
    except (OSError, ValueError) as error:
        raise CwcfError(
            f"Can't download {paper.url} ({type(error).__name__}). "
            f"Fetch {paper.file} yourself, and pass it with --source."
        ) from None


def _draw(count: int, own_test: int, sizes: tuple[int, int, int], seed: int) -> tuple[Ints, Ints]:
    """Random rows and their parts. A shorter file is split in the same proportions."""
    wanted = np.array(sizes[:2] if own_test else sizes)
    pool = count - own_test
    ends = np.cumsum(wanted) * min(pool, wanted.sum()) // wanted.sum()
    drawn = np.random.default_rng(seed).permutation(pool)[: ends[-1]]
    parts = np.searchsorted(ends, np.arange(len(drawn)), side="right")
    return np.append(drawn, np.arange(pool, count)), np.append(parts, np.full(own_test, 2))


def _numbers(path: Path, width: int, **options: Any) -> Floats:
    if not path.stat().st_size:
        raise ValueError("it is empty")
    values = np.loadtxt(path, np.float32, ndmin=2, **options)
    if values.shape[1] != width:
        raise ValueError(f"its rows have {values.shape[1]} values, not {width}")
    return values


def _miniboone(path: Path) -> Original:
    signal, background = _numbers(path, 2, max_rows=1)[0].astype(int)
    values = _numbers(path, 50, skiprows=1)
    if len(values) != signal + background:
        raise ValueError(f"it has {len(values)} rows, not the {signal + background} it announces")
    labels = np.repeat([1, 0], [signal, background])
    measured = values[:, 0] != -999
    return Original([f"x{at}" for at in range(50)], values[measured], labels[measured])


def _forest(path: Path) -> Original:
    names = [
        *("elevation", "aspect", "slope"),
        *("horizontal_distance_to_hydrology", "vertical_distance_to_hydrology"),
        "horizontal_distance_to_roadways",
        *("hillshade_9am", "hillshade_noon", "hillshade_3pm"),
        "horizontal_distance_to_fire_points",
        *(f"wilderness_area_{number}" for number in range(1, 5)),
        *(f"soil_type_{number}" for number in range(1, 41)),
    ]
    values = _numbers(path, 55, delimiter=",")
    return Original(names, values[:, :-1], values[:, -1].astype(np.int64))


def _cifar(path: Path) -> Original:
    """The binary version. Each record is a label, then 32 x 32 bytes of red, green and blue."""
    batches = dict(sorted(_cifar_batches(path)))
    if "test_batch.bin" not in batches or len(batches) < 2:
        raise ValueError("it lacks data_batch_N.bin or test_batch.bin (use the binary version)")
    records = np.frombuffer(b"".join(batches.values()), np.uint8).reshape(-1, 3073)
    luma = np.array([0.299, 0.587, 0.114], np.float32)
    grey = np.einsum("ncp,c->np", records[:, 1:].reshape(-1, 3, 1024), luma).reshape(-1, 32, 32)
    # Each new pixel is the mean of the area that it covers.
    shrink = np.kron(np.eye(32), np.ones(5)).reshape(32, 20, 8).mean(axis=2).astype(np.float32)
    values = (shrink.T @ grey @ shrink).reshape(-1, 400)
    names = [f"pixel_{row}_{column}" for row in range(20) for column in range(20)]
    test_rows = len(batches["test_batch.bin"]) // 3073
    return Original(names, values, records[:, 0].astype(np.int64), test_rows)


def _cifar_batches(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        yield from ((file.name, file.read_bytes()) for file in path.rglob("*_batch*.bin"))
        return
    with tarfile.open(path) as archive:
        for member in archive:
            name = Path(member.name)
            if name.match("[dt]*_batch*.bin") and (file := archive.extractfile(member)):
                yield name.name, file.read()


# MiniBooNE's publisher gives no checksum. Forest's copy and checksum are those that scikit-learn
# uses, and CIFAR-10's checksum is its publisher's.
_MINIBOONE = (
    "MiniBooNE_PID.txt",
    "https://archive.ics.uci.edu/ml/machine-learning-databases/00199/MiniBooNE_PID.txt",
    None,
)
_FOREST = (
    "covtype.data.gz",
    "https://ndownloader.figshare.com/files/5976039",
    "sha256:614360d0257557dd1792834a85a1cdebfadc3c4f30b011d56afee7ffb5b15771",
)
_CIFAR = (
    "cifar-10-binary.tar.gz",
    "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
    "md5:c32a1d4ab5d03f1284b67883e8d87530",
)
SETS = {
    "miniboone": PaperSet(*_MINIBOONE, _miniboone, (45_359, 19_439, 64_798)),
    "forest": PaperSet(*_FOREST, _forest, (36_603, 15_688, 58_101)),
    "forest-2": PaperSet(*_FOREST, _forest, (36_603, 15_688, 58_101), threshold=4),
    # For these the paper gives only the training size.
    "forest-large": PaperSet(*_FOREST, _forest, (400_000, 81_012, 100_000)),
    "forest-2-large": PaperSet(*_FOREST, _forest, (400_000, 81_012, 100_000), threshold=4),
    "cifar-10": PaperSet(*_CIFAR, _cifar, (19_761, 8_468, 10_000)),
    "cifar-2": PaperSet(*_CIFAR, _cifar, (19_761, 8_468, 10_000), threshold=5),
}
