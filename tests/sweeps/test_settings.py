import re

import pytest

from cwcf_ray.cli.main import main
from cwcf_ray.settings.overrides import combine
from cwcf_ray.sweeps.settings import SweepSettings
from tests.cluster.support import write_table


def test_flags_override_the_file_and_set_overrides_flags(tmp_path):
    write_table(tmp_path / "table.csv")
    config = tmp_path / "sweep.toml"
    config.write_text(
        'data = "table.csv"\nrecipe = "paper"\nseeds = 2\nlambdas = [0.01, 0.1, 0.01]\n'
        "[paper]\nwidth = 8\nlayers = 1\n[vary]\npaper.batch = [16, 32]\n"
    )
    flags = {"seeds": "3", "paper.width": "16", "label": None, "baselines": "none"}
    settings = SweepSettings.parse(combine(config, flags, ["seeds=4", "paper.optimiser=adam"]))
    assert settings.data == str(tmp_path / "table.csv")
    assert (settings.seeds, settings.lambdas, settings.baselines.methods) == (4, (0.1, 0.01), ())
    assert settings.paper.model_dump(exclude_none=True) == {
        "width": 16,
        "layers": 1,
        "optimiser": "adam",
    }
    assert settings.variants() == [{"paper.batch": 16}, {"paper.batch": 32}]


def test_a_setting_is_varied_only_in_its_own_recipe():
    settings = SweepSettings.parse({"vary": {"recipe": "fast,paper", "paper.width": "8,16"}})
    assert settings.variants() == [
        {"recipe": "fast"},
        {"paper.width": 8, "recipe": "paper"},
        {"paper.width": 16, "recipe": "paper"},
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lambdas 0.1,-1", "Bad value '-1' for lambdas"),
        ("--lambdas nan", "lambdas"),
        ("--seeds 0", "seeds"),
        ("--recipe quick", "'fast' or 'paper'"),
        ("--set paper.widht=3", "Unknown setting 'paper.widht'. Did you mean 'width'"),
        ("--set width", "NAME=VALUE"),
        ("--vary paper.width=8,16", "changes nothing"),
        ("--recipe paper --vary paper.width=8,-1", "paper.width"),
        ("--recipe paper --vary paper=8", "paper"),
        ("--vary hard_budget=1,2", "Can't vary 'hard_budget'"),
        ("--gpus 2", "cluster.gpus"),
        ("--test-share 0", "test rows"),
        ("--config absent.toml", "Can't read the settings file absent.toml"),
        ("--config table.csv", "table.csv is not valid"),
        ("--data absent.csv", "absent.csv"),
        ("--data table.csv --label lable", "lable"),
        ("--data table.csv --costs costs.csv", "-3"),
        ("--data one.csv", "class"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "table.csv")
    (tmp_path / "costs.csv").write_text("feature,cost\nwhich,1\nleft,-3\nright,1\nnoise,1\n")
    (tmp_path / "one.csv").write_text("x,label\n" + "".join(f"{i},a\n" for i in range(50)))
    with pytest.raises(SystemExit) as caught:
        main(["sweep", *flags.split(), "--out", "out"])
    assert caught.value.code == 1
    assert re.fullmatch(f"error: .*{re.escape(message)}.*\n", capsys.readouterr().err)
    assert not (tmp_path / "out").exists()
