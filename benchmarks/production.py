"""Payments' second month, through a real `cwcf serve`: estimates on its log, drift and retraining.

python benchmarks/production.py DATA_FOLDER OUT_FOLDER [estimates|retraining] [--draws N]
    [--effort X]

The first 24,000 payments train a champion and two challengers. The next 12,000 are served with 5%
explored, and the challengers are estimated on that log. Then the vendor `device` breaks, and
12,000 more are served. Each draw gives the payments other ids, so others are explored.
--effort is that of the retrained policies and of their peers on complete rows.
What is finished is kept in OUT_FOLDER, and the same command goes on from there.
"""

import argparse
import http.client
import json
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from cwcf_ray import Policy, evaluate
from cwcf_ray.agents.facts import measure_facts
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.agents.rollout import play
from cwcf_ray.data.log.reading import read_log
from cwcf_ray.data.prepare.new_rows import read_values
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.serving.watching.watch import watch
from cwcf_ray.settings.problem import ProblemSettings, SourceSettings
from cwcf_ray.sweeps.logs.source import find_source
from cwcf_ray.training.loop import limited_threads, train
from cwcf_ray.training.registry import MethodSettings

FIRST, HEALTHY, BROKEN, LAST = slice(24_000), slice(24_000, 36_000), slice(36_000, 48_000), 48_000
EXPLORE, BATCH = 0.05, 1000
# Each policy's λ, against the one that minimises the total.
POLICIES = {"cheaper": 4, "champion": 1, "richer": 0.25}
STUCK = {"device_score": 50, "device_new": 0, "device_accounts": 1}


def trained(problem, factors, seed, effort=1):
    """As a sweep trains them, without its baselines and its report."""
    lambdas = [problem.spec.prices.largest / problem.spec.task.unit * factor for factor in factors]
    training = MethodSettings.parse({"effort": effort}).training(lambdas, (), seed)
    with limited_threads(1):
        points = [p.with_fitted_rule(problem) for p in train(problem, training, "cpu").points]
    return [Policy(dump_policy(p.agent, measure_facts(p, problem, "fast", seed))) for p in points]


def broken(payments):
    """It still finds no match as often as it did."""
    stuck = {name: payments[name].where(payments[name].isna(), v) for name, v in STUCK.items()}
    return payments.assign(**stuck)


def truth(policy, payments):
    """The mean total on complete rows, and the share of them that buy `device`."""
    spec = policy.agent.spec
    made = play(policy.agent, read_values(payments, spec.schema))
    is_wrong = spec.task.labels(made.predictions) != payments["label"].to_numpy()
    buys = (made.purchases == spec.prices.names.index("device")).any(axis=1)
    return float((is_wrong * payments["loss"].to_numpy() + made.costs).mean()), buys.mean()


@contextmanager
def service(policy, log):
    command = [sys.executable, "-m", "cwcf_ray", "serve", policy.source, "--port", "0"]
    command += ["--log", log, "--explore", str(EXPLORE), "--max-bytes", "10000000"]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, **quiet) as child:
        try:
            port = int(child.stdout.readline().split()[2].rpartition(":")[2])
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                yield connection
        finally:
            child.terminate()


class Month:
    """Payments as a caller has them: each feature's value, by its name."""

    def __init__(self, policy, payments):
        self.policy, self.ids = policy, payments["txn_id"].tolist()
        rows = payments.astype(object).where(payments.notna(), None)
        self.answers = [
            {f: row[f] if own == (f,) else {c: row[c] for c in own} for f, own in columns}
            for columns in [policy.columns.items()]
            for row in rows.to_dict("records")
        ]
        # The service keeps nothing, so a case may start with all that the policy will ask for.
        self.bought = [decision.bought for decision in policy.classify_batch(payments)]

    def serve(self, log, draw):
        with service(self.policy, log) as connection:
            for start in range(0, len(self.ids), BATCH):
                asked = {at: self.bought[at] for at in range(start, start + BATCH)}
                while asked:
                    cases = [self._case(at, names, draw) for at, names in asked.items()]
                    connection.request("POST", "/batch", json.dumps({"cases": cases}))
                    answers = json.load(connection.getresponse())["answers"]
                    pairs = zip(asked.items(), answers, strict=True)
                    asked = {at: [*had, *own["next"]] for (at, had), own in pairs if own["next"]}

    def _case(self, at, names, draw):
        return {"id": f"{draw}-{self.ids[at]}", "values": {n: self.answers[at][n] for n in names}}


