"""A sweep as a person watches it: a progress bar, and then one screen."""

from collections.abc import Callable

from rich.console import Console

from cwcf_ray.core.errors import TrialsFailed
from cwcf_ray.core.progress_bar import in_notebook, progress_bar
from cwcf_ray.report.sweep.screen import print_screen
from cwcf_ray.results.analysis.run import Analysis


def show_sweep(run: Callable[[], Analysis], console: Console) -> Analysis:
    """If a trial fails, the screen is of the others, and the error follows it."""
    try:
        with progress_bar(console, "Reading the table and starting Ray"):
            analysis = run()
    except TrialsFailed as error:
        if error.summary and not console.quiet:
            print_screen(error.summary, console, str(error))
        raise
    # In a notebook, the result shows itself.
    if not (console.quiet or in_notebook()):
        print_screen(analysis, console)
    return analysis
