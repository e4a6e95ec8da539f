"""How `pickles.pkl.xz` was written. It runs on commit f3cbdc5 alone, in this folder:

PYTHONPATH=CHECKOUT python write_pickles.py pickles.pkl.xz
"""

import lzma
import pickle
import sys
from pathlib import Path

import pandas as pd

import cwcf_ray

POLICIES = (
    "fast-seed0/lambda-0.03",
    "paper-lambda0.03-seed0/lambda-0.03",
    "subset/3-features",
)


def batch_fetch(policy, table, works_for=99):
    def fetch(name, rows):
        calls.append(name)
        if len(calls) > works_for:
            raise TimeoutError
        cells = table.iloc[rows][list(policy.columns[name])].to_numpy(object)
        return cells[:, 0].tolist() if cells.shape[1] == 1 else cells.tolist()

    calls = []
    return fetch


def objects_of(name, table):
    policy = cwcf_ray.Policy(Path(f"sweep/policies/{name}.safetensors").read_bytes())
    case = policy.start(known={"fever": "yes"}, unavailable=["iron"], hard_budget=41)
    case.give("age", 61)
    case.give("glucose", "7,5")
    assert case.decision().cost
    decisions = policy.classify_batch(batch_fetch(policy, table), len(table))
    try:
        policy.classify_batch(batch_fetch(policy, table, works_for=2), len(table))
    except cwcf_ray.FetchError as error:
        return case, case.to_json(), decisions, [vars(each) for each in decisions], error
    raise AssertionError


if __name__ == "__main__":
    table = pd.read_csv("clinic.csv").head(30)
    result = cwcf_ray.open_sweep("sweep")
    # A path of no machine in particular.
    result._folder.uri = "/runs/clinic"
    if "folder" in vars(result):
        result.folder = result._folder.uri
    else:
        vars(result._summary)["command"] = None
    stored = {name: objects_of(name, table) for name in POLICIES}
    stored["sweep"] = result, result.rows, result.headline, result.warnings
    Path(sys.argv[1]).write_bytes(lzma.compress(pickle.dumps(stored)))
