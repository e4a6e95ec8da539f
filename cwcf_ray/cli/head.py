"""`cwcf head`."""

from typing import Annotated

import typer


def command(
    stop: Annotated[bool, typer.Option("--stop", help="End the head and its jobs.")] = False,
    port: Annotated[int, typer.Option(min=1024, max=65535, help="Where it takes jobs.")] = 8265,
    cpus: Annotated[int | None, typer.Option(min=1, help="By default, all of them.")] = None,
) -> None:
    """Start a local Ray head for `ray job submit`, in the background.

    It listens on loopback only, and contacts nothing. Jobs run in the folder where it started.

    \b
    Examples:
      cwcf head
      ray job submit -- python jobs/sweep_lambda.py
      cwcf head --stop
    """
    from cwcf_ray.cluster.head import start_head, stop_head

    if stop:
        stop_head()
        print("The head has stopped.")
    else:
        start_head(port, cpus)
        print(f"The head takes jobs at http://127.0.0.1:{port}. `cwcf head --stop` ends it.")
