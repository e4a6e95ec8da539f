"""What all plots share: their style, and that users' text in them stays text."""

import io
import threading
import warnings
from collections.abc import Callable
from typing import Any, Literal

import matplotlib
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "cwcf",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "figure.constrained_layout.use": True,
}
# matplotlib's settings are global.
_LOCK = threading.Lock()


def render(draw: Callable[[], Figure | None], kind: Literal["png", "svg"] = "png") -> bytes:
    """The image, which is empty if `draw` has nothing to show."""
    return render_each(draw, kind)[0]


def render_each(draw: Callable[[], Figure | None], *kinds: Literal["png", "svg"]) -> list[bytes]:
    """An image of each kind. The layout, which takes most of the time, is worked out once."""
    with _LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A browser draws the report's text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw()
        if figure is None:
            return [b""] * len(kinds)
        # Saving would draw the whole figure an extra time for its layout, even a finished one.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        matplotlib.rcParams["figure.constrained_layout.use"] = False
        figure.set_layout_engine(None)
        images = []
        for kind in kinds:
            content = io.BytesIO()
            metadata: dict[str, Any] = {"Date": None} if kind == "svg" else {}
            figure.savefig(content, format=kind, dpi=150, metadata=metadata)
            images.append(content.getvalue())
        return images


def panels(count: int, height: float = 3.2, **sharing: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(9, height))
    return figure, list(figure.subplots(1, count, squeeze=False, **sharing)[0])


def label_percent(axes: Axes, label: str) -> None:
    axes.set_ylabel(label)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.6g}%"))


def plain_ticks(axes: Axes) -> None:
    """Logarithmic ticks are written as maths, which is off."""
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
