"""What the commands that run trials share."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from cwcf_ray.cli.options import Option

RUN_OPTIONS = {
    "out": Option("--out", "DIR|URI", "Where results go (a folder under ~/ray_results)."),
    "config": Option("--config", "FILE.toml", "Settings from a file. Flags override it."),
    "assign": Option("--set", "NAME=VALUE", "Any setting, by its dotted name.", list[str]),
}
CLUSTER_OPTIONS = {
    "cluster.address": Option("--address", "HOST:PORT|auto|local", "The Ray cluster to use."),
    "cluster.cpus": Option("--cpus", "N", "The CPUs that a trial reserves."),
}
ENVIRONMENT = Option("--env", "ENV", "A Gymnasium id, atari:GAME or FILE.py:FUNCTION.")


def settings_of(given: dict[str, Any]) -> dict[str, Any]:
    from cwcf_ray.settings.overrides import combine

    flags = dict(given)
    config, assignments = flags.pop("config", None), flags.pop("assign", ())
    return combine(config, flags, assignments)


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C or SIGTERM ends the block with one line, and the status that shells expect."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes the run.", file=sys.stderr)
        raise typer.Exit(130) from None
    finally:
        signal.signal(signal.SIGTERM, before)
