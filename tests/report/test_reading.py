"""What the person who decides sees in a real browser: on a phone, on a desktop and on paper."""

import base64
import functools
import itertools
import re
from datetime import date

import pypdfium2
import pytest

from cwcf_ray import Policy
from cwcf_ray.report.sweep import page as pages
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.storage.folder import RunFolder
from tests.browser import DESKTOP, PHONE, chromium, resize
from tests.report.pages import MADE, RUNS, SITES, TABLE_WARNING

SCREENS = pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
EVERY_RUN = pytest.mark.parametrize("run", RUNS)
# In inches.
A4, LETTER = (8.27, 11.69), (8.5, 11)
# Of each element that is shown: its text, its box, and what a card puts before it.
SEEN = """return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())
  .map(e => ({text: (e.innerText ?? '').trim(), before: getComputedStyle(e, '::before').content,
    ...e.getBoundingClientRect().toJSON()}))"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    @functools.cache
    def write(run):
        folder = RunFolder(tmp_path_factory.mktemp("runs") / f"clinic-{run}")
        RUNS[run](folder)
        analysis = analyse_run(folder)
        with pytest.MonkeyPatch.context() as patch:
            # The researchers' plots take most of the time, and test_report.py has them.
            patch.setattr(pages, "render", lambda *_: b"")
            folder.write("report.html", pages.build_report(analysis, b""))
        folder.write("protocol.html", pages.build_protocol_page(analysis, analysis.protocol))
        return folder

    return write


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile"), scripts=False) as browser:
        yield browser


@pytest.fixture
def show(page, written):
    """Opens a run's page, and gives a function from a selector to what is seen."""

    def show(run, screen=DESKTOP, name="report.html"):
        resize(page, screen)
        page.get(f"file://{written(run).location(name)}")
        return functools.partial(page.execute_script, SEEN)

    return show


def texts(elements):
    return [" ".join(element["text"].split()) for element in elements]


def overlap(a, b):
    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
    return min(across, min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])) > 0.5


def overlapping(elements):
    pairs = itertools.combinations(elements, 2)
    return [(a["text"], b["text"]) for a, b in pairs if overlap(a, b)]


def row_of(seen, name):
    (row,) = (row for row in texts(seen("#simpler tbody tr")) if row.startswith(name))
    return row


@SCREENS
def test_it_is_not_called_the_cheapest_above_a_set_that_does_as_well_for_half(show, screen):
    seen = show("plain", screen)
    (answer,), why = texts(seen("#answer")), texts(seen("#why"))[0]
    assert "does as well. It also costs less: 3.00 against 6.00." in answer
    assert "cheapest" not in answer
    assert "a fixed set of features does about as well for less, with wrong answers 6.0%" in why


@SCREENS
def test_referring_every_case_is_not_said_to_make_more_mistakes(show, screen):
    row = row_of(show("referral", screen), "Referring every case")
    assert " 0.0% 100.0% " in row
    assert row.endswith("Fewer wrong answers and a lower cost, but more referrals")


@SCREENS
def test_a_clear_difference_has_its_paired_interval_where_the_own_ones_overlap(show, page, screen):
    seen = show("plain", screen)
    # It errs on 12 more of the same 400 rows: 3 ± 1.966 · √(0.03 · 0.97 / 399) points.
    paired = "+3.0 points (+1.3 to +4.7)"
    assert row_of(seen, "Fixed order").endswith(f"9.0% {paired} More wrong answers")
    assert "likely 4.1–8.8%" in texts(seen("#answer .tiles"))[0]
    page.find_element("css selector", ".area .waterfall").click()
    (panel,) = texts(seen(".panel"))
    assert "likely 6.6–12.2%" in panel and f"same cases: wrong answers {paired}" in panel
    assert "may be luck" not in texts(seen("#choices"))[0]


@EVERY_RUN
def test_each_verdict_agrees_with_the_interval_beside_it(show, run):
    rows = texts(show(run)("#simpler tbody tr"))[1:]
    assert rows
    for row in rows:
        spans = re.findall(r"\(([-+]?[\d.,]+) to ([-+]?[\d.,]+)\)", row)
        is_clear = any(low[0] == high[0] != "0" for low, high in spans)
        assert is_clear != ("No clear difference" in row), row


