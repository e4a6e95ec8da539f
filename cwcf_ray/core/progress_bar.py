"""A progress bar for a terminal or a notebook. Its owner redraws it, so it needs no thread."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TypeAlias
from weakref import WeakKeyDictionary

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from cwcf_ray.core.console import plain
from cwcf_ray.core.text import for_terminal

# It takes the share that is done, and a line of text.
Draw: TypeAlias = Callable[[float, str], None]
_REDRAW_SECONDS = 0.25
_BARS: "WeakKeyDictionary[Console, Bar]" = WeakKeyDictionary()


class Bar:
    def __init__(self, draw: Draw | None) -> None:
        self._draw, self._drawn = draw, -_REDRAW_SECONDS
        self._shown = 0.0, ""

    @property
    def is_shown(self) -> bool:
        return self._draw is not None

    def stage(self, text: str, share: float = 0.0) -> None:
        """It never goes back, as a trial that starts again would make it."""
        shown = max(self._shown[0], min(share, 1.0)), text
        if self._draw and shown != self._shown:
            self._draw(*shown)
        self._drawn, self._shown = time.monotonic(), shown

    def update(self, text: str, share: float) -> None:
        """The same, but it may be called at any rate."""
        if time.monotonic() - self._drawn >= _REDRAW_SECONDS:
            self.stage(text, share)


@contextmanager
def progress_bar(console: Console, text: str) -> Iterator[Bar]:
    """It vanishes with the block. A block within another on the same console shares its bar."""
    if console in _BARS:
        _BARS[console].stage(text)
        yield _BARS[console]
        return
    with _drawing(console) as draw:
        bar = _BARS[console] = Bar(draw)
        try:
            bar.stage(text)
            yield bar
        finally:
            del _BARS[console]


def in_notebook() -> bool:
    return Console().is_jupyter


@contextmanager
def _drawing(console: Console) -> Iterator[Draw | None]:
    if console.quiet:
        yield None
    elif in_notebook() and console.file in (sys.stdout, sys.stderr):
        yield from _in_a_notebook()
    # FORCE_COLOR, which CI and Jupyter set, makes rich take a pipe for a terminal.
    elif console.is_interactive and console.file.isatty():
        yield from _in_a_terminal(console)
    else:
        yield None


def _in_a_terminal(console: Console) -> Iterator[Draw]:
    def draw(share: float, text: str) -> None:
        row = Table.grid(padding=(0, 1))
        row.add_column(width=16)
        row.add_column(no_wrap=True, overflow="crop", max_width=max(console.width - 22, 1))
        row.add_row(ProgressBar(1, share), plain(f"{share:4.0%} {text}"))
        live.update(row, refresh=True)

    own = {"redirect_stdout": False, "redirect_stderr": False, "auto_refresh": False}
    with Live(console=console, transient=True, **own) as live:  # type: ignore[arg-type]
        yield draw


def _in_a_notebook() -> Iterator[Draw]:
    """rich's own live display would need ipywidgets."""

    def draw(share: float, text: str) -> None:
        line = f"{share:.0%} {for_terminal(text)}"
        page = f'<progress value="{share:.3f}" max="1"></progress> {html.escape(line)}'
        output.update({"text/html": page, "text/plain": line}, raw=True)

    nothing = {"text/html": "", "text/plain": ""}
    output = import_module("IPython.display").display(nothing, raw=True, display_id=True)
    try:
        yield draw
    finally:
        output.update(nothing, raw=True)
