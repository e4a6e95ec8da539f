"""The paper's Figure 1: its recipe beside its rivals on the same rows, as Ray jobs.

cwcf head
python benchmarks/rivals.py DATA OUT [--tables miniboone-5k,forest-2,cifar-2] [--recipes fast,paper]

Start the head in a checkout. Each table gets a sweep for each recipe: the two rivals and the plain
network are trials of the fast recipe's, and the linear model of the paper's. Run it again to
resume. It then prints the scores of all the sweeps in OUT, and draws OUT/figure-1.png.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from statistics import mean

import pandas as pd
from frontier import LAMBDAS, objective
from matplotlib.figure import Figure

from cwcf_ray import open_sweep

TITLES = {
    "miniboone-5k": "miniboone-5k",
    "forest-2": "Two-class Forest",
    "cifar-2": "Two-class CIFAR-10",
}
BASELINES = {"fast": "adapt-gbrt,budget-prune,network", "paper": "linear"}
METHODS = {
    "paper": ("Paper's recipe", "tab:red"),
    "fast": ("Fast recipe", "tab:blue"),
    "adapt-gbrt": ("Adapt-Gbrt", "tab:green"),
    "budget-prune": ("BudgetPrune", "tab:purple"),
    "linear": ("Linear Q", "tab:orange"),
    "network": ("Plain network, on all features", "tab:gray"),
}
# Mean cost and accuracy, read off the figures of Janisch, Pevný and Lisý (AAAI 2019). Their
# MiniBooNE and Forest have 18 and 5 times as many training rows.
PUBLISHED = {
    "miniboone-5k": {
        "paper": [(2.4, 0.913), (4.4, 0.931), (8.2, 0.939)],
        "adapt-gbrt": [(5.2, 0.884), (9.8, 0.917)],
        "budget-prune": [(4.8, 0.896)],
    },
    "forest-2": {
        "paper": [(3.0, 0.984), (5.4, 0.986)],
        "adapt-gbrt": [(12.1, 0.959)],
        "budget-prune": [(7.4, 0.980)],
    },
}


def table_file(name, data, out):
    if name != "forest-2":
        return data / f"{name}.parquet"
    rows = pd.read_parquet(data / "forest.parquet")
    out.mkdir(parents=True, exist_ok=True)
    rows.assign(label=(rows["label"] >= 4).astype(int)).to_parquet(out / "forest-2.parquet")
    return out / "forest-2.parquet"


def submit(file, recipe, effort, out):
    settings = {
        "data": file.resolve(),
        "label": "label",
        "split-column": "split",
        "lambdas": ",".join(map(str, LAMBDAS)),
        "recipe": recipe,
        "effort": effort,
        "baselines": BASELINES[recipe],
        "protocol-questions": 0,
        "out": out.resolve(),
    }
    flags = [f"--{name}={value}" for name, value in settings.items()]
    job = ["job", "submit", "--", "python", "jobs/sweep_lambda.py", *flags]
    subprocess.run([Path(sys.executable).with_name("ray"), *job], check=True)


def chosen_points(table, out):
    """By method: for each λ, validation rows choose one of its points, or buying nothing."""
    rows = [row for run in sorted(out.glob(f"{table}-*/")) for row in open_sweep(str(run)).rows]
    nothing = [row for row in rows if row["method"] == "nothing"]
    points = {}
    for method in METHODS:
        if own := [row for row in rows if row["method"] == method]:
            # The plain network is there to show what all the features give.
            own += nothing * (method != "network")
            points[method] = [
                min(own, key=lambda row: objective(row, "validation", lam)) for lam in LAMBDAS
            ]
    return points


def show(table, points):
    print(table)
    for method, rows in points.items():
        scores = [objective(row, "test", lam) for row, lam in zip(rows, LAMBDAS, strict=True)]
        entries = (f"{row['test_accuracy']:.3f} @ {row['test_cost']:.1f}" for row in rows)
        print(f"  {method}: score {mean(scores):.4f};", ", ".join(entries), end="; ")
        print("J", ", ".join(f"{score:.4f}" for score in scores))


def draw(tables, file):
    figure = Figure(figsize=(4.2 * len(tables), 4.4), layout="constrained")
    legend = {}
    for place, (table, points) in enumerate(tables.items(), 1):
        axes = figure.add_subplot(1, len(tables), place)
        for method, rows in points.items():
            label, colour = METHODS[method]
            curve = sorted({(row["test_cost"], row["test_accuracy"]) for row in rows})
            if method == "network":
                legend[label] = axes.axhline(curve[0][1], color=colour, linestyle="--")
            else:
                (legend[label],) = axes.plot(*zip(*curve, strict=True), "o-", color=colour, ms=4)
        for method, curve in PUBLISHED.get(table, {}).items():
            label, colour = METHODS[method]
            (legend[f"{label}, published (more rows)"],) = axes.plot(
                *zip(*curve, strict=True), "*", color=colour, ms=10, fillstyle="none"
            )
        axes.set(title=TITLES.get(table, table), xlabel="Mean features bought")
        axes.grid(alpha=0.3)
    figure.supylabel("Test accuracy", fontsize="medium")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tables", default=",".join(TITLES))
    parser.add_argument("--recipes", default=",".join(BASELINES), help="Empty, only to report")
    parser.add_argument("--paper-effort", type=float, default=1)
    options = parser.parse_args()
    efforts, tables = {"fast": 1, "paper": options.paper_effort}, options.tables.split(",")
    for table in tables:
        file = table_file(table, options.data, options.out)
        for recipe in filter(None, options.recipes.split(",")):
            submit(file, recipe, efforts[recipe], options.out / f"{table}-{recipe}")
    found = {table: chosen_points(table, options.out) for table in TITLES | dict.fromkeys(tables)}
    found = {table: points for table, points in found.items() if points}
    for table, points in found.items():
        show(table, points)
    draw(found, options.out / "figure-1.png")


if __name__ == "__main__":
    main()
