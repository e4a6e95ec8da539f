import re

import pytest
import typer

from cwcf_ray.cli.app import app

COMMANDS = typer.main.get_command(app).commands


def flags_by_heading(text):
    sections = re.findall(r"^(\w.*):\n((?:  .*\n)+)", text, re.MULTILINE)
    return {
        heading: re.findall(r"^  (--[\w-]+)", rows, re.MULTILINE)
        for heading, rows in sections
        if heading not in ("Arguments", "Commands")
    }


@pytest.mark.parametrize("width", [50, 80])
def test_the_list_of_commands_cuts_no_sentence_short(cwcf, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    code, out, _ = cwcf("--help")
    assert code == 0 and "..." not in out.partition("Commands:")[2]
    for name, command in COMMANDS.items():
        assert f"{name} {command.help.splitlines()[0]}" in " ".join(out.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_is_shown_once_in_a_short_list(cwcf, name):
    lists = flags_by_heading(cwcf(name, "--help")[1]).values()
    options = [p.opts[0] for p in COMMANDS[name].params if p.param_type_name == "option"]
    assert sorted(flag for flags in lists for flag in flags) == sorted([*options, "--help"])
    assert max(map(len, lists)) <= 15


@pytest.mark.parametrize(
    ("name", "usual", "heading", "rare"),
    [
        ("sweep", ["--data", "--label", "--costs", "--lambdas", "--out"], "Cluster", "--shards"),
        ("inspect", ["--label", "--costs", "--json"], "Splits", "--split-seed"),
        ("predict", ["--out", "--id"], "Reading the file", "--encoding"),
        ("gate", ["--teacher", "--env", "--out"], "Training", "--cap"),
    ],
)
def test_the_usual_options_come_first(cwcf, name, usual, heading, rare):
    sections = flags_by_heading(cwcf(name, "--help")[1])
    first = next(iter(sections.values()))
    assert set(usual) <= set(first)
    assert rare in sections[heading] and rare not in first
