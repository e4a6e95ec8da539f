"""The docs' links lead somewhere, and their lists are complete."""

import re
from pathlib import Path

import pytest

from cwcf_ray.api.sweep import open_sweep
from cwcf_ray.data.sets.named import NAMES
from cwcf_ray.settings.overrides import read_file
from cwcf_ray.sweeps.settings import SweepSettings
from tests.results.support import counting_problem, save, scripted

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
CONFIGS = sorted((ROOT / "configs").glob("*.toml"))
METHOD = (ROOT / "docs/method.md").read_text("utf-8")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(index.parent.glob("*.md")) - {path for path, _ in links(index)} == {index}


def test_every_page_that_the_code_names_exists():
    folders = ("cwcf_ray", "benchmarks", "clusters", "configs", "examples", "jobs", "predict")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    named = {
        (path, page.decode())
        for path in files
        if path.suffix != ".pyc"
        for page in re.findall(rb"\bdocs/[\w-]+\.md", path.read_bytes())
    }
    assert named and [(path, page) for path, page in named if not (ROOT / page).exists()] == []


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_each_settings_file_is_valid_and_uses_the_papers_preset(path):
    settings = SweepSettings.parse(read_file(path))
    assert settings.data in NAMES
    assert settings.recipe == "paper" and settings.data.startswith(settings.paper.preset)


def test_the_table_names_every_settings_file_and_every_figure():
    assert set(re.findall(r"configs/([\w-]+\.toml)", METHOD)) == {p.name for p in CONFIGS}
    listed = set(re.findall(r"^\| (Figure \d|Table [A.\d]+)", METHOD, re.MULTILINE))
    assert listed == {"Table 1", "Table A.1", *(f"Figure {n}" for n in range(1, 7))}


def test_every_column_of_frontier_csv_is_defined(folder):
    problem = counting_problem(classes=["CLASS", "other"])
    save(folder, problem, "fast", [scripted(problem, 10, 2, lam=0.01)])
    columns = {name for name in open_sweep(folder.uri).rows[0] if not name.endswith("other")}
    page = (ROOT / "docs/results.md").read_text("utf-8")
    assert columns <= set(re.findall(r"`(\w+)`", page))
