"""`cwcf teacher`."""

import shlex
from typing import Any

from rich.console import Console

from cwcf_ray.cli import run_options
from cwcf_ray.cli.options import Option, under, with_options
from cwcf_ray.cli.policy_options import say

_GPUS = Option("--gpus", "X", "A policy's share of a GPU, from 0 to 1 (0).")
_OPTIONS = {
    "env": run_options.ENVIRONMENT,
    "steps": Option("--steps", "N", "Environment steps for each policy (100000)."),
    "sizes": Option("--sizes", "strong,weak", "Which policies to train (both)."),
    "seed": Option("--seed", "N", "Seeds the training (0)."),
    **run_options.RUN_OPTIONS,
    **under("Cluster", {**run_options.CLUSTER_OPTIONS, "cluster.gpus": _GPUS}),
}


@with_options("given", _OPTIONS)
def command(given: dict[str, Any]) -> None:
    """Train a strong and a weak policy with RLlib, for `cwcf gate`.

    Running the same command again resumes the run.

    \b
    Examples:
      cwcf teacher --env CartPole-v1 --out runs/cartpole
      cwcf teacher --env atari:pong --steps 10000000 --cpus 8 --gpus 0.5
    """
    with run_options.interruptible():
        from cwcf_ray.settings.gate import TeacherSettings

        settings = TeacherSettings.parse(run_options.settings_of(given))
        from cwcf_ray.gating.rllib.training import run_teacher

        folder = run_teacher(settings, Console())
        for size in ("strong", "weak"):
            if folder.exists(f"{size}.json"):
                facts = folder.read_json(f"{size}.json")
                score = "no episode ended" if facts["score"] is None else f"{facts['score']:.1f}"
                print(f"{size}: {facts['steps']:,} steps; recent training score: {score}")
        say(f"Next: cwcf gate --teacher {shlex.quote(str(folder))}")
