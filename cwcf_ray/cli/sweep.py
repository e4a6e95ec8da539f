"""`cwcf sweep`."""

from typing import Any

from rich.console import Console

from cwcf_ray.cli.policy_options import say
from cwcf_ray.cli.run_options import RUN_OPTIONS, interruptible, settings_of
from cwcf_ray.cli.table_options import PROBLEM_OPTIONS, option, with_options

_OPTIONS = {
    "recipe": option("--recipe", "fast|paper|FILE.py:NAME", "How policies are trained (fast)."),
    "lambdas": option("--lambdas", "X,Y", "Prices of cost against error (a grid for the data)."),
    "mean_budgets": option("--mean-budgets", "X,Y", "Also make policies for these mean costs."),
    "seeds": option("--seeds", "N", "How many times to train (1)."),
    "effort": option("--effort", "X", "Multiplies the length of training (1)."),
    "model": option("--model", "FILE.py:FUNCTION", "Returns your own model, to learn from."),
    "may_fail": option("--may-fail", "A,B", "Features that live cases may well lack.", list[str]),
    "paper__preset": option("--preset", "NAME", "For paper: cpu, miniboone, forest or cifar."),
    "baselines__methods": option(
        "--baselines",
        "A,B",
        "subset and waterfall by default; also cegb, network, linear, adapt-gbrt, budget-prune, "
        "all or none.",
    ),
    "baselines__seconds": option("--baseline-seconds", "S", "The cap on each baseline (600)."),
    "protocol_questions": option(
        "--protocol-questions", "N", "The most on the one-page protocol (12), or 0 for none."
    ),
    "cross_validation__folds": option("--folds", "N", "Also cross-validate, in N folds."),
    "cross_validation__repeats": option("--repeats", "N", "Repeats of cross-validation (1)."),
    "vary": option("--vary", "NAME=X,Y", "Train with each value of a setting.", list[str]),
    "search": option("--search", "NAME=LOW:HIGH", "Draw a setting for each sample.", list[str]),
    "samples": option("--samples", "N", "How many samples a search trains (8)."),
    **RUN_OPTIONS,
    "cluster__gpus": option("--gpus", "X", "A trial's share of a GPU, from 0 to 1."),
    "cluster__shards": option("--shards", "N", "The shard actors in a trial."),
    "cluster__checkpoint_seconds": option("--checkpoint-seconds", "S", "The interval (60)."),
}


@with_options("given", {**_OPTIONS, **PROBLEM_OPTIONS})
def command(given: dict[str, Any]) -> None:
    """Train policies over a range of λ, and report accuracy against cost.

    Running the same command again resumes the run. More seeds or λ extend it.

    \b
    Examples:
      cwcf sweep
      cwcf sweep --data patients.csv --label diagnosis --costs prices.csv --out runs/clinic
      cwcf sweep --data cube --recipe paper --lambdas 0.03,0.01 --vary paper.width=64,128
      cwcf sweep --search fast.learning_rate=1e-4:3e-2 --samples 8 --set scheduler=asha
    """
    with interruptible():
        from cwcf_ray.report.sweep.summary import REPORT, print_summary
        from cwcf_ray.settings.overrides import split_assignment
        from cwcf_ray.sweeps.run import run_sweep
        from cwcf_ray.sweeps.settings import SweepSettings

        for name in ("vary", "search"):
            given[name] = dict(map(split_assignment, given.get(name, ()))) or None
        findings = run_sweep(SweepSettings.parse(settings_of(given)), Console())
        print_summary(findings, Console())
        say(f"Results: {findings.folder}")
        say(f"Report: {findings.folder.location(REPORT)}")
