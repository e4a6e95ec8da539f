import json

import pytest

from cwcf_ray.cli.table_options import FILE_OPTIONS, PROBLEM_OPTIONS
from cwcf_ray.settings.problem import FileSettings, ProblemSettings
from tests.data.tables import as_csv, save


def test_json(tmp_path, cwcf):
    costs = save(tmp_path, "feature,cost\ndose,2.5\n*,1\n", "costs.csv")
    table = save(tmp_path, as_csv())
    _, out, _ = cwcf("inspect", table, "--costs", costs, "--missing", "age=20", "--json")
    facts = json.loads(out)
    assert (facts["rows"], facts["classes"]) == (30, {"ill": 12, "well": 18})
    assert [(f["name"], f["kind"], f["missing"], f["cost"]) for f in facts["features"]] == [
        ("age", "numeric", 1, 1),
        ("dose", "numeric", 3, 2.5),
        ("city", "categorical", 0, 1),
        ("smoker", "categorical", 0, 1),
    ]


@pytest.mark.parametrize(
    ("price", "options", "reading", "shown"),
    [
        (1, [], "not ordered", "3 not ordered"),
        (1, ["--blank-is-result", "dose"], "result", "3 as a result"),
        (1, ["--unavailable", "dose"], "unavailable", "3 unavailable"),
        (0, [], "value", "3 as a value"),
    ],
)
def test_it_says_how_blanks_are_read(tmp_path, cwcf, price, options, reading, shown):
    costs = save(tmp_path, f"feature,cost\ndose,{price}\n*,1\n", "costs.csv")
    command = "inspect", save(tmp_path, as_csv()), "--costs", costs, *options
    facts, text = json.loads(cwcf(*command, "--json")[1]), " ".join(cwcf(*command)[1].split())
    dose, is_filled = facts["features"][1], reading == "not ordered"
    assert (dose["blank_means"], dose["not_ordered"]) == (reading, 3 * is_filled) and shown in text
    assert ("A blank in dose was read as “not ordered”" in text) == is_filled
    assert bool(facts["assumption"]) == ("--blank-is-result" in text) == is_filled


def test_a_first_look_needs_no_label_and_shows_text_as_text(tmp_path, cwcf):
    text = as_csv().replace("label", "outcome").replace("Köln", "[b]\x1b[2J")
    code, out, _ = cwcf("inspect", save(tmp_path, text), "--ignore", "age,dose")
    assert code == 0
    assert "'outcome' stands in" in out and "[b]\\x1b[2J" in out and "\x1b" not in out


@pytest.mark.parametrize(
    "options",
    [["--label", "nothing"], ["--hard-budget", "-1"], ["--decimal", ";"], ["--encoding", "hex"]],
)
def test_bad_input_gets_one_line(tmp_path, cwcf, options):
    code, out, error = cwcf("inspect", save(tmp_path, as_csv()), *options)
    assert (code, out, error.count("\n")) == (1, "", 1)
    assert options[1] in error


def test_every_setting_has_an_option():
    assert FILE_OPTIONS.keys() == FileSettings.model_fields.keys()
    assert PROBLEM_OPTIONS.keys() == ProblemSettings.model_fields.keys()
