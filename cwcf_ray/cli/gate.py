"""`cwcf gate`."""

from typing import Any

from rich.console import Console

from cwcf_ray.cli import run_options
from cwcf_ray.cli.options import Option, under, with_options
from cwcf_ray.cli.policy_options import say
from cwcf_ray.cli.table_options import PROBLEM_OPTIONS

_USUAL = {
    "teacher": Option(
        "--teacher", "SOURCE", "A sweep or its policy, an RLlib checkpoint or FILE.py:FUNCTION."
    ),
    "env": run_options.ENVIRONMENT,
    "methods": Option("--methods", "A,B", "Of random, naive, epi1, epi2 and api (all), or none."),
    "budgets": Option("--budgets", "X,Y", "The teacher's shares of the steps (0.1,0.3,0.5)."),
    "sizes": Option("--sizes", "A,B|all", "Cheap policies: full, small, tiny or repeat (full)."),
    "keep_score": Option("--keep-score", "SHARE", "What the recommended one must keep (0.95)."),
    "seeds": Option("--seeds", "N", "How many times to train (1)."),
}
_TEACHER = {
    "teacher_args": Option("--teacher-arg", "TEXT", "An argument for that function.", list[str]),
    "lam": Option("--lambda", "X", "In a sweep, the best teacher for this λ."),
    "mean_budget": Option("--mean-budget", "COST", "In a sweep, the best within this mean cost."),
    "table.data": Option("--data", "FILE|NAME", "A sweep's table, if it is not where it was."),
    **{f"table.{name}": PROBLEM_OPTIONS[name] for name in ("label", "split_column")},
}
_TRAINING = {
    "regularisations": Option("--regularisations", "X,Y", "L2 penalties to try (1e-5)."),
    "training.cap": Option("--cap", None, "Refuse calls beyond the budget as they come.", bool),
    "training.episodes": Option("--episodes", "N", "Reported episodes for each point (20)."),
    "training.rounds": Option("--rounds", "N", "DAgger iterations on the gate's states (2)."),
    "training.cheap": Option("--cheap", "lean|paper", "The cheap network (lean)."),
    "weak": Option(
        "--weak", "DIR", "A `cwcf teacher` folder: its weak policy plays the baselines."
    ),
}
_GPUS = Option("--gpus", "X", "A trial's share of a GPU, from 0 to 1 (0).")
_OPTIONS = {
    **_USUAL,
    **run_options.RUN_OPTIONS,
    **under("The teacher", _TEACHER),
    **under("Training", _TRAINING),
    **under("Cluster", {**run_options.CLUSTER_OPTIONS, "cluster.gpus": _GPUS}),
}


@with_options("given", _OPTIONS)
def command(given: dict[str, Any]) -> None:
    """Learn a gate that calls a costly policy only on the steps that need it.

    With no teacher it runs a built-in example. Running the same command again resumes the run.
    More methods, budgets, sizes, regularisations or seeds extend it.

    \b
    Examples:
      cwcf gate
      cwcf gate --teacher runs/clinic --lambda 0.01 --methods api --budgets 0.3
      cwcf gate --teacher runs/cartpole --sizes all --budgets 0.1,0.3
      cwcf gate --teacher runs/cartpole --weak runs/cartpole --cap
      cwcf gate --teacher my_teacher.py:build --teacher-arg weights.pt --env atari:pong
    """
    with run_options.interruptible():
        from cwcf_ray.settings.gate import GateSettings

        settings = GateSettings.parse(run_options.settings_of(given))
        from cwcf_ray.gating.runs.gate_run import run_gating

        print(summary := run_gating(settings, Console(), None))
        say(f"Report: {summary.report}")
