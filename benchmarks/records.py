"""Policies that learned from past records, against the truth: the same rows with every value.

python benchmarks/records.py estimates [--tables 40]     # four estimates, on generated tables
python benchmarks/records.py floors [--tables 40]        # how often a floor on recall holds
python benchmarks/records.py sweeps DATA OUT [--seeds 3] # default sweeps of DATA/records, timed
python benchmarks/records.py results DATA                # Payments, with and without the flag
"""

import argparse
import csv
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from ordering import LABELS, generated

from cwcf_ray import CwcfError, Policy
from cwcf_ray.agents.rollout import play
from cwcf_ray.baselines.fixed_order import fixed_subset, waterfall
from cwcf_ray.baselines.job import Job
from cwcf_ray.core.lightgbm import lightgbm
from cwcf_ray.intervals import mean_interval
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.problem.records.completion import unrecorded
from cwcf_ray.results.metrics.live_estimate import Played
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.loop import limited_threads, train
from cwcf_ray.training.registry import MethodSettings

LAMBDAS = (0.1, 0.03, 0.01, 0.003)
FLOOR = 0.9
# The records, their complete table and any prices.
RECORDS = {
    "thyroid": ("thyroid.csv", "thyroid-costs.csv"),
    "thyroid-reflex": ("thyroid.csv", "thyroid-costs.csv"),
    "satellite": ("suite/satellite.parquet", None),
}


def truth(agent, rows):
    ends = play(agent, rows.values)
    return ends.losses(agent.spec, rows).mean(), ends.costs.mean()


def points_of(problem, lambdas, budgets=(), seed=0):
    training = MethodSettings.parse({}).training(lambdas, budgets, seed)
    with limited_threads(1):
        return [p.with_fitted_rule(problem) for p in train(problem, training, "cpu").points]


class Propensities:
    """Each feature's chance of being recorded, given the more recorded ones and which were."""

    def __init__(self, spec, rows):
        blank = unrecorded(spec, rows)
        self.order, self.models = np.argsort(blank.sum(axis=0), kind="stable"), {}
        for place, feature in enumerate(self.order):
            if blank[:, feature].any():
                model = lightgbm.LGBMClassifier(n_estimators=60, num_leaves=6, n_jobs=1, verbose=-1)
                inputs = self.inputs(rows.values, ~blank, place)
                self.models[place] = model.fit(inputs, ~blank[:, feature]).booster_

    def inputs(self, values, has, place):
        return np.where(has, values, np.nan)[:, self.order[:place]]

    def of(self, values, wanted, draws=20):
        """The chance that all of a row's `wanted` features are recorded. Others are simulated."""
        values, wanted = (np.tile(part, (draws, 1)) for part in (values, wanted))
        has, chances = np.ones_like(wanted), np.ones(len(wanted))
        random = np.random.default_rng(0)
        for place, model in self.models.items():
            feature, own = self.order[place], model.predict(self.inputs(values, has, place))
            has[:, feature] = wanted[:, feature] | (random.random(len(own)) < own)
            chances *= np.where(wanted[:, feature], own, 1)
        return chances.reshape(draws, -1).mean(axis=0)


def estimates_of(problem, agent, propensities):
    """By method: the estimates of the error and of the cost."""
    spec, rows = problem.spec, problem.data.test
    played = Played.on(spec, rows, play(agent, rows.values), lambda values: play(agent, values))
    first, stated = played.draws[0], played.scores()
    wanted = first.with_purchases(np.zeros(rows.values.shape, bool))
    is_whole = ~(wanted & unrecorded(spec, rows)).any(axis=1)
    weights = is_whole / propensities.of(rows.values, wanted).clip(0.02)

    def figures(draws):
        """The losses and the costs x draws x rows."""
        return np.array([(ends.losses(spec, rows), ends.costs) for ends in draws]).swapaxes(0, 1)

    drawn, expected = figures(played.draws), figures(played.hidden or played.draws).mean(axis=1)
    as_recorded = figures([play(agent, rows.as_recorded().values)])[:, 0]
    return {
        "blanks come back empty": map(mean_interval, as_recorded),
        "multiple imputation": map(by_rubins_rules, drawn),
        "doubly robust": map(mean_interval, expected + weights * (drawn[:, 0] - expected)),
        "corrected imputation": (stated.error, stated.cost),
    }