class Benchmark:
    def __init__(self, data, out, effort):
        self.out, self.costs, self.effort = out, data / "payments-costs.csv", effort
        self.payments = pd.read_parquet(data / "payments.parquet").drop(columns=["ts", "split"])
        out.mkdir(parents=True, exist_ok=True)
        files = {name: out / f"{name}.safetensors" for name in POLICIES}
        if not all(file.exists() for file in files.values()):
            problem = self.posed(self.payments[FIRST], test_share=0)
            for name, policy in zip(files, trained(problem, POLICIES.values(), 0), strict=True):
                policy.save(files[name])
        self.policies = {name: Policy.load(file) for name, file in files.items()}
        self.champion = self.policies["champion"]

    def posed(self, payments, **more):
        more |= {"weight_column": "loss", "same_unit": True, "blank_is_result": "all"}
        return load_problem(
            ProblemSettings(costs=self.costs, ignore="txn_id", **more), data=payments
        )

    def kept(self, name, work, *arguments):
        if not (file := self.out / f"{name}.json").exists():
            file.write_text(json.dumps(work(*arguments)))
        found = json.loads(file.read_text())
        print(name, found, file=sys.stderr, flush=True)
        return found

    @cached_property
    def months(self):
        rows = {"healthy": self.payments[HEALTHY], "broken": broken(self.payments[BROKEN])}
        return {name: Month(self.champion, own) for name, own in rows.items()}

    def log(self, month, draw):
        """The broken month's goes on from the healthy one's."""
        if not (log := self.out / f"log-{month}-{draw}").exists():
            shutil.rmtree(partial := self.out / "partial", ignore_errors=True)
            if month == "broken":
                shutil.copytree(self.log("healthy", draw), partial)
            self.months[month].serve(partial, draw)
            partial.rename(log)
        return log

    def labels(self, draw, end):
        rows = self.payments[HEALTHY.start : end]
        return rows[["label", "loss"]].assign(id=f"{draw}-" + rows["txn_id"])

    def estimated(self, name, draw):
        labels, log = self.labels(draw, HEALTHY.stop), self.log("healthy", draw)
        found = evaluate(self.policies[name], log, labels=labels, id="id", against=self.champion)
        against = found["against"]
        return {
            "total": [found["total"], *found["intervals"]["total"]],
            "difference": [against["difference"]["total"], *against["intervals"]["total"]],
            "verdict": against["verdict"],
            "drawn": sum((found["estimate"] or {}).get("unrecorded", {}).values()),
        }

    def estimates(self, draws=20):
        found = {
            name: [self.kept(f"{name}-{at}", self.estimated, name, at) for at in range(draws)]
            for name in ("richer", "cheaper")
        }
        totals = {
            name: truth(own, self.payments[HEALTHY])[0] for name, own in self.policies.items()
        }
        print(f"The champion's total is {totals['champion']:.3f}.")
        for name, own in found.items():
            own, gap = pd.DataFrame(own), totals[name] - totals["champion"]
            print(f"{name}: {own['drawn'].mean():.4f} drawn values a case")
            for figure, real in (("total", totals[name]), ("difference", gap)):
                value, low, high = np.transpose(own[figure].tolist())
                print(
                    f"  {figure}: truly {real:.3f}, estimated {value.mean():.3f}, off by "
                    f"{np.mean((value - real) ** 2) ** 0.5:.3f}; the interval holds it in "
                    f"{((low <= real) & (real <= high)).sum()} of {draws}, and is "
                    f"{np.mean(high - low):.3f} wide"
                )
            wrong = (own["verdict"] == ("better" if gap > 0 else "worse")).sum()
            print(f"  verdicts: {own['verdict'].value_counts().to_dict()}, {wrong} reversed")

    def drift(self, draw):
        """The log is looked at every 1,000 cases, and after the break every 100."""
        log, count = read_log(self.log("broken", draw)), HEALTHY.stop - HEALTHY.start

        def seen(cases):
            return watch(self.champion, log.take(np.arange(cases)))

        early = sum(bool(seen(cases).warnings) for cases in range(1000, count + 1, 1000))
        after = range(100, 1001, 100)
        named = (n for n in after if any(a.name in STUCK for a in seen(count + n).alarms))
        return {"looks with an alarm before": early, "named after": next(named, None)}

    def judged(self, problem, seed):
        """On all the payments that are not in the log, with the vendor broken."""
        [policy], rows = trained(problem, [1], seed, self.effort), broken(self.payments)
        (first, buys), (last, _) = (truth(policy, rows[at]) for at in (FIRST, slice(LAST, None)))
        return {"total": (2 * first + last) / 3, "on the last 12,000": last, "buys device": buys}

    def retrained(self, draw):
        settings = SourceSettings(data=self.log("broken", draw), id="id")
        return self.judged(find_source(settings, labels=self.labels(draw, LAST)).load(), draw)

    def retraining(self, draws=10, seeds=3):
        complete = broken(self.payments[HEALTHY.start : LAST])
        work = {
            "drift": (draws, self.drift),
            f"retrained-{self.effort:g}": (draws, self.retrained),
            f"complete-{self.effort:g}": (
                seeds,
                lambda seed: self.judged(self.posed(complete), seed),
            ),
        }
        for name, (count, one) in work.items():
            found = [self.kept(f"{name}-{at}", one, at) for at in range(count)]
            print(name, pd.DataFrame(found).agg(["mean", "min", "max"]).round(4), sep="\n")
        total, buys = truth(self.champion, broken(self.payments[LAST:]))
        print(f"The champion on the last 12,000: {total:.3f}, and {buys:.0%} buy device.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("part", nargs="?", choices=["estimates", "retraining"])
    parser.add_argument("--draws", type=int)
    parser.add_argument("--effort", type=float, default=1)
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.data, arguments.out, arguments.effort)
    for part in [arguments.part] if arguments.part else ["estimates", "retraining"]:
        getattr(benchmark, part)(*filter(None, [arguments.draws]))


if __name__ == "__main__":
    main()
