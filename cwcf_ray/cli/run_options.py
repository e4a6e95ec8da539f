"""What the commands that run trials share."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer


def option(flag: str, metavar: str, help: str, kind: Any = str) -> Any:
    # Values stay text, so that the settings judge a flag and a file's entry alike.
    return Annotated[kind | None, typer.Option(flag, metavar=metavar, help=help)]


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
