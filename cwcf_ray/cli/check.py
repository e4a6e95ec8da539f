"""`cwcf check`."""

from typing import Annotated

import typer
from rich.console import Console


def command(
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR|URI", help="Where results will go (under ~/ray_results)."),
    ] = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT|auto|local", help="The Ray cluster to check.")
    ] = None,
    wait: Annotated[
        int,
        typer.Option(
            min=0, metavar="SECONDS", help="How long autoscaling may take. 0 starts no worker."
        ),
    ] = 1200,
) -> None:
    """Check each node of a cluster: versions, imports, its GPUs, --out and the learner's rate.

    On an autoscaling cluster, it first starts one worker of each kind.

    \b
    Examples:
      cwcf check
      ray job submit -- python jobs/check_cluster.py --out s3://BUCKET/runs
    """
    from cwcf_ray.cluster.check.driver import check_cluster
    from cwcf_ray.storage.folder import RunFolder
    from cwcf_ray.storage.home import results_home

    check_cluster(RunFolder(out or results_home()), address, wait, Console())