def by_rubins_rules(draws):
    pooled, within = mean_interval(draws.mean(axis=0)), draws.var(axis=1).mean() / draws.shape[1]
    between = draws.mean(axis=1).var(ddof=1) if len(draws) > 1 else 0
    half = 1.96 * np.sqrt(within + (1 + 1 / len(draws)) * between)
    return pooled.model_copy(update={"low": pooled.value - half, "high": pooled.value + half})


def estimates(arguments):
    found, budgets = defaultdict(list), []
    for seed in range(arguments.first, arguments.first + arguments.tables):
        table = generated(seed)
        settings = ProblemSettings.parse(table.settings)
        problem, whole = (load_problem(settings, data=d) for d in (table.records, table.complete))
        budget = problem.spec.prices.costs.sum() / 4
        points = points_of(problem, LAMBDAS, [budget])
        budgets.append(truth(points[-1].agent, whole.data.test)[1] / budget)
        propensities = Propensities(problem.spec, problem.data.train)
        for point in points:
            true = truth(point.agent, whole.data.test)
            for method, own in estimates_of(problem, point.agent, propensities).items():
                found[method].append(
                    [
                        (e.low - 1e-9 <= t <= e.high + 1e-9, e.value - t, e.high - e.low, t)
                        for e, t in zip(own, true, strict=True)
                    ]
                )
        print(seed, table.name, file=sys.stderr, flush=True)
    for method, each in found.items():
        # Tables x policies x (error, cost), for each of the four.
        held, off, width, true = np.moveaxis(np.reshape(each, (-1, len(points), 2, 4)), 3, 0)
        share = np.abs(off[..., 1]) / true[..., 1].clip(1e-9)
        print(
            f"{method}: by policy, the error's interval held on {held[..., 0].sum(axis=0)}, and "
            f"the cost's on {held[..., 1].sum(axis=0)}. The error was off by "
            f"{np.abs(off[..., 0]).mean():.4f} (bias {off[..., 0].mean():+.4f}, interval "
            f"{width[..., 0].mean():.4f} wide). The cost was off by {share.mean():.1%}, at worst "
            f"{share.max():.1%}, and by over 7% for {(share > 0.07).sum()} of {share.size}."
        )
    print(f"True cost over the mean budget: {np.sort(budgets).round(2).tolist()}")


def floors(arguments):
    """The complete new rows are the test rows, of which these tables have 20,000."""
    recalls, seed = [], arguments.first
    while len(recalls) < arguments.tables:
        table, seed = generated(seed, test_rows=20_000), seed + 1
        if table.name.startswith(LABELS[3:]):
            continue
        settings = ProblemSettings.parse(table.settings | {"test_share": 0})
        old = table.records[table.records["split"] != "test"]
        try:
            floor = settings.model_copy(update={"min_recall": {"1": FLOOR}})
            problem = load_problem(floor, data=old)
        except CwcfError as refusal:
            print(table.name, refusal, file=sys.stderr)
            continue
        new = load_problem(settings, data=table.complete).data.test
        job = Job(problem, BaselineSettings(), MethodSettings.parse({}).training([0.01]))
        rivals = next(waterfall.operating_points(job)), [*fixed_subset.operating_points(job)][-1]
        points = [*points_of(problem, [0.01]), *(p.with_fitted_rule(problem) for p in rivals)]
        own = new.values[new.labels == 1]
        recalls.append([np.mean(play(point.agent, own).predictions == 1) for point in points])
        print(table.name, np.round(recalls[-1], 3), file=sys.stderr, flush=True)
    for method, each in zip(("fast", "waterfall", "subset"), np.transpose(recalls), strict=True):
        kept = np.count_nonzero(each >= FLOOR)
        print(f"{method}: {kept} of {len(each)} kept {FLOOR}. Mean recall {each.mean():.3f}.")


