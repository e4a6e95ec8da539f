"""How this folder was written. It runs on commit 37f562f alone, in an empty folder:

    PYTHONPATH=CHECKOUT:tests/released python tests/released/37f562f/write.py

What it stores names no machine and no real path.
"""

import io
import json
import lzma
import os
import pickle
import platform
import shutil
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout, suppress
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

import cwcf_ray

HERE = Path(__file__).parent
PRICES = """\
feature,cost,group,discounted_cost,columns,latency
age,0,,,,0
fever,1,,,,1
onset,2,,,,1
town,3,,,,2
glucose,10,blood,3,,24
iron,8,blood,1,,24
scan,30,,,size;shade,48
"""
FEATURES = ["age", "fever", "onset", "town", "glucose", "iron", "size", "shade"]
OTHERS = ["diagnosis", "grade", "dose", "stake", "ward", "visit"]
FAST = {"updates": 300, "width": 8, "layers": 2, "planner_width": 16, "windows": 16, "batch": 64}
PAPER = {"updates": 400, "width": 16, "layers": 2, "batch": 128, "learning_rate": 0.005}
PAPER |= {"environments": 64, "replay_capacity": 2000}
BOTH = {"vary": {"recipe": ["fast", "paper"]}}
RUNS = {
    "plain": {
        "label": "grade",
        "costs": {"age": 0, "size": 5, "*": 1},
        "baselines": "subset,waterfall,linear,cegb",
        "mean_budgets": [3],
        "subgroup": "ward",
        "cross_validation": {"folds": 2},
        "fast": FAST | {"frequencies": [1.5], "cuts": 4},
        **BOTH,
    },
    "budget": {"hard_budget": 45, "unavailable": ["scan"], "class_weights": "balanced", **BOTH},
    "weights": {
        "weight_column": "stake",
        "mistakes": {"ill": {"well": 300}, "well": {"ill": 100}},
        "same_unit": True,
        "may_fail": ["glucose"],
    },
    "rounds": {"max_rounds": 2, "max_latency": 60, "fast": FAST | {"members": 1, "refit": 0.2}},
    "regression": {"label": "dose", "task": "regression", "coverage": 0.8, "subgroup": "ward"},
    "regression-rounds": {
        "label": "dose",
        "task": "regression",
        "weight_column": "stake",
        "max_rounds": 2,
        "hard_budget": 45,
    },
    "floor": {"min_recall": {"ill": 0.85}, **BOTH},
    "floor-time": {"min_recall": {"ill": 0.85}, "time_column": "visit"},
    "referral": {"refer_cost": 0.2, "positive": "ill", "subgroup": "ward"},
    "referral-weights": {"label": "grade", "refer_cost": 0.3, "weight_column": "stake"},
    "own-network": {"recipe": "own.py:Skipping", "baselines": "none"},
    "own-model": {"model": "own.py:model", "baselines": "none"},
}
ESTIMATORS = {
    "classifier": {},
    "floor": {"min_recall": {"ill": 0.85}},
    "referral": {"refer_cost": 0.2},
    "paper": {"recipe": "paper", "hard_budget": 45},
    "weights": {"class_weight": "balanced", "lam": None, "mean_budget": 15},
    "regressor": {"coverage": 0.8},
    "regressor-rounds": {"max_rounds": 2},
}
GATE = {"demonstration_steps": 600, "updates": 60, "rounds": 0, "cheap_width": 4}
POLE = GATE | {"episodes": 2, "calibration_episodes": 2, "max_steps": 250, "updates": 300}
TEACHER = "budget/policies/fast-seed0/lambda-0.02.safetensors"


def cwcf(*arguments):
    """Runs a command as the tests' fixture of this name does."""
    from cwcf_ray.cli.main import main

    with redirect_stdout(io.StringIO()) as output:
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as ended:
            assert not ended.code
    return 0, output.getvalue(), ""


