"""`cwcf report`: rebuild a sweep's results from its folder."""

from typing import Annotated

import typer


def command(
    folder: Annotated[str, typer.Argument(help="A sweep's --out folder or URI.", metavar="FOLDER")],
) -> None:
    """Rebuild a sweep's report, frontier.csv and plot, and show its table.

    It needs only the folder, not the data. For a sweep that is still running, or was stopped, it
    reports the trials that have finished. It also takes the folder of a `cwcf gate` run.

    \b
    Examples:
      cwcf report results/thyroid
      cwcf report s3://bucket/thyroid
    """
    from cwcf_ray.core.text import for_terminal
    from cwcf_ray.report.sweep.summary import REPORT, summarise
    from cwcf_ray.report.sweep.terminal import print_summary
    from cwcf_ray.storage.folder import RunFolder
    from cwcf_ray.storage.manifest import MANIFEST, Manifest

    run = RunFolder(folder)
    if run.exists(MANIFEST) and Manifest.load(run).kind == "gate":
        from cwcf_ray.gating.report.summary import summarise_gating

        gating = summarise_gating(run)
        print(f"{gating}\nReport: {for_terminal(gating.report)}")
        return
    print_summary(summarise(run))
    print(f"Report: {for_terminal(run.location(REPORT))}")
