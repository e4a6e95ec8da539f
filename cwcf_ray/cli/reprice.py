"""`cwcf reprice`: a sweep's frontier for new prices."""

from typing import Annotated

import typer
from rich.console import Console

from cwcf_ray.cli.policy_options import say


def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A finished sweep's folder or URI.")],
    costs: Annotated[str, typer.Option(metavar="FILE", help="The new prices.")],
    out: Annotated[str, typer.Option(metavar="RUN", help="A new folder or URI.")],
    data: Annotated[
        str | None, typer.Option(metavar="FILE", help="The same table, if it has moved.")
    ] = None,
    lambdas: Annotated[
        str | None, typer.Option(metavar="X,Y", help="In place of the run's.")
    ] = None,
    mean_budgets: Annotated[
        str | None, typer.Option(metavar="X,Y", help="In place of the run's.")
    ] = None,
    baselines: Annotated[
        str | None, typer.Option(metavar="A,B", help="In place of the run's, or none.")
    ] = None,
) -> None:
    """Make a sweep's policies again for new prices, without training its networks.

    The baselines are fitted again. A feature that the new prices leave out is never bought.

    \b
    Example:
      cwcf reprice runs/fraud --costs prices-2.csv --out runs/fraud-2
    """
    from cwcf_ray.core.progress_bar import progress_bar
    from cwcf_ray.report.sweep.screen import print_screen
    from cwcf_ray.storage.folder import RunFolder
    from cwcf_ray.sweeps.reprice import reprice

    goals = {"lambdas": lambdas, "mean_budgets": mean_budgets, "baselines": baselines}
    with progress_bar(console := Console(), "Repricing"):
        findings = reprice(RunFolder(run), RunFolder(out), costs, data, None, **goals)
    for warning in findings.problem.warnings:
        say(f"warning: {warning}")
    print_screen(findings, console)
