"""Real prices, costly mistakes, budgets and withheld features, with default settings.

python benchmarks/decisions.py DATA_FOLDER OUT_FOLDER [--cases thyroid,heart,rare,payments,forest]
"""

import argparse
import itertools
from pathlib import Path

import lightgbm
import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import TargetEncoder

from cwcf_ray import sweep
from cwcf_ray.agents.policy_file import parse_policy
from cwcf_ray.agents.rollout import play
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings


def run(out, *data, **settings):
    result = sweep(*data, out=str(out), blank_is_result="all", quiet=True, **settings)
    print(f"{out.name}: {result.headline}", flush=True)
    return result


def agent_of(result, row):
    return parse_policy((Path(result.folder) / row["policy"]).read_bytes())[0]


def against_the_subset(result, every=1):
    """Test J of the recipe, and of the subset that validation rows choose for the same λ."""
    simple = [row for row in result.rows if row["method"] in ("subset", "nothing")]
    for row in [row for row in result.rows if row["method"] == "fast"][::every]:
        lam = row["lambda"] / row["largest_price"]
        peer = min(simple, key=lambda p: p["validation_error"] + lam * p["validation_cost"])
        recalls = [round(value, 3) for name, value in row.items() if name.startswith("test_recall")]
        print(
            f"  λ = {row['lambda']:g}: {row['test_accuracy']:.4f} @ {row['test_cost']:.1f},"
            f" recall {recalls}, J {row['test_objective']:.5f};"
            f" subset {peer['test_error'] + lam * peer['test_cost']:.5f}"
        )


def thyroid(data, out):
    table = {"costs": data / "thyroid-costs.csv", "split_column": "split", "baselines": "subset"}
    against_the_subset(run(out / "thyroid", data / "thyroid.csv", **table), every=2)
    balanced = run(out / "balanced", data / "thyroid.csv", class_weights="balanced", **table)
    against_the_subset(balanced, every=2)


def heart(data, out):
    costs = data / "heart-costs.csv"
    against_the_subset(run(out / "heart", data / "heart.csv", costs=costs, baselines="subset"))


def rare_rows(count, seed):
    """0.5% are positive. They shift two columns a little, and three more that a third points to."""
    random = np.random.default_rng(seed)
    positive = random.random(count) < 0.005
    values = random.standard_normal((count, 20), np.float32)
    values[positive, :2] += 1
    pointed = np.where(values[positive, 2:3] > 0, [3, 4, 5], [6, 7, 8])
    values[np.flatnonzero(positive)[:, None], pointed] += 1.3
    return values, positive.astype(int)


def rare(_, out):
    values, labels = rare_rows(500_000, seed=0)
    settings = {"labels": labels, "class_weights": {0: 1, 1: 200}, "baselines": "subset"}
    result = run(out / "rare", values, **settings)
    against_the_subset(result, every=2)
    new, positive = rare_rows(200_000, seed=1)
    for row in [row for row in result.rows if row["method"] == "fast"][::4]:
        stated = play(agent_of(result, row), new).probabilities[:, 1].mean()
        print(f"  λ = {row['lambda']:g}: mean probability {stated:.5f}, true {positive.mean():.5f}")


def payments(data, out):
    """PR-AUC at the smallest λ, against LightGBM on all features, tuned on validation rows."""
    table = {"data": data / "payments.parquet", "split_column": "split", "label": "label"}
    table["ignore"] = ("txn_id", "ts", "loss")
    result = run(out / "payments", costs=data / "payments-costs.csv", **table)
    for method in ("fast", "waterfall", "subset"):
        own = [row for row in result.rows if row["method"] == method]
        row = min(own, key=lambda row: (row["lambda"] or 0, row["validation_error"]))
        print(f"  {method}: PR-AUC {row['test_pr_auc']:.3f} @ {row['test_cost']:.3f}")

    rows = load_problem(ProblemSettings(**table, blank_is_result="all")).data
    coded = [at for at, column in enumerate(rows.schema.columns) if column.kind == "categorical"]
    tried, fraud = [], rows.schema.classes.index("fraud")
    for encode, leaves, least in itertools.product((True, False), (4, 8, 31), (20, 100)):
        scores = TargetEncoder(cv=StratifiedKFold(5, shuffle=True, random_state=0))
        columns = make_column_transformer((scores, coded * encode), remainder="passthrough")
        train = columns.fit_transform(rows.train.values, rows.train.labels)
        validation, test = (columns.transform(part.values) for part in (rows.validation, rows.test))
        trees = lightgbm.LGBMClassifier(
            n_estimators=2000,
            learning_rate=0.03,
            num_leaves=leaves,
            min_child_samples=least,
            reg_lambda=1,
            early_stopping_round=100,
            n_jobs=1,
            verbosity=-1,
        )
        watched = {"eval_X": validation, "eval_y": rows.validation.labels}
        trees.fit(train, rows.train.labels, categorical_feature=[] if encode else coded, **watched)
        parts = (rows.validation, validation), (rows.test, test)
        scored = [(p.labels == fraud, trees.predict_proba(x)[:, fraud]) for p, x in parts]
        tried.append([average_precision_score(*pair) for pair in scored])
    print(f"  LightGBM on all features: PR-AUC {max(tried)[1]:.3f}")


def forest(data, out, lam=0.01):
    table = {"data": data / "forest.parquet", "split_column": "split"}
    settings = {**table, "lambdas": lam, "baselines": "none"}
    result = run(out / "budgets", mean_budgets=(3, 5, 7), **settings)
    for row in result.rows:
        if row["mean_budget"]:
            print(f"  {row['mean_budget']}: {row['test_accuracy']:.4f} @ {row['test_cost']:.3f}")

    def row_of(result):
        return next(row for row in result.rows if row["lambda"] == lam)

    rows, usual = load_problem(ProblemSettings(**table)).data, agent_of(result, row_of(result))
    purchases, names = play(usual, rows.validation.values).purchases, usual.spec.prices.names
    second = np.argsort(np.bincount(purchases[purchases >= 0]))[-2]
    prepared = run(out / "may-fail", may_fail=names[second], **settings)
    for title, each in (("By default", result), ("With --may-fail", prepared)):
        withheld = np.arange(len(names)) == second
        outcomes = play(agent_of(each, row_of(each)), rows.test.values, withheld)
        lacking = (outcomes.predictions != rows.test.labels).mean() + lam * outcomes.costs.mean()
        print(f"  {title}: J {row_of(each)['test_objective']:.4f}, or {lacking:.4f} without it")
    retrained = row_of(run(out / "without", ignore=names[second], **settings))
    print(f"  Trained without {names[second]}: J {retrained['test_objective']:.4f}")


def main():
    cases = {case.__name__: case for case in (thyroid, heart, rare, payments, forest)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cases", default=",".join(cases))
    options = parser.parse_args()
    for name in options.cases.split(","):
        cases[name](options.data, options.out)


if __name__ == "__main__":
    main()
