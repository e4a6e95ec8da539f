"""Runs whose pages a reader is shown. All but a number's and a choice's are made by hand."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.data.dataset import Subgroups
from cwcf_ray.data.schema import Column
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.protocol.in_run import add_protocol
from cwcf_ray.results.analysis.subgroups import Members, write_members
from cwcf_ray.results.metrics.flowchart import Protocol, Step
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.storage.manifest import Manifest
from tests.results.support import counting_problem, priced, save, scripted
from tests.rules import class_rule
from tests.support import make_training

LONG = "thyroid_stimulating_hormone_third_generation_assay"
CLASSES = ("no_thyroid_disorder_found_at_this_visit", "hypothyroid")
SITES = ("St_Bartholomews_and_the_Royal_London_Hospital", "north")
FLOOR = RecallFloor(label=1, recall=0.8, confidence=0.9, rows=100, misses=15)
TABLE_WARNING = "Column “x9” has one value."
MADE = date(2031, 3, 14)


class Scripted(OperatingPoint):
    def with_fitted_rule(self, problem):
        return self


def point(problem, wrong, buys, *, referred=0, extra=0, **more):
    """As `scripted`. It also refers `referred` % of rows, and buys one more for `extra` %."""
    base = scripted(problem, wrong, buys, **more)

    def play(values):
        outcomes, more = base.play(values), values[:, 1] < extra
        purchases = np.column_stack([outcomes.purchases, np.where(more, buys, -1)])
        refers = values[:, 1] >= 100 - referred if problem.spec.rule.may_refer else None
        costs = outcomes.costs + more * problem.spec.prices.costs[buys % 10]
        return replace(outcomes, purchases=purchases, costs=costs, referred=refers)

    return Scripted(**vars(replace(base, player=play)))


def chain(questions):
    """The tallest protocol of its size."""
    step = Step(rows=9, answer=1, right=8)
    for at in range(questions):
        step = _question(at, Step(rows=30, right=30), step)
    return step


def bush(questions):
    """The widest."""
    if not questions:
        return Step(rows=30, answer=1, right=29)
    return _question(questions, bush((questions - 1) // 2), bush(questions // 2))


def _question(at, no, yes):
    at = 1 + at % 8
    return Step(rows=50, buys=(at,), price=1, question=f"Is x{at} above 0.25?", no=no, yes=yes)


def by_hand(folder, *, refer=None, floor=None, first=None, **mistakes):
    """Eleven policies in one spot, a fixed set that is as good for half, and a worse one."""
    features = priced(*[1] * 10)
    features[0] = features[0].model_copy(update={"name": LONG})
    columns = [Column(name=feature.name) for feature in features]
    problem = counting_problem(columns=columns, features=features, classes=CLASSES, **mistakes)
    spec = problem.spec
    if refer or floor:
        rule = class_rule(spec.schema, mistakes.get("loss"), floor=floor, refer=refer)
        spec = replace(spec, rule=rule)
    problem = replace(problem, spec=spec, data=replace(problem.data, warnings=(TABLE_WARNING,)))
    crowd = [
        point(problem, 6, 6, referred=4, extra=2 * n, lam=round(0.002 - n / 10_000, 4))
        for n in range(11)
    ]
    save(folder, problem, "fast", crowd)
    half = point(problem, 14, 3, test_wrong=6, referred=4, detail="3 features")
    save(folder, problem, "subset", [half, point(problem, 18, 10, detail="10 features")])
    save(folder, problem, "waterfall", [point(problem, 9, 6, referred=4, lam=0.002, detail="six")])
    first = first or chain(7)
    protocol = Protocol(number=1, source="", request="", first=first, made=MADE)
    asks = [point(problem, 8, 5, referred=9, detail=f"{first.questions} questions")]
    save(folder, problem, "protocol", asks, key="protocol", protocol=protocol)
    # Mistakes are all at the first site.
    sites = Subgroups("hospital", SITES, (problem.data.test.values[:, 1] >= 30).astype(int))
    write_members(folder, Members(problem.data.test.labels, [sites]))
    Manifest("sweep", {}, trials={"cegb": {}}).save(folder)


def fitted(folder, task):
    """Real fixed sets and their protocol."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(400, 2)), columns=[LONG, "b"])
    settings = {"costs": {LONG: 3, "b": 1}, "subgroup": "site"}
    if task == "number":
        table["label"] = 250_000 + 90_000 * table[LONG] + 30_000 * table.b
        settings |= {"task": "regression", "label": "label"}
    elif task == "choice":
        table[f"loss:{CLASSES[0]}"], table["loss:other"] = 5 + table[LONG], 5 - table.b
        settings["loss_columns"] = "loss:*"
    else:
        table["label"] = np.array(CLASSES)[(table[LONG] + table.b > 0) * 1]
        table.loc[(table[LONG] < 0) & (random.random(400) < 0.5), "b"] = None
        settings |= {"label": "label", "refer_cost": 0.2}
    table["site"] = random.choice(SITES, 400)
    problem = load_problem(ProblemSettings.parse(settings), data=table)
    run_baseline(
        folder, "subset", "subset", Job(problem, BaselineSettings(), make_training((0.01,)))
    )
    add_protocol(folder, problem, 4)
    write_members(folder, Members(problem.data.test.labels, problem.data.subgroups))


UNEVEN = {"loss": np.array([[0, 0.2], [1, 0]])}
RUNS = {
    "plain": by_hand,
    "floor": lambda folder: by_hand(folder, floor=FLOOR, first=chain(1)),
    "referral": lambda folder: by_hand(folder, refer=0.2, first=bush(12)),
    "both": lambda folder: by_hand(folder, floor=FLOOR, refer=0.2, first=chain(12)),
    "mistakes": lambda folder: by_hand(folder, **UNEVEN, refer=0.1, first=bush(3)),
    "weights": lambda folder: by_hand(folder, weights=np.tile([0.5, 1.5], 800), first=bush(30)),
    "total": lambda folder: by_hand(folder, **UNEVEN, loss_unit=400.0),
    **{
        task: lambda folder, task=task: fitted(folder, task)
        for task in ("number", "choice", "records")
    },
}
