"""`cwcf report`: rebuild a sweep's results from its folder."""

from typing import Annotated

import typer
from rich.console import Console

from cwcf_ray.cli.policy_options import say
from cwcf_ray.storage.folder import RunFolder


def command(
    folder: Annotated[str, typer.Argument(help="A sweep's --out folder or URI.", metavar="FOLDER")],
) -> None:
    """Rebuild a sweep's report, frontier.csv and plot, and show all its tables.

    It needs only the folder, not the data. For a sweep that is still running, or was stopped, it
    reports the trials that have finished. It also takes the folder of a `cwcf gate` run.

    \b
    Examples:
      cwcf report results/thyroid
      cwcf report s3://bucket/thyroid
    """
    from cwcf_ray.storage.manifest import MANIFEST, Manifest

    run = RunFolder(folder)
    if run.exists(MANIFEST) and Manifest.load(run).kind == "gate":
        from cwcf_ray.gating.report.summary import summarise_gating

        print(summary := summarise_gating(run))
        say(f"Report: {summary.report}")
    else:
        from cwcf_ray.report.sweep.summary import REPORT, print_summary, summarise

        print_summary(summarise(run), Console())
        say(f"Report: {run.location(REPORT)}")
