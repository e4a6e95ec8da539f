"""What a finished trial leaves in `results/`: one JSON file, and its rows' arrays beside it."""

import io
import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeVar
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.prices import Feature
from cwcf_ray.results.habits import Habits
from cwcf_ray.results.scores import Scores
from cwcf_ray.settings.base import Frozen
from cwcf_ray.storage.folder import RunFolder

FORMAT_VERSION = 1
RESULTS = "results"
RECIPES = ("fast", "paper")
Split = Literal["validation", "test"]
Stored = TypeVar("Stored", bound=Frozen)


class PointResult(Frozen):
    """One operating point."""

    lam: float | None = None
    mean_budget: float | None = None
    # What tells a baseline's points apart, such as "5 features".
    detail: str = ""
    # A path relative to the run's folder.
    policy: str | None = None
    # On a sample of the training rows.
    train_accuracy: float
    validation: Scores
    test: Scores
    # On test rows.
    habits: Habits


class ProblemFacts(Frozen):
    """All that a report says of the problem, so that it needs no data."""

    name: str
    label: str
    classes: tuple[str, ...]
    features: tuple[Feature, ...]
    # Training, validation and test.
    rows: tuple[int, int, int]
    largest_price: float
    full_cost: float
    # Whether error is simply 1 - accuracy.
    plain_loss: bool
    loss_unit: float | None
    hard_budget: float | None
    # The class that PR-AUC is for.
    positive: int | None
    warnings: tuple[str, ...]
    # The best constant answer, and how it does.
    constant_answer: int
    nothing: PointResult


class TrialResult(Frozen):
    key: str
    method: str
    seed: int
    # The swept settings, apart from λ and the seed.
    variant: dict[str, Any] = {}
    problem: ProblemFacts
    points: tuple[PointResult, ...]
    # Those that the user asked for, whether or not a point was calibrated to them.
    mean_budgets: tuple[float, ...] = ()
    history: tuple[dict[str, float], ...] = ()
    resolved: dict[str, Any] = {}
    seconds: float = 0.0
    # Caps that were reached, and what the method can't express.
    notes: tuple[str, ...] = ()

    def metrics(self) -> dict[str, float]:
        """Each λ's final validation figures, under the names that training reports."""
        metrics: dict[str, float] = {}
        for point in self.points:
            if point.lam is None or point.mean_budget is not None:
                continue
            error, cost = point.validation.error.value, point.validation.cost.value
            figures = {
                "objective": error + point.lam * cost / self.problem.largest_price,
                "error": error,
                "accuracy": point.validation.accuracy.value,
                "cost": cost,
            }
            metrics |= {f"lambda_{point.lam:g}/validation_{k}": v for k, v in figures.items()}
        return metrics


class RowResults(NamedTuple):
    losses: Floats
    costs: Floats
    groups: Ints | None


def is_saved(folder: RunFolder, key: str) -> bool:
    return folder.exists(f"{RESULTS}/{key}.json")


def write_record(folder: RunFolder, key: str, record: Frozen) -> None:
    stored = {
        "version": FORMAT_VERSION,
        "kind": type(record).__name__,
        "result": record.model_dump(mode="json"),
    }
    folder.write(f"{RESULTS}/{key}.json", json.dumps(stored, separators=(",", ":")).encode())


def read_records(folder: RunFolder, kind: type[Stored]) -> list[Stored]:
    """Every saved record of this kind, in the order of their keys."""
    records = []
    keys = [name.removesuffix(".json") for name in folder.list(RESULTS) if name.endswith(".json")]
    for key in sorted(keys):
        path = f"{RESULTS}/{key}.json"
        try:
            stored = json.loads(folder.read(path))
            if stored["version"] > FORMAT_VERSION:
                raise CwcfError(
                    f"{path} in {folder} has format {stored['version']}, and this cwcf-ray reads "
                    f"up to format {FORMAT_VERSION}. Upgrade cwcf-ray."
                )
            if stored["kind"] == kind.__name__:
                records.append(kind.model_validate(stored["result"]))
        except CwcfError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise _damaged(folder, path) from error
    return records


def write_rows(folder: RunFolder, key: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    folder.write(f"{RESULTS}/{key}.npz", buffer.getvalue())


def read_rows(folder: RunFolder, key: str, point: int | None, split: Split) -> RowResults:
    """Each row's loss and cost under one of a trial's points; None is buying nothing."""
    path = f"{RESULTS}/{key}.npz"
    name = f"{split}.{'nothing' if point is None else point}"
    try:
        with np.load(io.BytesIO(folder.read(path)), allow_pickle=False) as arrays:
            groups = arrays.get(f"{split}.groups")
            losses, costs = arrays[f"{name}.losses"], arrays[f"{name}.costs"]
            return RowResults(losses.astype(np.float64), costs.astype(np.float64), groups)
    except (ValueError, LookupError, OSError, EOFError, BadZipFile) as error:
        raise _damaged(folder, path) from error


def _damaged(folder: RunFolder, path: str) -> CwcfError:
    record = path.rpartition(".")[0]
    return CwcfError(
        f"{path} in {folder} is missing or damaged. Delete {record}.json and run the sweep again."
    )