MEASURES = {
    **dict.fromkeys(("plain", "floor", "referral", "both", "records"), "Wrong answers"),
    **dict.fromkeys(("mistakes", "weights"), "Weighted error"),
    **{"total": "Cost of mistakes", "number": "Typical miss", "choice": "Mean loss"},
}


@EVERY_RUN
def test_one_measure_leads_the_tiles_the_tables_the_chart_and_the_subgroups(show, run):
    seen, measure = show(run), MEASURES[run]
    assert texts(seen("#answer .tiles span:first-child"))[2] == measure
    assert texts(seen("#simpler thead th"))[2] == texts(seen(".row.head span + span"))[1] == measure
    assert texts(seen(".axis"))[0].split(",")[0] == texts(seen("#subgroups thead th"))[3] == measure
    value = texts(seen("#answer .tiles b"))[2]
    assert texts(seen("#simpler tbody tr:first-child > *"))[2] == value
    assert texts(seen(".row:has(:checked) > span"))[2] == value
    assert ("eighted error" in texts(seen("main"))[0]) == (measure == "Weighted error")


@SCREENS
def test_with_a_floor_and_referral_the_subgroups_add_up_to_the_first_screen(show, screen):
    seen = show("both", screen)
    assert texts(seen("#answer .tiles b"))[2:] == ["6.0%", "94.0%", "4.0%"]
    # All 24 wrong answers are among the first site's 120 cases.
    first, second = texts(seen("#subgroups tbody tr"))
    assert " 120 6.00 * 20.0% " in first and " 280 6.00 * 0.0% " in second
    assert "the share of wrong answers is 20.0%, against 0.0%" in texts(seen(".differs"))[0]


@EVERY_RUN
def test_on_a_phone_nothing_lies_beyond_the_screen(show, page, run):
    for name in ("report.html", "protocol.html"):
        seen = show(run, PHONE, name)
        opened = "details.more:not(.technical)"
        page.execute_script(
            "document.querySelectorAll(arguments[0]).forEach(d => d.open = 1)", opened
        )
        parts = seen("th, td, .box, .tiles b, .row > span, .dot, .tick span, code, p, li")
        assert [part["text"] for part in parts if part["left"] < 0 or part["right"] > 390] == []
        page.execute_script("document.querySelectorAll('details').forEach(d => d.open = 1)")
        assert page.execute_script("return document.documentElement.scrollWidth") == 390


def test_on_a_phone_a_subgroups_recall_and_a_verdict_show_with_their_names(show):
    seen = show("both", PHONE)
    name, cells = (
        seen("#subgroups tbody tr > :first-child")[0],
        seen("#subgroups tbody tr:first-child td"),
    )
    assert name["text"] == SITES[0] and cells[-1]["before"] == '"Recall of “hypothyroid”"'
    assert cells[-1]["right"] <= 390 and cells[-1]["bottom"] - name["top"] < PHONE[1] / 2
    verdicts = seen("#simpler tbody td:last-child")
    assert len(verdicts) > 3 and all(0 < cell["left"] < cell["right"] <= 390 for cell in verdicts)


def test_where_a_table_must_scroll_its_rows_keep_their_names(show, page):
    seen = show("both", PHONE)
    page.execute_script("document.querySelector('#frontier').open = 1")
    before = seen("#adaptive tbody tr:first-child > *")
    page.execute_script("document.querySelector('#adaptive').scrollLeft = 9999")
    after = seen("#adaptive tbody tr:first-child > *")
    assert after[-1]["right"] <= 390 < before[-1]["right"] and after[0]["left"] == before[0]["left"]


@SCREENS
@EVERY_RUN
def test_no_marker_or_label_covers_another(show, run, screen):
    assert overlapping(show(run, screen)(".area .dot, .tick span")) == []


@SCREENS
def test_each_of_a_crowd_has_its_own_name_and_can_be_chosen_on_the_chart(show, page, screen):
    seen = show("plain", screen)
    names = [name.lstrip("★0123456789 ") for name in texts(seen("label.row > :first-child"))]
    assert sum("Case by case" in name for name in names) == 11 and len(set(names)) == len(names)
    markers = page.find_elements("css selector", ".area .dot")
    assert len(markers) == len(names)
    # A click fails on a marker that another covers.
    for marker in markers[4::5]:
        marker.click()
        (panel,), (row,) = texts(seen(".panel .lead")), texts(seen(".row:has(:checked) .dot"))
        assert row == marker.text
        assert panel.startswith("Recommended" if row == "★" else f"Policy {row} ")
    assert texts(seen(".area .dot")).count("★") == 1


