"""How this folder was written. It runs on commit f3cbdc5 alone, in an empty folder:

    PYTHONPATH=CHECKOUT python tests/released/f3cbdc5/write.py

Tune records the paths of the checkout, the environment and this folder, so keep those neutral.
"""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import cwcf_ray

PRICES = """\
feature,cost,group,discounted_cost,columns
age,0,,,
fever,1,,,
glucose,10,blood,3,
iron,8,blood,1,
scan,30,,,size;shade
"""
SETTINGS = """\
data = "clinic.csv"
label = "diagnosis"
costs = "prices.csv"
class_weights = "balanced"
unavailable = ["scan"]
hard_budget = 45
lambdas = [0.3, 0.03]

[baselines]
methods = ["subset", "cegb", "network"]
network_width = 8

[fast]
updates = 300
width = 8
layers = 2
frequencies = [1.5]
focus = true

[paper]
updates = 300
width = 16
layers = 2
batch = 128
environments = 64
replay_capacity = 2000
learning_rate = 0.005
"""
SWEEP = {"vary": {"recipe": ["fast", "paper"]}, "mean_budgets": [15]}
GATE = {
    "methods": ["epi1"],
    "budgets": [0.3],
    "training": {"demonstration_steps": 300, "updates": 60, "rounds": 0, "cheap_width": 4},
}


def write_table(rows=400):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": random.integers(20, 80, rows),
            "fever": random.choice(["yes", "no"], rows),
            "glucose": random.uniform(4, 10, rows).round(1),
            "iron": random.uniform(10, 30, rows).round(1),
            "size": random.uniform(0, 4, rows).round(1),
            "shade": random.choice(["dark", "light"], rows),
        }
    )
    ill = np.where(table.fever == "yes", table.glucose > 6, table["size"] > 3)
    table.loc[random.random(rows) < 0.1, "iron"] = None
    table.loc[random.random(rows) < 0.1, ["size", "shade"]] = None
    table.assign(diagnosis=np.where(ill, "ill", "well")).to_csv("clinic.csv", index=False)
    return pd.read_csv("clinic.csv")


def decisions(policy, table):
    """In the form that the tests compare."""
    rows = table.head(30)
    made = policy.classify_batch(lambda _, at: rows.iloc[at], len(rows))
    return [[d.label, round(d.probabilities["ill"], 6), " ".join(d.bought), d.cost] for d in made]


def interrupt(recipe):
    out = Path(f"interrupted-{recipe}")
    command = [sys.executable, "-m", "cwcf_ray", "sweep", "--config", "sweep.toml"]
    command += ["--recipe", recipe, "--lambdas", "0.03", "--baselines", "none", "--out", str(out)]
    with subprocess.Popen([*command, "--checkpoint-seconds", "0.001"]) as process:
        while not list(out.glob("checkpoints/*.safetensors")):
            time.sleep(0.01)
        time.sleep(1.0 if recipe == "fast" else 0.1)
        process.send_signal(signal.SIGINT)
    shutil.rmtree(out / "tune")


def tidy():
    """Drop what is large and is made again, and name the inputs by relative paths."""
    logs = ("events.out.*", "progress.csv", "tuner.pkl", "basic-variant-state*")
    for pattern in ("*.html", "*.png", ".lock", *logs):
        for path in Path().rglob(pattern):
            path.unlink()
    for path in Path().glob("*/settings.json"):
        path.write_text(path.read_text().replace(f"{Path.cwd()}/", "../"))
    for recipe in ("fast", "paper"):
        shutil.make_archive(f"interrupted-{recipe}", "xztar", base_dir=f"interrupted-{recipe}")
        shutil.rmtree(f"interrupted-{recipe}")
    shutil.rmtree("gate/tune")
    shutil.copytree("teacher/weak/learner_group/learner/rl_module/default_policy", "rllib-module")
    shutil.rmtree("teacher")


def main():
    table = write_table()
    Path("prices.csv").write_text(PRICES)
    Path("sweep.toml").write_text(SETTINGS)
    os.environ["HOME"] = str(Path("home").absolute())
    result = cwcf_ray.sweep(config="sweep.toml", cross_validation={"folds": 2}, **SWEEP)
    expected = {"default_folder": Path(result.folder).name}
    shutil.move(result.folder, "sweep")
    for recipe in ("fast", "paper"):
        interrupt(recipe)

    paths = sorted(Path("sweep").rglob("*.safetensors"))
    expected["policies"] = {str(p): decisions(cwcf_ray.Policy.load(p), table) for p in paths}
    expected["choices"] = [
        [options, os.path.relpath(cwcf_ray.Policy.load("sweep", **options).source)]
        for options in ({}, {"lam": 0.3}, {"lam": 0.03}, {"lam": 0.1}, {"mean_budget": 12})
    ]

    teacher_file = "sweep/policies/fast-seed0/lambda-0.03.safetensors"
    policy = cwcf_ray.Policy(Path(teacher_file).read_bytes())
    case = policy.start(known={"fever": "yes"}, unavailable=["iron"], hard_budget=41)
    case.give("age", 61)
    case.give("glucose", "7,5")
    Path("case.json").write_text(case.to_json())
    decision = case.run({"scan": [3.5, "dark"]}.get)
    expected["case"] = vars(decision)
    Path("policy.pkl").write_bytes(pickle.dumps((policy, decision, cwcf_ray.UNAVAILABLE)))

    rows = {"data": "clinic.csv", "label": "diagnosis"}
    cwcf_ray.gate(teacher_file, table=rows, out="gate", **GATE)
    (gated,) = Path("gate/policies").iterdir()
    expected["gated"] = decisions(cwcf_ray.load_gated(gated, policy), table)

    small = {"fast": {"updates": 200, "width": 8}}
    model = cwcf_ray.CostlyFeatureClassifier("prices.csv", lam=0.03, settings=small)
    model.fit(table.drop(columns="diagnosis"), table.diagnosis)
    Path("estimator.pkl").write_bytes(pickle.dumps(model))
    expected["estimator"] = model.predict_proba(table.head(30))[:, 0].astype(float).tolist()

    command = "teacher --env CartPole-v1 --sizes weak --steps 1 --out teacher"
    subprocess.run([sys.executable, "-m", "cwcf_ray", *command.split()], check=True)
    teacher = cwcf_ray.load_teacher("teacher/weak")
    logits, _ = teacher.evaluate(np.eye(4, dtype=np.float32), teacher.fresh_memory(4))
    expected["rllib_logits"] = logits.tolist()

    tidy()
    shutil.rmtree("home")
    Path("expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
