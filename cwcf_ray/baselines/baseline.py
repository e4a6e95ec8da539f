"""The peers that every sweep is compared with."""

from collections.abc import Iterator

from cwcf_ray.baselines.time_cap import TimeCap
from cwcf_ray.problem.problem import Problem
from cwcf_ray.results.records import TrialResult
from cwcf_ray.results.writer import Candidate, TrialWriter
from cwcf_ray.settings.baselines import Baseline, BaselineSettings
from cwcf_ray.settings.recipes import TrainingSettings
from cwcf_ray.storage.folder import RunFolder


def run_baseline(
    folder: RunFolder,
    key: str,
    problem: Problem,
    name: Baseline,
    settings: BaselineSettings,
    training: TrainingSettings,
    *,
    device: str = "cpu",
    budgets_only: bool = False,
) -> TrialResult:
    """Train, score and save one baseline, on one CPU.

    `training` gives the seed and all the λ and budgets, and `device` is the recipe's.
    With `budgets_only`, an earlier trial has the subsets of the usual sizes.
    """
    if device != "cpu":
        # The presets for a GPU would take days here.
        paper = training.paper.model_copy(update={"preset": "cpu"})
        training = training.model_copy(update={"paper": paper})
    cap = TimeCap(settings.seconds)
    writer = TrialWriter(folder, key, problem, name, training.seed)
    for candidate in _candidates(problem, name, settings, training, cap, budgets_only):
        writer.add(candidate)
    return writer.finish(
        mean_budgets=training.mean_budgets,
        resolved={} if name == "linear" else {"cap_seconds": settings.seconds},
        seconds=cap.used,
        notes=[*_limits(problem, name, settings), *cap.notes()],
    )


def _candidates(
    problem: Problem,
    name: Baseline,
    settings: BaselineSettings,
    training: TrainingSettings,
    cap: TimeCap,
    budgets_only: bool,
) -> Iterator[Candidate]:
    """A baseline's points, made one at a time. The time spent scoring them counts too."""
    # Each trial imports only the library that it needs.
    if name == "linear":
        linear = training.paper.model_copy(update={"layers": 0})
        yield from recipe_candidates(
            problem, training.model_copy(update={"recipe": "paper", "paper": linear})
        )
    elif name == "network":
        from cwcf_ray.baselines.plain_network import plain_network

        yield from plain_network(problem, settings, cap, training.seed)
    elif name == "subset" or problem.spec.hard_budget is None:
        from cwcf_ray.baselines.boosting import Boosting
        from cwcf_ray.baselines.cegb import cegb_models
        from cwcf_ray.baselines.fixed_subset import fixed_subsets

        boosting = Boosting(problem, cap, settings.rows, training.seed)
        if name == "subset":
            yield from fixed_subsets(boosting, training.mean_budgets, budgets_only)
        else:
            yield from cegb_models(boosting)


def recipe_candidates(
    problem: Problem, training: TrainingSettings, device: str = "cpu"
) -> Iterator[Candidate]:
    """Train a recipe in this process. The paper's takes one λ at a time."""
    from cwcf_ray.training.loop import train

    trainings = [training]
    if training.recipe == "paper":
        trainings = [
            training.model_copy(update={"lambdas": (lam,), "mean_budgets": ()})
            for lam in training.lambdas
        ]
    for settings in trainings:
        yield from map(Candidate.trained, train(problem, settings, device).points)


def _limits(problem: Problem, name: Baseline, settings: BaselineSettings) -> Iterator[str]:
    """What this baseline can't express of the problem, or doesn't see of it."""
    spec = problem.spec
    features = spec.prices.features
    if name == "cegb" and spec.hard_budget is not None:
        yield "It can't keep a hard budget, so it was left out."
        return
    if name == "cegb" and any(len(f.columns) > 1 or f.group is not None for f in features):
        yield "It can't learn with bundles or group discounts, but its costs here include them."
    if name == "network" and spec.hard_budget is not None:
        yield "It buys everything, whatever the hard budget, so it is only a reference."
    if name != "linear" and len(problem.data.train) > settings.rows:
        yield f"It learned from about {settings.rows:,} of {len(problem.data.train):,} rows."