def results(arguments):
    """Its blanks are results, so the truth is the test rows as they are."""
    data = arguments.data
    table = {"data": data / "payments.parquet", "costs": data / "payments-costs.csv"}
    table |= {"split_column": "split", "ignore": "txn_id,ts,loss", "class_weights": "balanced"}
    for named in ((), ("all",)):
        problem = load_problem(ProblemSettings(**table, blank_is_result=named))
        rows = problem.data.test.as_recorded()
        # A mistake on the rare class counts 1. This turns the error into the balanced error.
        scale = 2 * problem.prior().min()
        lambdas = [lam * scale for lam in LAMBDAS]
        ends = [
            [truth(point.agent, rows) for point in points_of(problem, lambdas, seed=seed)]
            for seed in range(arguments.seeds)
        ]
        errors, costs = np.moveaxis(ends, 2, 0)
        scores = problem.spec.objective(errors / scale, costs, np.array(LAMBDAS)).mean(axis=1)
        print(
            f"--blank-is-result {named}: J by seed {scores.round(4)}, and in the mean a balanced "
            f"error of {errors.mean() / scale:.4f} at {costs.mean():.3f}"
        )


def sweep(table, prices, out, *options):
    """Returns the seconds that it took."""
    command = [sys.executable, "-m", "cwcf_ray", "sweep", "--data", table, "--out", out]
    command += ["--split-column", "split", *(["--costs", prices] if prices else []), *options]
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def sweeps(arguments):
    data, out = arguments.data.resolve(), arguments.out.resolve()
    for name, (whole, prices) in RECORDS.items():
        table, prices = data / f"records/{name}.parquet", prices and data / prices
        if not (out / name).exists():
            before = sweep(data / whole, prices, out / f"{name}-complete")
            now = sweep(table, prices, out / name)
            print(f"{name}: {now:.0f} s, against {before:.0f} s on the complete table")
        budget = "25" if prices else "3"
        sweep(table, prices, out / name, "--seeds", str(arguments.seeds), "--mean-budgets", budget)
        settings = ProblemSettings(data=str(data / whole), split_column="split")
        report_sweep(out / name, load_problem(settings).data.test)


def report_sweep(folder, rows):
    with (folder / "frontier.csv").open(encoding="utf-8-sig") as file:
        saved = [row for row in csv.DictReader(file) if row["policy"]]
    shares, held = [], []
    for row in saved:
        agent = Policy.load(folder / row["policy"]).agent
        error, cost = truth(agent, rows)
        shares.append(abs(float(row["test_cost"]) - cost) / (cost or 1))
        held.append(float(row["test_error_low"]) <= error <= float(row["test_error_high"]))
        if row["lambda"] == "0.01" or row["mean_budget"] or row["recommended"] == "true":
            print(
                f"  {row['policy']}: stated {float(row['test_error']):.4f} at "
                f"{float(row['test_cost']):.2f}, true {error:.4f} at {cost:.2f}, "
                f"J at 0.01 {agent.spec.objective(error, cost, 0.01):.4f}"
            )
    print(
        f"{folder.name}: of {len(saved)} policies, the cost was off by {max(shares):.1%} at worst, "
        f"and the error's interval held for {sum(held)}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run in (estimates, floors):
        command = commands.add_parser(run.__name__)
        command.add_argument("--tables", type=int, default=40)
        command.add_argument("--first", type=int, default=100, help="the first table's seed")
        command.set_defaults(run=run)
    for run, folders in ((sweeps, ("data", "out")), (results, ("data",))):
        command = commands.add_parser(run.__name__)
        for folder in folders:
            command.add_argument(folder, type=Path)
        command.add_argument("--seeds", type=int, default=3)
        command.set_defaults(run=run)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
