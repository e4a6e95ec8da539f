"""What the commands that run trials share."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from cwcf_ray.cli.table_options import option

# In a key of these options, a double underscore is a dot in the setting's name.
RUN_OPTIONS = {
    "out": option("--out", "DIR|URI", "Where results go (a folder under ~/ray_results)."),
    "config": option("--config", "FILE.toml", "Settings from a file. Flags override it."),
    "assign": option("--set", "NAME=VALUE", "Any setting, by its dotted name.", list[str]),
    "cluster__address": option("--address", "HOST:PORT|auto|local", "The Ray cluster to use."),
    "cluster__cpus": option("--cpus", "N", "The CPUs that a trial reserves."),
}
ENVIRONMENT = option("--env", "ENV", "A Gymnasium id, atari:GAME or FILE.py:FUNCTION.")


def settings_of(given: dict[str, Any]) -> dict[str, Any]:
    from cwcf_ray.settings.overrides import combine

    flags = {name.replace("__", "."): value for name, value in given.items()}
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
