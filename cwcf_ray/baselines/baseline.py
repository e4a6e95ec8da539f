"""What every baseline is given and gives back, and the list of them."""

import importlib
from dataclasses import dataclass, field, replace
from typing import Any

from cwcf_ray.baselines.rows import thin
from cwcf_ray.baselines.time_cap import TimeCap
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.results.trials.records import TrialResult
from cwcf_ray.results.trials.writer import TrialWriter
from cwcf_ray.settings.baselines import OWN_MODEL, BaselineSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.tasks.registry import TASKS
from cwcf_ray.training.recipe import Training

# Early stopping reads at most this many validation rows after each round.
_WATCHED_ROWS = 20_000


@dataclass(frozen=True)
class Baseline:
    """`module`, in this folder, has `operating_points(job)`, which yields them one at a time."""

    module: str
    title: str
    # For a rival that has a point for every λ: what heads its column in the report.
    column: str | None = None
    # Whether each λ needs a trial of its own, and whether one trial makes a point for each λ, and
    # for each mean budget.
    one_lambda: bool = False
    takes_lambdas: bool = False
    takes_budgets: bool = False
    # A baseline whose models it uses too, so that one trial should run them both.
    builds_on: str | None = None
    # Whether it heeds `Job.cap`.
    capped: bool = True
    # What it can't do. On such a problem it is left out, with a note.
    breaks_hard_budget: bool = False
    two_classes_only: bool = False
    tasks: tuple[str, ...] = tuple(TASKS)
    buys_one_at_a_time: bool = False
    never_refers: bool = False

    def refusal(self, spec: ProblemSpec) -> str | None:
        if spec.task.name not in self.tasks:
            return f"It can't do {spec.task.name}, so it was left out."
        if self.two_classes_only and (classes := len(spec.schema.classes)) != 2:
            return f"It is for two classes, not {classes:,}, so it was left out."
        if self.breaks_hard_budget and spec.hard_budget is not None:
            return "It can't keep a hard budget, so it was left out."
        if self.buys_one_at_a_time and spec.limits:
            return "It can't keep a limit on rounds or latency, so it was left out."
        if self.never_refers and spec.rule.referral:
            return "It can't refer a case, so it was left out."
        return None


BASELINES: dict[str, Baseline] = {
    "subset": Baseline("fixed_subset", "Fixed subset", "Subset's J", takes_budgets=True),
    "waterfall": Baseline(
        "waterfall",
        "Waterfall",
        "Waterfall J",
        takes_lambdas=True,
        takes_budgets=True,
        builds_on="subset",
    ),
    "cegb": Baseline("cegb", "CEGB", "CEGB's J", breaks_hard_budget=True, buys_one_at_a_time=True),
    "linear": Baseline(
        "linear",
        "Linear Q",
        "Linear J",
        tasks=("classification",),
        one_lambda=True,
        capped=False,
        buys_one_at_a_time=True,
        never_refers=True,
    ),
    "network": Baseline("plain_network", "Network on all features"),
    "adapt-gbrt": Baseline(
        "adapt_gbrt",
        "Adapt-Gbrt",
        "Adapt-Gbrt J",
        tasks=("classification",),
        breaks_hard_budget=True,
        buys_one_at_a_time=True,
        two_classes_only=True,
    ),
    "budget-prune": Baseline(
        "budget_prune",
        "BudgetPrune",
        "BudgetPrune J",
        tasks=("classification",),
        breaks_hard_budget=True,
        buys_one_at_a_time=True,
    ),
    OWN_MODEL: Baseline("own_model", "Your model on all features", capped=False),
}
RIVAL_COLUMNS = {name: rival.column for name, rival in BASELINES.items() if rival.column}


@dataclass
class Job:
    """One baseline's work, on one CPU."""

    problem: Problem
    settings: BaselineSettings
    # The seed, and all the λ and budgets.
    training: Training
    # Where the recipe trains.
    device: str = "cpu"
    # Whether an earlier trial has the points that are made for no budget.
    budgets_only: bool = False
    # What the baseline can't express of the problem, or doesn't see of it.
    notes: list[str] = field(default_factory=list)
    # What one baseline has fitted, for the next that is given this job.
    fitted: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cap = TimeCap(self.settings.seconds)

    def note_unheeded_limits(self) -> None:
        """For a model that buys everything, in one round."""
        spec = self.problem.spec
        latency = spec.limits and spec.limits.max_latency
        limits = {"the hard budget": spec.hard_budget, "the limit on latency": latency}
        if named := " or ".join(name for name, limit in limits.items() if limit is not None):
            self.notes.append(f"It buys everything, whatever {named}, so it is only a reference.")

    def rows(self) -> tuple[Rows, Rows]:
        """The rows to learn from, and those to stop early on."""
        data, most, seed = self.problem.data, self.settings.rows, self.training.seed
        if len(data.train) > most:
            self.notes.append(f"It learned from about {most:,} of {len(data.train):,} rows.")
        return thin(data.train, most, seed), thin(data.validation, _WATCHED_ROWS, seed)


def run_baseline(folder: RunFolder, key: str, name: str, job: Job) -> TrialResult:
    """Train, score and save one baseline. The time spent scoring counts against its cap too."""
    baseline = BASELINES[name]
    # Each trial imports only the library that it needs.
    module = importlib.import_module(f"{__package__}.{baseline.module}")
    # Each baseline has its own notes and its own cap.
    refusal = baseline.refusal(job.problem.spec)
    job = replace(job, notes=[refusal] if refusal else [])
    writer = TrialWriter(folder, key, job.problem, name, job.training.seed)
    return writer.add(() if refusal else module.operating_points(job)).finish(
        mean_budgets=job.training.mean_budgets,
        resolved={"cap_seconds": job.settings.seconds} if baseline.capped else {},
        seconds=job.cap.used,
        notes=[*dict.fromkeys(job.notes), *job.cap.notes()],
    )
