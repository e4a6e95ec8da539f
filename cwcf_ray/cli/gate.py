"""`cwcf gate`."""

from typing import Any

from rich.console import Console

from cwcf_ray.cli.policy_options import say
from cwcf_ray.cli.run_options import ENVIRONMENT, RUN_OPTIONS, interruptible, settings_of
from cwcf_ray.cli.table_options import PROBLEM_OPTIONS, option, with_options

_OPTIONS = {
    "teacher": option(
        "--teacher", "SOURCE", "A sweep or its policy, an RLlib checkpoint or FILE.py:FUNCTION."
    ),
    "teacher_args": option("--teacher-arg", "TEXT", "An argument for that function.", list[str]),
    "env": ENVIRONMENT,
    "methods": option("--methods", "A,B", "Of random, naive, epi1, epi2 and api (all)."),
    "budgets": option("--budgets", "X,Y", "The teacher's shares of the steps (0.1,0.3,0.5)."),
    "regularisations": option("--regularisations", "X,Y", "L2 penalties to try (1e-5)."),
    "seeds": option("--seeds", "N", "How many times to train (1)."),
    "training__cap": option("--cap", "", "Refuse calls beyond the budget as they come.", bool),
    "training__episodes": option("--episodes", "N", "Reported episodes for each point (20)."),
    "training__rounds": option("--rounds", "N", "Further rounds on the gated policy's states (2)."),
    "training__cheap": option("--cheap", "lean|paper", "The cheap network (lean)."),
    "weak": option(
        "--weak", "DIR", "A `cwcf teacher` folder: its weak policy plays the baselines."
    ),
    "cluster__gpus": option("--gpus", "X", "A trial's share of a GPU, from 0 to 1 (0)."),
    **RUN_OPTIONS,
    "lam": option("--lambda", "X", "In a sweep, the best teacher for this λ."),
    "mean_budget": option("--mean-budget", "COST", "In a sweep, the best within this mean cost."),
    **{f"table__{name}": PROBLEM_OPTIONS[name] for name in ("label", "split_column")},
    "table__data": option("--data", "FILE|NAME", "A sweep's table, if it is not where it was."),
}


@with_options("given", _OPTIONS)
def command(given: dict[str, Any]) -> None:
    """Learn a gate that calls a costly policy only on the steps that need it.

    With no teacher it runs a built-in example. Running the same command again resumes the run.
    More methods, budgets, regularisations or seeds extend it.

    \b
    Examples:
      cwcf gate
      cwcf gate --teacher runs/clinic --lambda 0.01 --methods api --budgets 0.3
      cwcf gate --teacher runs/cartpole --weak runs/cartpole --cap
      cwcf gate --teacher my_teacher.py:build --teacher-arg weights.pt --env atari:pong
    """
    with interruptible():
        from cwcf_ray.settings.gate import GateSettings

        settings = GateSettings.parse(settings_of(given))
        from cwcf_ray.gating.runs.gate_run import run_gating

        print(summary := run_gating(settings, Console(), None))
        say(f"Report: {summary.report}")