def write_inputs(rows=600):
    random = np.random.default_rng(0)
    town, days = random.integers(0, 24, rows), random.integers(0, 300, rows)
    table = pd.DataFrame(
        {
            "age": random.integers(20, 80, rows),
            "fever": random.choice(["high", "low"], rows),
            "onset": (np.datetime64("2020-01-01") + days).astype(str),
            "town": [f"town {chr(97 + at)}" for at in town],
            "glucose": random.uniform(4, 10, rows).round(1),
            "iron": random.uniform(10, 30, rows).round(1),
            "size": random.uniform(0, 4, rows).round(1),
            "shade": random.choice(["dark", "light"], rows),
        }
    )
    risk = np.where(table.fever == "high", (table.glucose - 6.5) / 1.5, table["size"] - 2.5)
    risk += (town % 3 - 1) * 0.6 + (table.iron - 20) / 12 + (table.age - 50) / 80 + days / 600
    risk += random.normal(-0.25, 0.2, rows)
    table.loc[random.random(rows) < 0.1, "iron"] = None
    table.loc[random.random(rows) < 0.1, ["size", "shade"]] = None
    table.assign(
        diagnosis=np.where(risk > 0, "ill", "well"),
        grade=np.digitize(risk, [-0.7, 0.7]) + 1,
        dose=(50 + 10 * risk).round(1),
        stake=random.lognormal(0, 0.6, rows).round(2),
        ward=random.choice(["north", "south"], rows),
        visit=(np.datetime64("2021-01-01") + random.integers(0, 300, rows)).astype(str),
    ).to_csv("clinic.csv", index=False)
    Path("prices.csv").write_text(PRICES)
    new_prices = PRICES.replace("glucose,10", "glucose,20").replace("town,3,,,,2\n", "")
    Path("new-prices.csv").write_text(new_prices)
    shutil.copy(HERE / "own.py", ".")

    cases = pd.read_csv("clinic.csv", dtype=str, keep_default_na=False)[FEATURES].head(20)
    cases.loc[1::6, "town"], cases.loc[2::8, ["fever", "shade"]] = "elsewhere", "odd"
    cases.loc[3::8, "glucose"], cases.loc[4::8, ["size", "shade"]] = ["", "7.5", "900"], ""
    cases.loc[5::8, "age"], cases.loc[6::8, ["fever", "town", "onset"]] = ["NA", "400"], ""
    cases.to_csv(HERE / "cases.csv", index=False)


def settings_of(changes):
    usual = {"data": "clinic.csv", "label": "diagnosis", "costs": "prices.csv", "fast": FAST}
    settings = usual | {"paper": PAPER, "lambdas": [0.2, 0.02], "numeric": ["onset"]} | changes
    used = settings["label"], settings.get("weight_column"), settings.get("time_column")
    return settings | {"ignore": [name for name in OTHERS if name not in used], "quiet": True}


def write_runs():
    for name, changes in RUNS.items():
        cwcf_ray.sweep(out=name, **settings_of(changes))
    cwcf_ray.reprice("budget", costs="new-prices.csv", out="repriced")


