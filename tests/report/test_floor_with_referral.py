"""A real sweep under both a floor and referral. Each figure is checked against its policy."""

import json

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import Policy, open_sweep
from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.protocol.in_run import add_protocol
from cwcf_ray.results.analysis.subgroups import Members, write_members
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.loop import train
from tests.report.test_screen import screen
from tests.results.support import save
from tests.support import make_training


def patients():
    random = np.random.default_rng(0)
    sick = np.arange(1200) % 2
    table = pd.DataFrame({"x": random.normal(2 * sick), "label": np.array(["well", "sick"])[sick]})
    split = np.repeat(["train", "train", "validation", "test"], 300)
    return table.assign(site=random.choice(["north", "south"], 1200), split=split)


def test_a_referred_case_is_found_by_its_best_guess_and_is_not_a_wrong_answer(
    folder, cwcf, tmp_path
):
    table, training = patients(), make_training((0.01,), effort=0.05)
    settings = {"min_recall": "sick=0.9", "refer_cost": 0.2, "split_column": "split"}
    settings |= {"subgroup": "site", "costs": {"x": 1}}
    problem = load_problem(ProblemSettings.parse(settings), data=table)
    save(folder, problem, "fast", train(problem, training).points)
    run_baseline(folder, "subset", "subset", Job(problem, BaselineSettings(), training))
    add_protocol(folder, problem, 4)
    write_members(folder, Members(problem.data.test.labels, problem.data.subgroups))
    printed = " ".join(cwcf("report", folder.uri)[1].split())

    said = screen(folder)
    assert "Recall of “sick”" in said and "Referred" in said and "floor of 90%" in said

    test = table[table.split == "test"]
    decisions = Policy.load(folder.uri).classify_batch(lambda _, rows: test.x.iloc[rows], 300)
    alarm, referred, sick = decisions.labels == "sick", decisions.referred, test.label == "sick"
    recall, error = alarm[sick].mean(), np.where(referred, 0.2, alarm & ~sick).mean()
    # Were referred cases left out, the floor would not hold.
    assert (alarm & ~referred)[sick].mean() < 0.9 <= recall

    result = open_sweep(folder.uri)
    (row,) = (row for row in result.rows if row["recommended"])
    figures = [row[f"test_{name}"] for name in ("recall_sick", "referred", "error")]
    assert figures == pytest.approx([recall, referred.mean(), error])
    north = {(s["measure"], s["class"]): s["value"] for s in result.subgroups[:5]}
    assert north["recall", "sick"] == alarm[sick & (test.site == "north")].mean()
    assert north["referred", None] == referred[test.site == "north"].mean()

    table.to_csv(rows := tmp_path / "rows.csv", index=False)
    command = "evaluate", folder.uri, rows, "--where", "split=test"
    assert json.loads(cwcf(*command, "--json")[1])["error"] == pytest.approx(error)
    for said in (printed, cwcf(*command)[1]):
        assert f"It finds {recall:.1%} of “sick”, against a floor of 90%" in said
        assert "A referred case is found if its best guess is “sick”." in said
        assert "The error counts only referrals and the other mistakes." in said
        assert f"It refers {referred.mean():.1%} of the cases" in said

    report, protocol = (folder.read(f"{name}.html").decode() for name in ("report", "protocol"))
    assert f"Wrong answers</span> <b>{((alarm != sick) & ~referred).mean():.1%}" in report
    assert "neither right nor wrong, but as found if its best guess is “sick”." in report
    assert "of the test cases, with the best guess “sick”" in protocol
