"""How validation J follows each setting of a search."""

from typing import Any

from matplotlib.figure import Figure

from cwcf_ray.core.text import for_terminal
from cwcf_ray.report.plots import COLOURS, panels, plain_ticks
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.analysis.search import ranked_samples

_MOST_PANELS = 4


def search_plot(analysis: Analysis) -> Figure | None:
    """Samples of different λ share the axes, so each is drawn against the best of its own."""
    drawn: list[tuple[dict[str, Any], float, bool]] = [
        (sample.trials[0].drawn, sample.objective - samples[0].objective, sample.was_stopped)
        for samples in ranked_samples(analysis.trials).values()
        for sample in samples
    ]
    names = list(dict.fromkeys(name for values, *_ in drawn for name in values))[:_MOST_PANELS]
    if not names:
        return None
    figure, grid = panels(len(names), height=3, sharey=True)
    for axes, name in zip(grid, names, strict=True):
        marks = [(values[name], *rest) for values, *rest in drawn if name in values]
        are_numbers = all(type(value) in (int, float) for value, *_ in marks)
        for value, gap, stopped in marks:
            place = value if are_numbers else for_terminal(value)[:20]
            axes.plot(
                [place], [gap], "o", color=COLOURS[0], fillstyle="none" if stopped else "full"
            )
        if are_numbers and 0 < 10 * min(marks)[0] <= max(marks)[0]:
            axes.set_xscale("log")
            plain_ticks(axes)
        axes.set_xlabel(name)
    grid[0].set_ylabel("Validation J above the best")
    return figure
