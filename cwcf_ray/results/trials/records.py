"""What a finished trial leaves in `results/`: one JSON file, and its rows' arrays beside it."""

import io
import json
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import Field

from cwcf_ray.core import formats
from cwcf_ray.core.arrays import Arrays
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.decision.wording import Wording
from cwcf_ray.migrations.results import upgrade_record
from cwcf_ray.problem.objective import validation_report
from cwcf_ray.problem.prices import Feature
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.results.metrics.flowchart import Protocol
from cwcf_ray.results.metrics.live_estimate import RowResults
from cwcf_ray.results.metrics.past_orders import PastOrders
from cwcf_ray.results.metrics.scores import Scores
from cwcf_ray.results.metrics.usage import Usage
from cwcf_ray.settings.base import Frozen
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.tasks.facts import LabelFacts
from cwcf_ray.tasks.registry import reported_task
from cwcf_ray.tasks.wording import Metric

RESULTS = "results"
# The last is the test rows again, with each gap found only on ordering it.
Split = Literal["validation", "test", "on_ordering"]
Stored = TypeVar("Stored", bound=Frozen)


class OnOrdering(Frozen):
    """How a policy does on test rows when it isn't told which values are unavailable."""

    test: Scores
    # The mean price of what a row orders and can't have, which is not charged.
    unfilled_cost: float
    is_clearly_worse: bool


class PointResult(Frozen):
    """One operating point."""

    lam: float | None = None
    mean_budget: float | None = None
    why_unspent: str = ""
    # What tells a baseline's points apart, such as "5 features".
    detail: str = ""
    # A path relative to the run's folder.
    policy: str | None = None
    # On a sample of the training rows.
    train_accuracy: float
    validation: Scores
    test: Scores
    # For a saved policy, if some priced value of a test row is unavailable.
    on_ordering: OnOrdering | None = None
    # On test rows.
    usage: Usage = Field(alias="habits")

    @property
    def own_lambda(self) -> float | None:
        """The λ that it was made for. One that was made for a mean budget has none."""
        return self.lam if self.mean_budget is None else None


class ProblemFacts(LabelFacts):
    """All that a report says of the problem, so that it needs no data."""

    name: str
    features: tuple[Feature, ...]
    # Training, validation and test.
    rows: tuple[int, int, int]
    largest_price: float
    full_cost: float
    hard_budget: float | None
    limits: RoundLimits | None = None
    floor: RecallFloor | None = None
    warnings: tuple[str, ...]
    # The features whose gaps look chosen, yet were read as results or as unavailable.
    chosen_gaps: tuple[int, ...] = ()
    past_orders: PastOrders | None = None
    # The best constant answer, and how it does.
    constant_answer: int | float
    nothing: PointResult

    @property
    def words(self) -> Wording:
        return Wording(reported_task(self).wording(self), self.floor)

    @property
    def metrics(self) -> list[Metric]:
        return self.words.metrics(self.nothing.test)

    @property
    def constant_text(self) -> str:
        return self.words.task.answer(self.constant_answer)


class TrialResult(Frozen):
    key: str
    method: str
    seed: int
    # `Recipe.version`. It is 1 for a baseline.
    recipe_version: int = 1
    # The swept settings, apart from λ and the seed.
    variant: dict[str, Any] = {}
    # In a search: the sample's number, and the settings that were drawn for it.
    sample: int | None = None
    drawn: dict[str, Any] = {}
    # The update at which a scheduler ended its training.
    stopped_at: int | None = None
    # An agent that was trained elsewhere. `method` is the user's name for it.
    outside: bool = False
    problem: ProblemFacts
    points: tuple[PointResult, ...]
    # Those that the user asked for, whether or not a point was calibrated to them.
    mean_budgets: tuple[float, ...] = ()
    history: tuple[dict[str, float], ...] = ()
    resolved: dict[str, Any] = {}
    device: str | None = None
    seconds: float = 0.0
    # Caps that were reached, and what the method can't express.
    notes: tuple[str, ...] = ()
    # Of the trial that distils one.
    protocol: Protocol | None = None
    # From a release that gave the rival the benefit of the doubt. Its choice may be in use.
    keeps_earlier_choice: bool = False

    def metrics(self) -> dict[str, float]:
        """Each λ's final validation figures, under the names that training reports."""
        metrics: dict[str, float] = {}
        for point in self.points:
            if (lam := point.own_lambda) is not None:
                names = ("error", "accuracy", "cost")
                scores = {name: getattr(point.validation, name).value for name in names}
                metrics |= validation_report(lam, self.problem.largest_price, **scores)
        return metrics


def latest_protocol(trials: Iterable[TrialResult]) -> Protocol | None:
    protocols = (trial.protocol for trial in trials if trial.protocol)
    return max(protocols, key=lambda protocol: protocol.number, default=None)


def is_saved(folder: RunFolder, key: str) -> bool:
    return folder.exists(record_name(key))


def record_name(key: str) -> str:
    """The file that marks a trial as finished."""
    return f"{RESULTS}/{key}.json"


def arrays_name(key: str) -> str:
    return f"{RESULTS}/{key}.npz"


def write_record(folder: RunFolder, key: str, record: Frozen) -> None:
    stored = {
        "version": formats.RESULTS.version,
        "kind": type(record).__name__,
        "result": record.model_dump(mode="json", by_alias=True),
    }
    folder.write(record_name(key), json.dumps(stored, separators=(",", ":")).encode())


def read_records(folder: RunFolder, kind: type[Stored]) -> list[Stored]:
    """Every saved record of this kind, in the order of their keys."""
    keys = [name.removesuffix(".json") for name in folder.list(RESULTS) if name.endswith(".json")]
    return [record for key in sorted(keys) if (record := read_record(folder, key, kind))]


def read_result(folder: RunFolder, key: str) -> TrialResult:
    result = read_record(folder, key, TrialResult)
    assert result is not None
    return result


def read_record(folder: RunFolder, key: str, kind: type[Stored]) -> Stored | None:
    with _reading(folder, key, "json") as checked:
        stored = upgrade_record(checked(json.loads(folder.read(record_name(key)))))
        return kind.model_validate(stored["result"]) if stored["kind"] == kind.__name__ else None


def write_arrays(folder: RunFolder, key: str, arrays: Arrays) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    folder.write(arrays_name(key), buffer.getvalue())


def read_rows(folder: RunFolder, key: str, point: int | None, split: Split) -> RowResults:
    """Each row's loss and cost under one of a trial's points; None is buying nothing."""
    name, path = f"{split}.{'nothing' if point is None else point}", arrays_name(key)
    part = "validation" if split == "validation" else "test"
    content = folder.read(path) if folder.exists(path) else b""
    with _reading(folder, key, "npz"):
        arrays = _opened(content)
        losses, costs = (arrays[f"{name}.{n}"].astype(np.float64) for n in ("losses", "costs"))
        right, referred, wrong = (arrays.get(f"{name}.{n}") for n in ("right", "referred", "wrong"))
        groups, weights = (arrays.get(f"{part}.{n}") for n in ("groups", "weights"))
        return RowResults(losses, costs, groups, right, referred, weights, wrong)


@lru_cache(4)
def _opened(content: bytes) -> Any:
    """Choosing a policy reads the same few files hundreds of times."""
    return np.load(io.BytesIO(content), allow_pickle=False)


def _reading(folder: RunFolder, key: str, suffix: str) -> AbstractContextManager[Any]:
    advice = f"Delete {record_name(key)} and run the sweep again."
    return formats.RESULTS.reading(f"{RESULTS}/{key}.{suffix} in {folder}", advice)
