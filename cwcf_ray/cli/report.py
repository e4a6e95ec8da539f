"""`cwcf report`: rebuild a sweep's results from its folder."""

from typing import Annotated

import typer


def command(
    folder: Annotated[str, typer.Argument(help="A sweep's --out folder or URI.", metavar="FOLDER")],
) -> None:
    """Rebuild a sweep's report, frontier.csv and plot, and show its table.

    It needs only the folder, not the data. For a sweep that is still running, or was stopped, it
    reports the trials that have finished.

    \b
    Examples:
      cwcf report results/thyroid
      cwcf report s3://bucket/thyroid
    """
    from cwcf_ray.analysis.summary import REPORT, summarise
    from cwcf_ray.analysis.terminal import print_summary
    from cwcf_ray.runs.folder import RunFolder
    from cwcf_ray.text import for_terminal

    run = RunFolder(folder)
    print_summary(summarise(run))
    print(f"Report: {for_terminal(run.location(REPORT))}")
