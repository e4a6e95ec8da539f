"""The `cwcf` command's start and end. It imports nothing slow until it can catch Ctrl-C."""

import _thread
import atexit
import gc
import importlib.util
import io
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from cwcf_ray.core.errors import CwcfError

# Ctrl-C; `timeout`, Slurm and Docker; a closed terminal. Each with Python's own handler.
_INTERRUPTIONS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
    signal.SIGHUP: signal.SIG_DFL,
}


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on stderr, a letter that the terminal's encoding lacks is spelt out.
        sys.stdout.reconfigure(errors="backslashreplace")
    # On its way out, Python would search every library's objects for cycles, several times over.
    atexit.register(gc.freeze)
    with _quiet_interruptions():
        from cwcf_ray.cli.app import app

        try:
            app(arguments, prog_name="cwcf")
        except CwcfError as error:
            _fail(error)
        except ModuleNotFoundError as error:
            if importlib.util.find_spec("ray"):
                raise
            _fail(
                f"This needs {error.name}, which the small install for prediction lacks. "
                "For everything, run `pip install .` in the project's folder."
            )
        except MemoryError:
            _fail("Out of memory. Try fewer rows, smaller settings or a larger machine.")


def _fail(reason: object) -> NoReturn:
    from cwcf_ray.core.text import for_terminal

    print(f"error: {for_terminal(reason)}", file=sys.stderr)
    sys.exit(1)


@contextmanager
def _quiet_interruptions() -> Iterator[None]:
    """Each acts as Ctrl-C, so that no half-written file is left.

    A library that is being imported may turn Ctrl-C into any error, so the signal is noted.
    """
    signals = []

    def interrupt(number: int, _: Any) -> None:
        signals.append(number)
        raise KeyboardInterrupt

    def dropped(report: Any) -> None:
        """Python prints and drops what a finaliser raises, so Ctrl-C there is sent again."""
        if report.exc_type is KeyboardInterrupt:
            threading.Timer(0.02, _thread.interrupt_main).start()
        else:
            usual_hook(report)

    usual_hook = sys.unraisablehook
    in_main = threading.current_thread() is threading.main_thread()
    # One that is ignored, as under nohup, stays so.
    taken = [n for n, usual in _INTERRUPTIONS.items() if in_main and signal.getsignal(n) is usual]
    try:
        for number in taken:
            signal.signal(number, interrupt)
            sys.unraisablehook = dropped
        yield
    except (KeyboardInterrupt, Exception) as error:
        if not (signals or isinstance(error, KeyboardInterrupt)):
            raise
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + (signals or [signal.SIGINT])[0])
    except SystemExit as ending:
        # Typer takes every interruption for Ctrl-C.
        sys.exit(128 + signals[0] if signals and ending.code == 130 else ending.code)
    finally:
        for number in taken:
            signal.signal(number, _INTERRUPTIONS[number])
            sys.unraisablehook = usual_hook
