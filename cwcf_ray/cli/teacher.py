"""`cwcf teacher`."""

import shlex
from typing import Any

from rich.console import Console

from cwcf_ray.cli.policy_options import say
from cwcf_ray.cli.run_options import ENVIRONMENT, RUN_OPTIONS, interruptible, settings_of
from cwcf_ray.cli.table_options import option, with_options

_OPTIONS = {
    "env": ENVIRONMENT,
    "steps": option("--steps", "N", "Environment steps for each policy (100000)."),
    "sizes": option("--sizes", "strong,weak", "Which policies to train (both)."),
    "seed": option("--seed", "N", "Seeds the training (0)."),
    "cluster__gpus": option("--gpus", "X", "A policy's share of a GPU, from 0 to 1 (0)."),
    **RUN_OPTIONS,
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
    with interruptible():
        from cwcf_ray.settings.gate import TeacherSettings

        settings = TeacherSettings.parse(settings_of(given))
        from cwcf_ray.gating.rllib.training import run_teacher

        folder = run_teacher(settings, Console())
        for size in ("strong", "weak"):
            if folder.exists(f"{size}.json"):
                facts = folder.read_json(f"{size}.json")
                score = "no episode ended" if facts["score"] is None else f"{facts['score']:.1f}"
                print(f"{size}: {facts['steps']:,} steps; recent training score: {score}")
        say(f"Next: cwcf gate --teacher {shlex.quote(str(folder))}")
