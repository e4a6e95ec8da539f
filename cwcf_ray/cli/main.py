"""The `cwcf` command's start and end. It imports nothing slow until it can catch Ctrl-C."""

import _thread
import importlib.util
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from cwcf_ray.core.errors import CwcfError


def main(arguments: Sequence[str] | None = None) -> None:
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
    """A library that is being imported may turn Ctrl-C into any error, so the signal is noted."""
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
    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    listens = is_usual and threading.current_thread() is threading.main_thread()
    try:
        if listens:
            signal.signal(signal.SIGINT, interrupt)
            sys.unraisablehook = dropped
        yield
    except (KeyboardInterrupt, Exception) as error:
        if not (signals or isinstance(error, KeyboardInterrupt)):
            raise
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    finally:
        if listens:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.unraisablehook = usual_hook
