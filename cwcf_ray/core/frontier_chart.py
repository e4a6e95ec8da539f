"""A frontier on one matplotlib Axes, from plain values that a pickle can hold."""

import io
import itertools
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypedDict

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import for_terminal, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Chart(TypedDict):
    """A point is a cost and an error, and then perhaps the two ends of the error's interval."""

    x: str
    y: str
    is_share: bool
    # By the legend's label.
    lines: dict[str, list[Sequence[float]]]
    ringed: dict[str, Sequence[float]]


def unbeaten(points: Iterable[Sequence[float]]) -> list[Sequence[float]]:
    """Cheapest first, each with less error than the one before."""
    front: list[Sequence[float]] = []
    for point in sorted(map(tuple, points)):
        if not front or point[1] < front[-1][1]:
            front.append(point)
    return front


def plot_chart(chart: Chart, axes: "Axes | None" = None) -> "Axes":
    """Without `axes`, on a new figure of pyplot's."""
    try:
        from matplotlib.ticker import PercentFormatter
    except ModuleNotFoundError:
        raise CwcfError("A plot needs matplotlib. Run `pip install matplotlib`.") from None
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(layout="constrained")[1]
    for (name, points), marker in zip(chart["lines"].items(), itertools.cycle("osP^vDdX")):
        costs, errors, *ends = zip(*points, strict=True)
        style = "-" if len(points) > 1 else ""
        (line,) = axes.plot(costs, errors, marker + style, markersize=4, label=_label(name))
        if ends:
            axes.vlines(costs, ends[0], ends[1], color=line.get_color(), alpha=0.35, linewidth=1)
    # The colour of text suits a dark style too.
    ink = axes.xaxis.label.get_color()
    for name, (cost, error, *_) in chart["ringed"].items():
        axes.plot(cost, error, "o", markersize=13, fillstyle="none", color=ink, label=_label(name))
    if chart["is_share"]:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    labels = axes.set_xlabel(chart["x"]), axes.set_ylabel(_label(chart["y"]))
    for text in *labels, *axes.legend(frameon=False).get_texts():
        text.set_parse_math(False)
    return axes


def chart_image(chart: Chart) -> bytes:
    """A PNG, which is empty without matplotlib. pyplot never hears of its figure."""
    try:
        from matplotlib.figure import Figure
    except ModuleNotFoundError:
        return b""
    figure, image = Figure(figsize=(5.6, 3.2), layout="constrained"), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        plot_chart(chart, figure.subplots()).spines[["top", "right"]].set_visible(False)
        figure.savefig(image, format="png", dpi=150, transparent=False)
    return image.getvalue()


def _label(name: str) -> str:
    return shorten(for_terminal(name), 60)