@SCREENS
def test_the_star_and_each_line_from_a_moved_marker_are_at_the_policys_figures(show, page, screen):
    seen = show("plain", screen)
    ticks = {tick["text"]: (tick["left"] + tick["right"]) / 2 for tick in seen(".along > span")}

    def cost(element):
        centre = (element["left"] + element["right"]) / 2
        return 6 * (centre - ticks["0"]) / (ticks["6"] - ticks["0"])

    assert cost(seen(".area .best")[0]) == pytest.approx(6, abs=0.05)
    moved = sorted(map(cost, seen(".area circle")))
    assert len(moved) >= 10 and moved[-1] == pytest.approx(6.2, abs=0.05) and moved[0] > 4.95


@SCREENS
def test_the_protocol_has_its_run_its_date_and_the_runs_cautions(show, written, screen):
    (text,) = texts(show("plain", screen, "protocol.html")("main"))
    file = written("plain").location(analyse_run(written("plain")).protocol.result.policy)
    assert f"Run “clinic-plain” · made on {MADE} · policy {Policy.load(file).fingerprint}" in text
    for caution in ("no results for cegb", TABLE_WARNING, f"Where hospital is “{SITES[0]}”"):
        assert caution in text
    assert "Against the recommended policy: more wrong answers, but a lower cost." in text


def test_a_protocol_from_records_says_what_it_assumed_and_when_it_was_made(show):
    (text,) = texts(show("records", PHONE, "protocol.html")("main"))
    made = date.fromisoformat(re.search(r"made on (\S+)", text)[1])
    assert abs(date.today() - made).days <= 1 and "blank" in text


@SCREENS
@EVERY_RUN
def test_no_box_of_a_protocol_covers_another_and_its_type_is_legible(show, page, run, screen):
    assert (
        overlapping(show(run, screen, "protocol.html")(".box, .down > span, .across > span")) == []
    )
    size = "parseFloat(getComputedStyle(e).fontSize)"
    sizes = page.execute_script(f"return [...document.querySelectorAll('main *')].map(e => {size})")
    assert min(sizes) >= 14


def printed(page, paper):
    """Each sheet's text, its smallest type in points, and how far down and across it is used."""
    size = {"paperWidth": paper[0], "paperHeight": paper[1]}
    content = base64.b64decode(page.execute_cdp_cmd("Page.printToPDF", size)["data"])
    for sheet in pypdfium2.PdfDocument(content):
        runs = list(sheet.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_TEXT]))
        smallest = min(run.get_font_size() * run.get_matrix().a for run in runs)
        left, bottom, right, top = zip(*(run.get_bounds() for run in runs), strict=True)
        area = (max(right) - min(left)) * (max(top) - min(bottom))
        text = " ".join(sheet.get_textpage().get_text_range().split())
        yield text, round(smallest, 1), area / (sheet.get_width() * sheet.get_height())


@pytest.mark.parametrize(
    ("run", "paper", "points", "share"),
    [
        *(("plain", A4, 9, 0.75), ("plain", LETTER, 9, 0.75)),
        # The tallest and the widest of twelve questions, under many cautions.
        *(("both", A4, 8, 0.75), ("both", LETTER, 8, 0.75)),
        *(("referral", A4, 8, 0.75), ("referral", LETTER, 8, 0.75)),
        *(("floor", A4, 9, 0.45), ("number", A4, 9, 0.6), ("choice", A4, 9, 0.6)),
    ],
)
def test_a_protocol_fills_one_sheet_in_legible_type(show, page, run, paper, points, share):
    show(run, PHONE, "protocol.html")
    ((text, smallest, used),) = printed(page, paper)
    assert smallest >= points and used >= share and f"clinic-{run}" in text


def test_a_larger_protocol_runs_on_rather_than_shrink(show, page):
    show("weights", DESKTOP, "protocol.html")
    sheets = list(printed(page, A4))
    assert min(smallest for _, smallest, _ in sheets) >= 8
    assert sum(text.count("right for") for text, *_ in sheets) == 31


def test_the_printed_report_gives_the_protocol_a_sheet_of_its_own(show, page):
    show("mistakes")
    *others, (text, smallest, used) = printed(page, A4)
    assert text.startswith("A protocol on one page") and smallest >= 9 and used >= 0.6
    assert min(smallest for _, smallest, _ in others) >= 8
