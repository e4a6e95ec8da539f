import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import binomtest

from cwcf_ray import CwcfError, open_sweep
from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.data.dataset import Subgroups
from cwcf_ray.data.prepare.subgroups import read_subgroups
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.loading import fingerprint, load_problem
from cwcf_ray.results.analysis.subgroups import Measure, Members, break_down, write_members
from cwcf_ray.results.metrics.live_estimate import RowResults
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.tasks.classification.task import Classification
from tests.protocol.by_hand import protocol
from tests.results.support import counting_problem, save, scripted

SCHEMA = Schema(columns=(Column(name="age", missing_codes=("-999",)),), classes=(0, 1))


def named(texts, name="site"):
    found = read_subgroups(name, [pa.array(texts, pa.string())], SCHEMA)
    return found.names, [found.names[code] for code in found.codes]


def test_values_are_subgroups_however_they_were_typed():
    assert named(["b", " a", None, "a ", "NA", ""]) == (
        ("NA", "a", "b", "(blank)"),
        ["b", "a", "(blank)", "a", "NA", "(blank)"],
    )
    assert named(["10", "9.0", "9", "-999"], "age")[0] == ("9", "10", "(blank)")


def test_many_numbers_become_quarters_and_many_names_keep_the_largest():
    names, rows = named([*map(str, range(1, 101)), "-999"], "age")
    assert names == ("1 to 25", "26 to 50", "51 to 75", "76 to 100", "(blank)")
    assert (rows[24], rows[25], rows[-1]) == ("1 to 25", "26 to 50", "(blank)")
    names, rows = named([f"shop {k}" for k in range(40)] + ["shop 39"])
    assert len(names) == 30 and rows[-1] == "shop 39" and rows.count("(all others)") == 11


def test_figures_worked_by_hand():
    index = np.arange(400)
    labels, site = index % 2, (index >= 200).astype(int)
    # Site b misses 40 of its 100 sick, and site a misses none.
    right = ~((labels == 1) & (index >= 320))
    results = RowResults(1.0 - right, 1.0 + index % 4, None, right)
    a, b = break_down(
        Members(labels, [Subgroups("site", ("a", "b"), site)]), results, Classification
    )
    cost, error, wrong, well, sick = b.figures.values()
    assert wrong == error
    assert (b.rows, cost.estimate.value, cost.rest, cost.beyond_chance) == (200, 2.5, 2.5, False)
    assert (error.estimate.value, error.rest, error.beyond_chance) == (0.2, 0, True)
    assert (well.estimate.value, well.beyond_chance) == (1, False)
    assert (sick.estimate.value, sick.rest, sick.beyond_chance) == (0.6, 1, True)
    wilson = binomtest(60, 100).proportion_ci(method="wilson")
    assert (sick.estimate.low, sick.estimate.high) == pytest.approx(wilson)
    assert a.figures[Measure("recall", 1)].beyond_chance


