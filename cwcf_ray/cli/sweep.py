"""`cwcf sweep`."""

from typing import Any

from rich.console import Console

from cwcf_ray.cli import run_options
from cwcf_ray.cli.options import Option, under, with_options
from cwcf_ray.cli.table_options import LOG_OPTIONS, PROBLEM_OPTIONS, USUAL_TABLE_OPTIONS

_USUAL = {
    "lambdas": Option("--lambdas", "X,Y", "Prices of cost against error (a grid for the data)."),
    "mean_budgets": Option("--mean-budgets", "X,Y", "Also make policies for these mean costs."),
    "seeds": Option("--seeds", "N", "How many times to train (1)."),
    "effort": Option("--effort", "X", "Multiplies the length of training (1)."),
}
_TRAINING = {
    "recipe": Option("--recipe", "fast|paper|FILE.py:NAME", "How policies are trained (fast)."),
    "model": Option("--model", "FILE.py:FUNCTION", "Returns your own model, to learn from."),
    "may_fail": Option("--may-fail", "A,B", "Features that live cases may well lack.", list[str]),
    "paper.preset": Option(
        "--preset", "NAME", "For paper: cpu, plain, miniboone, forest or cifar."
    ),
}
_RESULTS = {
    "baselines.methods": Option(
        "--baselines",
        "A,B",
        "subset and waterfall by default; also cegb, network, linear, adapt-gbrt, budget-prune, "
        "all or none.",
    ),
    "baselines.seconds": Option("--baseline-seconds", "S", "The cap on each baseline (600)."),
    "protocol_questions": Option(
        "--protocol-questions", "N", "The most on the one-page protocol (12), or 0 for none."
    ),
    "cross_validation.folds": Option("--folds", "N", "Also cross-validate, in N folds."),
    "cross_validation.repeats": Option("--repeats", "N", "Repeats of cross-validation (1)."),
}
_SEARCH = {
    "vary": Option("--vary", "NAME=X,Y", "Train with each value of a setting.", list[str]),
    "search": Option("--search", "NAME=LOW:HIGH", "Draw a setting for each sample.", list[str]),
    "samples": Option("--samples", "N", "How many samples a search trains (8)."),
}
_CLUSTER = {
    **run_options.CLUSTER_OPTIONS,
    "cluster.gpus": Option("--gpus", "X", "A trial's share of a GPU, from 0 to 1."),
    "cluster.shards": Option("--shards", "N", "The shard actors in a trial."),
    "cluster.checkpoint_seconds": Option("--checkpoint-seconds", "S", "60; on gs://, 600."),
}
_OPTIONS = {
    **USUAL_TABLE_OPTIONS,
    **_USUAL,
    **run_options.RUN_OPTIONS,
    **PROBLEM_OPTIONS,
    **LOG_OPTIONS,
    **under("Results", _RESULTS),
    **under("Training", _TRAINING),
    **under("Searching for settings", _SEARCH),
    **under("Cluster", _CLUSTER),
}


@with_options("given", _OPTIONS)
def command(given: dict[str, Any]) -> None:
    """Train policies over a range of λ, and report accuracy against cost.

    Running the same command again resumes the run. More seeds or λ extend it.
    It ends with the recommended policy, and `cwcf report` shows all the tables.

    \b
    Examples:
      cwcf sweep
      cwcf sweep --data patients.csv --label diagnosis --costs prices.csv --out runs/clinic
      cwcf sweep --data log --labels outcomes.csv --id patient --out runs/clinic-2
      cwcf sweep --data cube --recipe paper --lambdas 0.03,0.01 --vary paper.width=64,128
      cwcf sweep --search fast.learning_rate=1e-4:3e-2 --samples 8 --set scheduler=asha
    """
    with run_options.interruptible():
        from cwcf_ray.settings.overrides import split_assignment
        from cwcf_ray.sweeps.run import run_sweep
        from cwcf_ray.sweeps.settings import SweepSettings
        from cwcf_ray.sweeps.shown import show_sweep

        for name in ("vary", "search"):
            given[name] = dict(map(split_assignment, given.get(name, ()))) or None
        settings, console = SweepSettings.parse(run_options.settings_of(given)), Console()
        show_sweep(lambda: run_sweep(settings, console), console)