def write_interrupted(name, changes):
    """What a kill would leave of a run if it came halfway through each of its trials."""
    run, seen, often = Path(name), {}, {"checkpoint_seconds": 0.001}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(watch, run, seen)
        try:
            cwcf_ray.sweep(out=run, cluster=often, **settings_of(changes))
        finally:
            seen[None] = []
        running.result()
    shutil.rmtree(run)
    for path, versions in seen.items():
        if versions:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(versions[len(versions) // 2])


def watch(run, seen):
    while None not in seen:
        if checkpoints := list(run.glob("checkpoints/*.safetensors")):
            for path in (*checkpoints, *run.glob("*.json")):
                with suppress(FileNotFoundError):
                    if (content := path.read_bytes()) not in seen.setdefault(path, [])[-1:]:
                        seen[path].append(content)
        time.sleep(0.02)


def write_gates():
    shared = {"budgets": [0.3], "quiet": True}
    cwcf_ray.gate("budget", lam=0.02, methods=["epi1"], training=GATE, out="gate", **shared)
    pole = {"env": "CartPole-v1", "methods": ["epi2", "api"], "training": POLE}
    cwcf_ray.gate("own.py:balancer", out="gate-pole", **pole, **shared)


def chosen_policies():
    """Of each method in each run, the policy that buys most."""
    chosen = {}
    for run in (*RUNS, "repriced"):
        for row in sorted(cwcf_ray.open_sweep(run).rows, key=lambda row: row["validation_cost"]):
            if row["policy"]:
                chosen[run, row["method"]] = f"{run}/{row['policy']}"
    return sorted(chosen.values())


def played(policy):
    import playing

    return {
        "one by one": {way: playing.one_by_one(policy, way) for way in playing.WAYS},
        "in a batch": {way: playing.in_a_batch(policy, way) for way in playing.WAYS},
    }


def write_expected():
    import playing

    expected = {key: {} for key in ("policies", "exports", "gated", "gate exports", "runs")}
    Path("exports").mkdir(exist_ok=True)
    for name in chosen_policies():
        policy = playing.load(name)
        case = playing.half_done(policy)
        expected["policies"][name] = played(policy) | {
            "explained": playing.explained(policy),
            "served": playing.served(policy),
            "from a file": playing.from_a_file(cwcf, name, Path("..")),
            "case": case.to_json(),
            "case goes on": playing.as_json(case.run(playing.fetch_one(policy, 0))),
        }
        if "skipping" not in name:
            out = f"exports/{'-'.join(Path(name).parts[::2])}.onnx"
            cwcf("export", name, "--out", out)
            expected["exports"][name] = {"file": out, "played": playing.exported(out)}
    for path in sorted(Path().glob("gate*/policies/*")):
        out = f"exports/{path.parts[0]}-{path.stem}.onnx"
        cwcf("export", str(path), "--out", out)
        expected["gate exports"][str(path)] = {"file": out, "played": playing.exported_gate(out)}
        if path.parts[0] == "gate":
            expected["gated"][str(path)] = played(cwcf_ray.load_gated(path, playing.load(TEACHER)))
        else:
            expected["gated"][str(path)] = playing.gated_steps(path)
    for run in (*RUNS, "repriced"):
        result = cwcf_ray.open_sweep(run)
        choices = [
            [options, os.path.relpath(playing.load(run, **options).source)]
            for options in ({}, {"lam": 0.2}, {"lam": 0.02}, {"lam": 0.1}, {"mean_budget": 30})
        ]
        expected["runs"][run] = {"rows": result.rows, "choices": choices}
        expected["runs"][run]["evaluated"] = playing.evaluated(cwcf, run)
    for run in ("rounds", "regression", "floor", "referral"):
        rows = cwcf_ray.reprice(run, costs="new-prices.csv", out="again").rows
        expected["runs"][run]["repriced"] = rows
        shutil.rmtree("again")
    text = json.dumps(json.loads(json.dumps(expected), parse_float=lambda x: round(float(x), 7)))
    (HERE / "expected.json.xz").write_bytes(lzma.compress(text.encode()))


def failure(call, fetch):
    """The error of a fetch that fails at its second call, if there is one."""
    calls = []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise TimeoutError
        return fetch(*arguments)

    try:
        call(failing)
    except cwcf_ray.FetchError as error:
        return error
    return None


def objects_of(policy):
    import playing

    one, many, count = playing.fetch_one(policy, 0), playing.fetch_many(policy), len(playing.CASES)
    return {
        "policy": policy,
        "case": playing.half_done(policy),
        "decision": policy.classify(one),
        "decisions": policy.classify_batch(many, count),
        "explanation": policy.explain(one),
        "failed case": failure(policy.classify, one),
        "failed batch": failure(lambda fetch: policy.classify_batch(fetch, count), many),
    }


def write_pickles():
    """Each is pickled alone, so that one that can't be opened spoils no other."""
    import playing

    names = [name for name in chosen_policies() if "skipping" not in name]
    stored = {name: objects_of(playing.load(name)) for name in names}
    for run in ("plain", "regression"):
        result = cwcf_ray.open_sweep(run)
        fields = "folder", "rows", "headline", "warnings", "subgroups"
        stored[f"sweep {run}"] = result, {field: getattr(result, field) for field in fields}
    stored["unavailable"], stored["error"] = cwcf_ray.UNAVAILABLE, cwcf_ray.CwcfError("No.")
    stored["teacher"] = cwcf_ray.load_teacher("own.py:balancer")
    result = cwcf_ray.gate(
        "budget", lam=0.02, methods=["epi1"], budgets=[0.3], training=GATE, out="gate", quiet=True
    )
    fields = "folder", "report", "headlines", "warnings"
    stored["gate result"] = result, str(result), {field: getattr(result, field) for field in fields}
    pickles = {name: pickle.dumps(value) for name, value in stored.items()}
    # Of the same length, as a pickle counts its bytes.
    here = bytes(Path.cwd())
    Path("pickles.pkl").write_bytes(
        pickle.dumps(pickles).replace(here, b"/".ljust(len(here), b"x"))
    )


def write_estimators():
    """Each by pickle and by joblib, with what it decides."""
    import playing

    table, cases = pd.read_csv("clinic.csv"), pd.DataFrame(playing.CASES)
    settings = {"fast": FAST, "paper": PAPER, "numeric": ["onset"]}
    usual = {"costs": "prices.csv", "lam": 0.02, "settings": settings}
    Path("estimators").mkdir(exist_ok=True)
    for name, changes in ESTIMATORS.items():
        if name.startswith("regressor"):
            model, label = cwcf_ray.CostlyFeatureRegressor(**usual | changes), table.dose
        else:
            model, label = cwcf_ray.CostlyFeatureClassifier(**usual | changes), table.diagnosis
        model.fit(table[FEATURES], label, table.stake if "weights" in name else None)
        Path(f"estimators/{name}.pkl").write_bytes(pickle.dumps(model))
        joblib.dump(model, f"estimators/{name}.joblib")
        Path(f"estimators/{name}.json").write_text(json.dumps(playing.estimated(model, cases)))


def write_archive():
    """Drop what is large and is made again, and name the inputs by relative paths."""
    logs = ("events.out.*", "progress.csv", "tuner.pkl", "*-variant-state*", "search_gen_state*")
    dropped = ("*.html", "*.png", ".lock", "__pycache__", *logs)
    copy = Path(shutil.copytree(".", "../archive", ignore=shutil.ignore_patterns(*dropped)))
    for path in copy.glob("*/tune"):
        if path.parent.name != "plain":
            shutil.rmtree(path)
    for pattern, up in (("*/settings.json", "../"), ("*/resolved/*.json", "../../")):
        for path in copy.glob(pattern):
            path.write_text(path.read_text().replace(f"{Path.cwd()}/", up))
    for path in copy.glob("plain/tune/*/*/result.json"):
        path.write_text(path.read_text().replace(f'"{platform.node()}"', '"localhost"'))
    # This preset's window spans the archive, in which exports and pickles repeat the policies.
    with tarfile.open(HERE / "files.tar.xz", "w:xz", preset=9) as archive:
        for path in sorted(copy.iterdir()):
            archive.add(path, path.name, filter=lambda m: m.replace(uname="", gname="", deep=False))
    shutil.rmtree(copy)


if __name__ == "__main__":
    write_inputs()
    with cwcf_ray.ray_session():
        write_runs()
        write_interrupted("interrupted", {"lambdas": [0.02], "baselines": "none", **BOTH})
        write_interrupted("interrupted-floor-time", RUNS["floor-time"])
        write_gates()
    write_expected()
    write_pickles()
    write_estimators()
    write_archive()