@pytest.mark.parametrize("patients", [600, 60])
def test_subgroups_that_differ_only_by_chance_are_seldom_pointed_out(patients):
    """With rare mistakes, skewed costs and weights, small sites, and rows that repeat."""
    random, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        rows = np.repeat(np.arange(patients), 600 // patients)
        site = random.choice(5, patients, p=[0.6, 0.25, 0.1, 0.04, 0.01])[rows]
        labels, right = random.random(patients) < 0.15, random.random(patients) > 0.05
        weights, costs = random.lognormal(0, 1, (2, patients))
        groups = rows if patients < 600 else None
        results = RowResults((~right * weights)[rows], costs[rows], groups, right[rows])
        members = Members(labels[rows] * 1, [Subgroups("site", tuple("abcde"), site)])
        found = break_down(members, results, Classification)
        alarms += any(f.beyond_chance for one in found for f in one.figures.values())
    assert alarms <= 5


def test_a_figure_that_was_corrected_for_blanks_stays_in_range():
    site = np.arange(40) // 20
    right = np.where(site, np.resize([1, 1.5], 40), np.resize([0, 1], 40))
    members = Members(np.zeros(40, int), [Subgroups("site", ("a", "b"), site)])
    a, b = break_down(members, RowResults(1 - right, np.ones(40), None, right), Classification)
    _, error, _, recall = (figure.estimate for figure in b.figures.values())
    assert 0.8 < recall.low < recall.value == recall.high == 1
    assert error.low == error.value == 0 < error.high
    assert [figure.rest for figure in a.figures.values()] == [1, 0, 0, 1]


def test_a_subgroup_column_is_a_feature_only_if_it_has_a_price():
    index = np.arange(200)
    table = pd.DataFrame({"x": index % 7, "sex": index % 3, "site": index % 5, "label": index % 2})
    table["split"] = np.repeat(["train", "train", "validation", "test"], 50)

    def load(**settings):
        given = ProblemSettings(split_column="split", costs={"x": 1, "sex": 0}, **settings)
        return load_problem(given, data=table)

    problem = load(subgroup=["Site,sex"])
    assert problem.spec.prices.names == ["x", "sex"]
    assert fingerprint(problem) == fingerprint(load(ignore="site"))
    site, sex = problem.data.subgroups
    assert (site.column, site.codes.tolist()) == ("site", (index[150:] % 5).tolist())
    assert sex.names == ("0", "1", "2")
    with pytest.raises(CwcfError, match="no price for 'site'"):
        load(subgroup="sex")
    with pytest.raises(CwcfError, match="'sight'.*Did you mean 'site'"):
        load(subgroup="sight")


def test_a_run_reports_its_subgroups_from_its_folder_alone(folder, cwcf):
    problem = counting_problem()
    save(folder, problem, "fast", [scripted(problem, 10, 2, lam=0.01)])
    # It errs just where x1 is under 10.
    site = (problem.data.test.values[:, 1] >= 20).astype(int)
    columns = [Subgroups("site", ("=north", "[b]south"), site)]
    write_members(folder, Members(problem.data.test.labels, columns))
    printed = " ".join(cwcf("report", folder.uri)[1].split())
    said = (
        "Where site is “=north”, the share of wrong answers is 50.0%, against 0.0% for “[b]south”"
    )
    assert said in printed
    rows = list(csv.DictReader(io.StringIO(folder.read("subgroups.csv").decode())))
    assert [rows[1][name] for name in ("subgroup", "measure", "value")] == [
        "'=north",
        "error",
        "0.5",
    ]
    assert open_sweep(folder.uri).subgroups[1]["beyond_chance"] is True


def test_evaluate_breaks_down_the_rows_that_it_scores(tmp_path, cwcf):
    policy, rows = tmp_path / "policy.safetensors", tmp_path / "rows.csv"
    policy.write_bytes(dump_policy(protocol(), Facts(method="protocol")))
    lines = [
        "37,dull,1,sick,north,yes",
        "39,dull,1,sick,south,yes",
        "39,none,1,well,south,yes",
    ] * 20
    unscored = ["39,dull,1,,north,yes", "39,dull,1,sick,east,no"]
    rows.write_text("\n".join(["fever,pain,scan,label,site,use", *unscored, *lines]))
    command = "evaluate", policy, rows, "--subgroup", "site", "--where", "use=yes"
    found = json.loads(cwcf(*command, "--json")[1])["subgroups"]
    assert [(f["subgroup"], f["rows"], f["measure"], f["class"], f["value"]) for f in found] == [
        ("north", 20, "cost", None, 1),
        ("north", 20, "error", None, 1),
        ("north", 20, "recall", "sick", 0),
        ("south", 40, "cost", None, 8),
        ("south", 40, "error", None, 0),
        ("south", 40, "recall", "well", 1),
        ("south", 40, "recall", "sick", 1),
    ]
    assert "Where site is “north”, the cost is 1.00" in cwcf(*command)[1]
    status, _, message = cwcf("evaluate", policy, rows, "--subgroup", "sight")
    assert status == 1 and "Did you mean 'site'" in message
