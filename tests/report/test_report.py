"""The report, built from a folder alone and opened in a real browser."""

import base64
import os
import shlex
import shutil
from xml.etree import ElementTree

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from cwcf_ray.baselines.baseline import Job, run_baseline
from cwcf_ray.cli.main import main
from cwcf_ray.data.schema import Column
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import Manifest
from cwcf_ray.training.loop import train
from tests.results.support import counting_problem, make_problem, save, scripted, switch_table
from tests.support import make_training

SCRIPT = "<script>document.title='run'</script>"
NAMES = ["$x_1$", SCRIPT, "=SUM(A1)", '"><img src=x>']
TITLE = "$\\oops$ <b>表</b>"
PLOTS = [
    *("frontier-plot", "against-lambda", "swept-settings", "training-against-test"),
    *("histograms", "learning-curves", "initial-values"),
]
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """An unfinished sweep over two network sizes, moved away from where it was written."""
    folder = RunFolder(tmp_path_factory.mktemp("first") / "run")
    columns = [Column(name=name) for name in NAMES]
    problem = make_problem(*switch_table(), columns=columns, classes=NAMES[1:3], name=TITLE)
    for width in (8, 32):
        paper = {"updates": 300, "width": width, "layers": 2, "learning_rate": 0.01}
        training = make_training(recipe="paper", lambdas=(0.01,), paper=paper)
        trained = train(problem, training)
        details = {"history": trained.history, "resolved": trained.plan}
        details |= {"key": f"paper-{width}", "variant": {"paper.width": width}}
        save(folder, problem, "paper", trained.points, **details)
    for name in ("subset", "network"):
        run_baseline(folder, name, name, Job(problem, BaselineSettings(network_width=16), training))
    Manifest("sweep", {}, trials={"subset": {}, "cegb": {}}).save(folder)
    moved = shutil.move(folder.uri, tmp_path_factory.mktemp("second") / "my run")
    with pytest.raises(SystemExit, match="0"):
        main(["report", str(moved)])
    return moved


@pytest.fixture(scope="module")
def page(run, tmp_path_factory):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    profile = f"--user-data-dir={tmp_path_factory.mktemp('profile')}"
    for flag in (*QUIET.split(), profile, "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    alone = tmp_path_factory.mktemp("alone") / "report.html"
    shutil.copy(run / "report.html", alone)
    # With the driver's path given, Selenium downloads nothing and sends no statistics.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as page:
        page.set_window_size(1200, 900)
        page.get(alone.as_uri())
        yield page


def find(page, selector):
    return page.find_elements(By.CSS_SELECTOR, selector)


def test_it_opens_with_the_answer_and_a_command_that_works(page, run, tmp_path):
    (lead,), (command,) = find(page, "#answer .lead"), find(page, "#command")
    assert "accuracy" in lead.text and "of the full cost" in lead.text
    assert command.rect["y"] + command.rect["height"] < page.execute_script("return innerHeight")
    assert "no results for cegb" in find(page, "#warnings")[0].text

    rows, out = tmp_path / "new-rows.csv", tmp_path / "predictions.csv"
    header = ",".join('"' + name.replace('"', '""') + '"' for name in NAMES)
    rows.write_text(f"{header}\n1,2,2,0\n")
    paths = {rows.name: str(rows), out.name: str(out)}
    with pytest.raises(SystemExit, match="0"):
        main([paths.get(word, word) for word in shlex.split(command.text)[1:]])
    assert "=SUM(A1)" in out.read_text().splitlines()[1]


def test_every_plot_is_drawn_with_nothing_fetched(page):
    assert [figure.get_attribute("id") for figure in find(page, "figure")] == PLOTS
    assert all(image.get_property("naturalWidth") > 500 for image in find(page, "img"))
    assert page.execute_script("return performance.getEntriesByType('resource')") == []
    assert page.get_log("browser") == []


def test_users_text_stays_text(page):
    assert page.title.startswith(TITLE)
    assert not find(page, "script") and len(find(page, "img")) == len(PLOTS)
    assert set(NAMES[:3]) <= {cell.text for cell in find(page, "details[open] .purchases td")}
    assert SCRIPT in [cell.text for cell in find(page, "details[open] .confusion th")]
    svg = find(page, "#frontier-plot img")[0].get_attribute("src").partition(",")[2]
    assert TITLE in ElementTree.fromstring(base64.b64decode(svg)).itertext()


def test_a_policy_shows_its_tree_and_all_test_rows_in_its_confusion_matrix(page):
    policy = find(page, "#policies details")[0]
    assert sum(int(cell.text) for cell in find(policy, ".confusion td")) == 300


def test_it_fits_a_narrow_window(page):
    page.set_window_size(500, 800)
    assert page.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    page.set_window_size(1200, 900)


def test_the_command_also_writes_the_table_and_the_plot(run):
    assert (run / "frontier.png").read_bytes().startswith(b"\x89PNG")
    assert (run / "frontier.csv").read_text().startswith("method,lambda,seed,")


def test_a_run_that_buys_nothing_at_a_lambda_of_zero_still_gets_a_report(folder):
    problem = counting_problem()
    save(folder, problem, "fast", [scripted(problem, 25, 0, lam=0.0)])
    with pytest.raises(SystemExit, match="0"):
        main(["report", folder.uri])
    assert "It buys nothing." in folder.read("report.html").decode()


@pytest.mark.parametrize(("name", "cause"), [("", "no sweep's results"), ("absent", "no folder")])
def test_a_folder_with_no_sweep_gets_one_line_and_is_left_alone(tmp_path, capsys, name, cause):
    with pytest.raises(SystemExit, match="1"):
        main(["report", str(tmp_path / name)])
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not list(tmp_path.iterdir())
