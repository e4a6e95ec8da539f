"""The report, built from a folder alone and opened in a real browser."""

import base64
import itertools
import re
import shlex
import shutil
from xml.etree import ElementTree

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from cwcf_ray import open_sweep
from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.cli.main import main
from cwcf_ray.data.dataset import Subgroups
from cwcf_ray.data.schema import Column
from cwcf_ray.protocol.in_run import add_protocol
from cwcf_ray.results.analysis.subgroups import Members, write_members
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import Manifest
from cwcf_ray.training.loop import train
from tests.browser import chromium
from tests.results.support import counting_problem, make_problem, save, scripted, switch_table
from tests.support import make_training

SCRIPT = "<script>document.title='run'</script>"
NAMES = ["$x_1$", SCRIPT, "=SUM(A1)", '"><img src=x>']
TITLE = "$\\oops$ <b>表</b>"
PLOTS = [
    *("frontier-plot", "against-lambda", "swept-settings", "training-against-test"),
    *("histograms", "learning-curves", "initial-values"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """An unfinished sweep over two network sizes, moved away from where it was written."""
    folder = RunFolder(tmp_path_factory.mktemp("first") / "run")
    columns = [Column(name=name) for name in NAMES]
    problem = make_problem(*switch_table(), columns=columns, classes=NAMES[1:3], name=TITLE)
    for width, updates in ((8, 40), (32, 200)):
        paper = {"updates": updates, "width": width, "layers": 2, "learning_rate": 0.01}
        training = make_training(recipe="paper", lambdas=(0.01,), paper=paper)
        trained = train(problem, training)
        details = {"history": trained.history, "resolved": trained.plan}
        details |= {"key": f"paper-{width}", "variant": {"paper.width": width}}
        save(folder, problem, "paper", trained.points, **details)
    for name in ("subset", "network"):
        run_baseline(folder, name, name, Job(problem, BaselineSettings(network_width=8), training))
    add_protocol(folder, problem, 12)
    sides = Subgroups(SCRIPT, (NAMES[3], TITLE), (problem.data.test.values[:, 0] > 0).astype(int))
    write_members(folder, Members(problem.data.test.labels, [sides]))
    Manifest("sweep", {}, trials={"subset": {}, "cegb": {}}).save(folder)
    moved = shutil.move(folder.uri, tmp_path_factory.mktemp("second") / "my run")
    with pytest.raises(SystemExit, match="0"):
        main(["report", str(moved)])
    return moved


@pytest.fixture(scope="module")
def page(run, tmp_path_factory):
    alone = tmp_path_factory.mktemp("alone") / "report.html"
    shutil.copy(run / "report.html", alone)
    # As where a mail program or a strict office shows it.
    with chromium(tmp_path_factory.mktemp("profile"), scripts=False) as page:
        page.get(alone.as_uri())
        yield page


def find(page, selector):
    return page.find_elements(By.CSS_SELECTOR, selector)


def shown_panel(page):
    (panel,) = (panel for panel in find(page, ".panel") if panel.is_displayed())
    return panel


def predict(command, folder):
    """The answer for a row whose class is the second, by a command from the page."""
    rows, out = folder / "new-rows.csv", folder / "predictions.csv"
    header = ",".join('"' + name.replace('"', '""') + '"' for name in NAMES)
    rows.write_text(f"{header}\n1,2,2,0\n")
    paths = {rows.name: str(rows), out.name: str(out)}
    with pytest.raises(SystemExit, match="0"):
        main([paths.get(word, word) for word in shlex.split(command)[1:]])
    return out.read_text().splitlines()[1]


def test_the_first_screen_has_the_whole_answer_and_a_command_that_works(page, run, tmp_path):
    (answer,), (command,) = find(page, "#answer"), find(page, "#command")
    assert answer.rect["y"] + answer.rect["height"] < page.execute_script("return innerHeight")
    (best,) = (row for row in open_sweep(run).rows if row["recommended"])
    cost, saving, wrong = (tile.text for tile in find(answer, ".tiles b"))
    assert (cost, saving) == (f"{best['test_cost']:.2f}", f"{1 - best['test_cost'] / 4:.1%}")
    assert float(wrong[:-1]) == pytest.approx(100 * best["test_error"], abs=0.051)
    assert [cell.text for cell in find(answer, ".by-class tbody th")] == NAMES[1:3]
    assert "Would something simpler do as well?" in answer.text and " caution" in answer.text
    assert "no results for cegb" in find(page, "#warnings")[0].text
    assert "=SUM(A1)" in predict(command.text, tmp_path)


def test_no_lambda_or_objective_shows_until_a_fold_is_opened(page):
    assert not re.search(r"λ|\bJ\b", find(page, "body")[0].text)
    (summary,) = find(page, "#frontier > summary")
    summary.click()
    assert "J = error + λ" in find(page, "body")[0].text
    summary.click()


def test_choosing_a_point_shows_that_policy_and_its_command(page, run, tmp_path):
    assert "Recommended" in shown_panel(page).text
    find(page, ".area .nothing")[0].click()
    assert "Buy nothing" in shown_panel(page).text and not find(shown_panel(page), "code")
    find(page, ".list input:checked")[0].send_keys(Keys.ARROW_DOWN)
    assert find(page, ".list input")[1].is_selected()

    costs = {row["policy"]: row["test_cost"] for row in open_sweep(run).rows}
    for row in find(page, "label.row")[1:]:
        row.click()
        panel = shown_panel(page)
        policy = shlex.split(find(panel, "code")[0].text)[2].removeprefix(f"{run}/")
        # `pop` fails if a policy is shown twice.
        assert float(find(panel, ".tiles b")[0].text) == pytest.approx(costs.pop(policy), abs=0.01)
    find(page, "label.row .protocol")[0].click()
    assert "=SUM(A1)" in predict(find(shown_panel(page), "code")[0].text, tmp_path)


def test_the_flowchart_has_every_test_row_and_no_box_over_another(page):
    boxes = [box.rect for box in find(page, ".flowchart .box")]
    for a, b in itertools.combinations(boxes, 2):
        assert a["x"] + a["width"] <= b["x"] or a["y"] + a["height"] <= b["y"]
    ends = [re.search(r" of (\d+)$", end.text) for end in find(page, ".flowchart .end")]
    assert sum(int(end[1]) for end in ends if end) == 300 and len(boxes) == 2 * len(ends) - 1
    assert re.search(r"Is \$x_1\$ above -?[\d.]+\?", find(page, ".flowchart")[0].text)


def test_it_prints_on_a_few_pages(page):
    pages = re.findall(rb"/Type /Page\b", base64.b64decode(page.print_page()))
    assert 2 <= len(pages) <= 4


def test_every_plot_is_drawn_with_nothing_fetched(page):
    assert [figure.get_attribute("id") for figure in find(page, "figure")] == PLOTS
    assert all(image.get_property("naturalWidth") > 500 for image in find(page, "img"))
    assert page.execute_script("return performance.getEntriesByType('resource')") == []
    assert page.get_log("browser") == []


def test_users_text_stays_text(page):
    assert page.title.startswith(TITLE)
    assert not find(page, "script") and len(find(page, "img")) == len(PLOTS)
    assert set(NAMES[:3]) <= {cell.text for cell in find(page, "#answer .purchases th")}
    assert f"By {SCRIPT}" in find(page, "#subgroups")[0].text
    assert {NAMES[3], TITLE} <= {cell.text for cell in find(page, "#subgroups th")}
    svg = find(page, "#frontier-plot img")[0].get_attribute("src").partition(",")[2]
    assert TITLE in ElementTree.fromstring(base64.b64decode(svg)).itertext()


def test_a_policys_details_have_all_test_rows_in_its_confusion_matrix(page):
    (details,) = find(shown_panel(page), ".technical")
    find(details, "summary")[0].click()
    assert sum(int(cell.text) for cell in find(details, ".confusion td")) == 300
    assert SCRIPT in [cell.text for cell in find(details, ".confusion th")]


def test_the_command_also_writes_the_table_and_the_plot(run):
    assert (run / "frontier.png").read_bytes().startswith(b"\x89PNG")
    assert (run / "frontier.csv").read_text().startswith("method,lambda,seed,")
    protocol = (run / "protocol.html").read_text("utf-8")
    assert "Is $x_1$ above" in protocol and "<script" not in protocol
    assert "No result: Answer" in protocol and "yes*" not in protocol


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
