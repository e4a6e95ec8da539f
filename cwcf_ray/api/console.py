"""The console of a run that was started from Python."""

import logging
import warnings

from rich.console import Console

from cwcf_ray.core.progress_bar import in_notebook


def python_console(quiet: bool) -> Console:
    if not in_notebook():
        return Console(quiet=quiet)
    # As Ray is imported it asks for ipywidgets, which nothing here uses.
    warnings.filterwarnings("ignore", "IProgress not found")
    logging.getLogger("ray.widgets.util").setLevel(logging.WARNING)
    # Its lines are plain output, where rich would make a page of each.
    return Console(quiet=quiet, force_jupyter=False, force_terminal=False)
