"""A run's trials, and the record that each leaves in its folder when it is done."""

from itertools import product
from typing import Literal

from cwcf_ray.core import formats
from cwcf_ray.gating.training.timing import Timing
from cwcf_ray.settings.base import Frozen
from cwcf_ray.settings.gate import REPEAT_GATES, GateSettings, Method, Size
from cwcf_ray.storage.folder import RunFolder


class GateTrial(Frozen):
    # "teacher" collects a seed's demonstrations, and "cheap" distils a network from them.
    method: Method | Literal["teacher", "cheap"]
    budget: float
    regularisation: float | None
    seed: int
    size: Size = "full"

    @property
    def key(self) -> str:
        budget = "" if self.method in ("teacher", "cheap") else f"-p{self.budget}"
        penalty = "" if self.regularisation is None else f"-r{self.regularisation}"
        size = "" if self.size == "full" else f"-{self.size}"
        return f"{self.method}{size}{budget}{penalty}-s{self.seed}"

    def teacher(self) -> "GateTrial":
        return GateTrial(method="teacher", budget=1, regularisation=None, seed=self.seed)

    def cheap(self) -> "GateTrial":
        """The one that fits its network. A gate over repeating reads the tiny one's."""
        size = "tiny" if self.size == "repeat" else self.size
        return self.model_copy(update={"method": "cheap", "budget": 0.0, "size": size})


class Trace(Frozen):
    """One reported episode, step by step."""

    taught: list[bool]
    # Less the steering, so that they compare with one threshold.
    urgencies: list[float]
    rewards: list[float]
    threshold: float


class GateResult(Frozen):
    version: int = formats.GATING_RESULTS.version
    trial: GateTrial
    # Each reported episode's score, steps, calls and other measures.
    episodes: dict[str, list[float]]
    # A call's multiplications.
    teacher_cost: int
    cheap_cost: int
    validation_score: float | None = None
    calibration_episodes: int = 0
    # Of each of those. Every trial of a seed begins with the same ones.
    validation_scores: tuple[float, ...] = ()
    # The teacher's trial has its environment's, from which the score kept is counted.
    floor_score: float = 0.0
    # Files in the run's folder.
    policy: str | None = None
    demonstrations: tuple[str, ...] = ()
    timings: tuple[Timing, ...] = ()
    trace: Trace | None = None
    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0

    @property
    def is_on_rows(self) -> bool:
        return "accuracy" in self.episodes


def stages_of(settings: GateSettings) -> list[list[GateTrial]]:
    """Each stage needs the one before it. Only the last depends on the method and the budget."""
    grid = product(settings.regularisations, range(settings.seeds), settings.sizes)
    alone = [
        GateTrial(method="cheap", budget=0, regularisation=r, seed=s, size=z) for r, s, z in grid
    ]
    points = [
        cheap.model_copy(update={"method": method, "budget": budget})
        for method, budget, cheap in product(settings.methods, settings.budgets, alone)
        if cheap.size != "repeat" or method in REPEAT_GATES
    ]
    # The slowest methods come last in the settings, and go first so that no core waits at the end.
    stages = (map(GateTrial.teacher, alone), map(GateTrial.cheap, alone), reversed(points))
    return [list(dict.fromkeys(stage)) for stage in stages]


def result_name(key: str) -> str:
    return f"trials/{key}.json"


def has_result(folder: RunFolder, key: str) -> bool:
    return folder.exists(result_name(key))


def read_result(folder: RunFolder, key: str) -> GateResult:
    name = result_name(key)
    with formats.GATING_RESULTS.reading(folder.location(name)) as checked:
        return GateResult.model_validate(checked(folder.read_json(name)))


def check_trial(folder: RunFolder, key: str) -> None:
    """Raises `DamagedFile` if its result or its policy is not whole."""
    if name := read_result(folder, key).policy:
        formats.GATED_POLICY.check(folder.read_own(name), folder.location(name))


def read_results(folder: RunFolder) -> list[GateResult]:
    names = (name for name in folder.list("trials") if name.endswith(".json"))
    return [read_result(folder, name.removesuffix(".json")) for name in names]
