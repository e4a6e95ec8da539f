import re
from pathlib import Path

import pytest

from cwcf_ray.api.sweep import open_sweep
from cwcf_ray.data.sets.named import NAMES
from cwcf_ray.settings.overrides import read_file
from cwcf_ray.sweeps.settings import SweepSettings
from tests.results.support import counting_problem, save, scripted

ROOT = Path(__file__).parents[2]
CONFIGS = sorted((ROOT / "configs").glob("*.toml"))
REPRODUCING = (ROOT / "docs/reproducing.md").read_text("utf-8")


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_each_settings_file_is_valid_and_uses_the_papers_preset(path):
    settings = SweepSettings.parse(read_file(path))
    assert settings.data in NAMES
    assert settings.recipe == "paper" and settings.data.startswith(settings.paper.preset)


def test_the_table_names_every_settings_file_and_every_figure():
    assert set(re.findall(r"configs/([\w-]+\.toml)", REPRODUCING)) == {p.name for p in CONFIGS}
    listed = set(re.findall(r"^\| (Figure \d|Table [A.\d]+)", REPRODUCING, re.MULTILINE))
    assert listed == {"Table 1", "Table A.1", *(f"Figure {n}" for n in range(1, 7))}


def test_every_column_of_frontier_csv_is_defined(folder):
    problem = counting_problem(classes=["CLASS", "other"])
    save(folder, problem, "fast", [scripted(problem, 10, 2, lam=0.01)])
    columns = {name for name in open_sweep(folder.uri).rows[0] if not name.endswith("other")}
    page = (ROOT / "docs/results.md").read_text("utf-8")
    assert columns <= set(re.findall(r"`(\w+)`", page))
