"""The gating report's figures."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cwcf_ray.gating.report.rows import NAMES, GateRow
from cwcf_ray.gating.training.results import Trace
from cwcf_ray.intervals import Estimate
from cwcf_ray.report.plots import COLOURS, panels
from cwcf_ray.settings.gate import BASELINE_GATES, METHODS

# Markers, so that no reader depends on telling colours apart.
_LOOKS = {
    "random": (COLOURS[6], "x"),
    "naive": (COLOURS[4], "v"),
    "epi1": (COLOURS[5], "s"),
    "epi2": (COLOURS[2], "D"),
    "api": (COLOURS[1], "o"),
}
_SHARE = "Realised share of steps given to the teacher"
_CLOSE_UP = 200


def quality_figure(rows: Sequence[GateRow]) -> Figure:
    measures = {"Score": "score"}
    if rows[0].accuracy:
        measures = {"Accuracy": "accuracy", "Mean feature cost": "cost"}
    figure, grid = panels(len(measures), height=4.2)
    for axes, (label, name) in zip(grid, measures.items(), strict=True):
        for row in rows:
            if row.method not in METHODS:
                level: Estimate = getattr(row, name)
                style = "-" if row.method == "teacher" else ":"
                axes.axhline(level.value, color="black", ls=style, lw=1, label=NAMES[row.method])
                axes.axhspan(level.low, level.high, color="black", alpha=0.06, lw=0)
        _by_method(axes, rows, lambda row, name=name: getattr(row, name))  # type: ignore[misc]
        axes.set(xlabel=_SHARE, ylabel=f"{label}, with 95% intervals")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right upper")
    return figure


def savings_figure(rows: Sequence[GateRow]) -> Figure:
    figure, (counted, timed) = panels(2, height=3.6, sharey=True)
    _by_method(counted, rows, lambda row: _exact(row.multiplication_saving))
    _by_method(timed, rows, lambda row: _exact(row.time_saving_unbatched or np.nan))
    counted.set(title="Multiplications, counted", ylabel="Teacher's cost / gated policy's")
    timed.set(title="Time, measured at batch 1")
    for axes in (counted, timed):
        axes.axhline(1, color="black", lw=1)
        axes.set(xlabel=_SHARE, ylim=(0, None))
    figure.legend(*timed.get_legend_handles_labels(), loc="outside right upper")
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
    axes.set_xlim(left=0)


def _exact(value: float) -> Estimate:
    return Estimate.model_construct(value=value, low=value, high=value)
