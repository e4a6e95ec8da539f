"""The list of baselines, and what each can do."""

from dataclasses import dataclass

from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.settings.baselines import OWN_MODEL
from cwcf_ray.tasks.registry import TASKS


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
    breaks_prerequisites: bool = False

    def refusal(self, spec: ProblemSpec) -> str | None:
        if spec.task.name not in self.tasks:
            return f"It can't do {spec.task.name}, so it was left out."
        if self.two_classes_only and (classes := len(spec.task.classes)) != 2:
            return f"It is for two classes, not {classes:,}, so it was left out."
        if self.breaks_hard_budget and spec.hard_budget is not None:
            return "It can't keep a hard budget, so it was left out."
        if self.buys_one_at_a_time and spec.limits:
            return "It can't keep a limit on rounds or latency, so it was left out."
        if self.never_refers and spec.rule.referral:
            return "It can't refer a case, so it was left out."
        if self.breaks_prerequisites and spec.prices.prerequisites:
            return "It can't keep prerequisites, so it was left out."
        return None


BASELINES: dict[str, Baseline] = {
    "subset": Baseline(
        "fixed_order.fixed_subset", "Fixed subset", "Subset's J", takes_budgets=True
    ),
    "waterfall": Baseline(
        "fixed_order.waterfall",
        "Waterfall",
        "Waterfall J",
        takes_lambdas=True,
        takes_budgets=True,
        builds_on="subset",
    ),
    "cegb": Baseline(
        "lazy.cegb",
        "CEGB",
        "CEGB's J",
        tasks=("classification", "regression"),
        breaks_hard_budget=True,
        breaks_prerequisites=True,
        buys_one_at_a_time=True,
    ),
    "linear": Baseline(
        "references.linear",
        "Linear Q",
        "Linear J",
        tasks=("classification",),
        one_lambda=True,
        capped=False,
        buys_one_at_a_time=True,
        never_refers=True,
    ),
    "network": Baseline("references.plain_network", "Network on all features"),
    "adapt-gbrt": Baseline(
        "lazy.adapt_gbrt",
        "Adapt-Gbrt",
        "Adapt-Gbrt J",
        tasks=("classification",),
        breaks_hard_budget=True,
        breaks_prerequisites=True,
        buys_one_at_a_time=True,
        two_classes_only=True,
    ),
    "budget-prune": Baseline(
        "lazy.budget_prune",
        "BudgetPrune",
        "BudgetPrune J",
        tasks=("classification",),
        breaks_hard_budget=True,
        breaks_prerequisites=True,
        buys_one_at_a_time=True,
    ),
    OWN_MODEL: Baseline("references.own_model", "Your model on all features", capped=False),
}
RIVAL_COLUMNS = {name: rival.column for name, rival in BASELINES.items() if rival.column}
