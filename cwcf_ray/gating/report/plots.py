"""The gating report's figures."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from cwcf_ray.gating.report.rows import NAMES, GateRow
from cwcf_ray.gating.training.results import Trace
from cwcf_ray.intervals import Estimate
from cwcf_ray.report.plots import COLOURS, label_percent, panels, plain_ticks
from cwcf_ray.settings.gate import BASELINE_GATES, METHODS, SIZES

# Markers, so that no reader depends on telling colours apart.
_LOOKS = {
    "random": (COLOURS[6], "x"),
    "naive": (COLOURS[4], "v"),
    "epi1": (COLOURS[5], "s"),
    "epi2": (COLOURS[2], "D"),
    "api": (COLOURS[1], "o"),
}
_MARKERS = {"teacher": "*", "cheap": "P"} | {method: look[1] for method, look in _LOOKS.items()}
_SHARE = "Realised share of steps given to the teacher"
_CLOSE_UP = 200


def quality_figure(rows: Sequence[GateRow]) -> Figure:
    measures = {"Score": "score"}
    if rows[0].accuracy:
        measures = {"Accuracy": "accuracy", "Mean feature cost": "cost"}
    figure, lines = _by_size(rows, len(measures), sharey="col")
    for own, grid in lines:
        for axes, (label, name) in zip(grid, measures.items(), strict=True):
            for row in own:
                if row.method not in METHODS:
                    _level(axes, row, getattr(row, name))
            _by_method(axes, own, attrgetter(name))
            axes.set(ylabel=f"{label}, with 95% intervals")
    return _with_legend(figure)


def savings_figure(rows: Sequence[GateRow]) -> Figure:
    figure, lines = _by_size(rows, 2, sharey=True)
    for own, (counted, timed) in lines:
        _by_method(counted, own, lambda row: _exact(row.multiplication_saving))
        _by_method(timed, own, lambda row: _exact(row.time_saving_unbatched or np.nan))
        counted.set(ylabel="Saving in multiplications, counted")
        timed.set(ylabel="Saving in time, measured at batch 1")
    for axes in figure.axes:
        axes.axhline(1, color="black", lw=1)
    figure.axes[0].set(ylim=(0, None))
    return _with_legend(figure)


def trade_off_figure(rows: Sequence[GateRow], recommended: GateRow, keep: float) -> Figure | None:
    """Every size and gate: the part of the score that it keeps, against its measured time."""
    if not rows[0].kept:
        return None
    figure, (axes,) = panels(1, height=4.4)
    colours, markers = dict(zip(SIZES, COLOURS, strict=False)), {}
    for row in rows:
        if row.kept and (row.time_saving_unbatched or row.method == "teacher"):
            place = 1 / (row.time_saving_unbatched or 1), row.kept.value
            colour = "black" if row.method == "teacher" else colours[row.size]
            marker = markers[NAMES[row.method]] = _MARKERS[row.method]
            margin = row.kept.high - row.kept.value
            axes.errorbar(*place, margin, color=colour, marker=marker, ms=6, elinewidth=0.5)
            if row is recommended:
                axes.plot(*place, "o", ms=16, mfc="none", color="black", label="Recommended")
    axes.axhline(keep, color="black", ls="--", lw=1, label=f"{100 * keep:g}% of the score")
    axes.set(xscale="log", xlabel="A step's time at batch 1, over the teacher's")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    plain_ticks(axes)
    label_percent(axes, "Of the teacher's score, with 95% intervals")
    sizes = dict.fromkeys(row.size for row in rows[1:])
    keys = [Line2D([], [], color=colours[size], lw=5, label=size.title()) for size in sizes]
    keys += [Line2D([], [], color="black", ls="", marker=m, label=n) for n, m in markers.items()]
    figure.legend(handles=keys + axes.get_legend_handles_labels()[0], loc="outside right upper")
    return figure


def trace_figure(trace: Trace) -> Figure:
    """The whole episode's calls and score, over the gate's urgency at its start."""
    figure = Figure((9, 4.6))
    whole, start = figure.subplots(2, 1)
    steps, taught = np.arange(len(trace.taught)), np.array(trace.taught)
    shown = slice(_CLOSE_UP)
    for axes, part in ((whole, slice(None)), (start, shown)):
        spans = [(step - 0.5, 1.0) for step in steps[part][taught[part]]]
        axes.broken_barh(
            spans, (0, 1), transform=axes.get_xaxis_transform(), color="#f0c8a8", lw=0
        ).set_label("Teacher called")
    whole.step(steps, np.cumsum(trace.rewards), color="black", where="mid")
    whole.set(ylabel="Score so far")
    start.plot(steps[shown], trace.urgencies[shown], color=COLOURS[0], marker=".", label="Urgency")
    start.axhline(trace.threshold, color="black", ls="--", lw=1, label="Threshold")
    start.set(xlabel="Step", ylabel="Urgency")
    figure.legend(*start.get_legend_handles_labels(), loc="outside right upper")
    return figure


def _by_size(
    rows: Sequence[GateRow], columns: int, sharey: Literal["col"] | bool
) -> tuple[Figure, list[tuple[list[GateRow], list[Axes]]]]:
    """A line of panels for each size, with the teacher's row and that size's."""
    teacher, *others = rows
    sizes = list(dict.fromkeys(row.size for row in others)) or [teacher.size]
    figure = Figure((9, 1.2 + 2.9 * len(sizes)))
    grid = figure.subplots(len(sizes), columns, sharex=True, sharey=sharey, squeeze=False)
    figure.supxlabel(_SHARE, size="medium")
    lines = []
    for size, line in zip(sizes, grid, strict=True):
        if sizes != ["full"]:
            line[0].set_title(f"Size: {size}", loc="left")
        lines.append(([teacher, *(row for row in others if row.size == size)], list(line)))
    return figure, lines


def _with_legend(figure: Figure) -> Figure:
    """The axis of shares starts at zero, and each label stands once."""
    figure.axes[0].set_xlim(left=0)
    found = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    handles = {label: handle for each in found for handle, label in each}
    figure.legend(handles.values(), handles, loc="outside right upper")
    return figure


def _level(axes: Axes, row: GateRow, level: Estimate) -> None:
    style = "-" if row.method == "teacher" else ":"
    axes.axhline(level.value, color="black", ls=style, lw=1, label=NAMES[row.method])
    axes.axhspan(level.low, level.high, color="black", alpha=0.06, lw=0)


def _by_method(axes: Axes, rows: Sequence[GateRow], measure: Callable[[GateRow], Estimate]) -> None:
    for method, (colour, marker) in _LOOKS.items():
        if points := [row for row in rows if row.method == method]:
            estimates = [measure(row) for row in points]
            axes.errorbar(
                [row.share for row in points],
                [estimate.value for estimate in estimates],
                [estimate.high - estimate.value for estimate in estimates],
                color=colour,
                marker=marker,
                ls="--" if method in BASELINE_GATES else "-",
                label=NAMES[method],
            )


def _exact(value: float) -> Estimate:
    return Estimate.model_construct(value=value, low=value, high=value)
