"""The OpenAPI page, in a real browser that can reach only loopback."""

import json
from dataclasses import replace

import pytest
from fastapi import FastAPI
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from cwcf_ray import make_app
from cwcf_ray.problem.prices import PriceList
from tests.browser import DESKTOP, PHONE, chromium, resize
from tests.serving import clinic
from tests.serving.served import serving

pytestmark = pytest.mark.browser
SCRIPT = "<script>document.title='run'</script>"
NAMES = {"age": SCRIPT, "glucose": "![x](x.png) **bold** [link](y)", "iron": '"><img src=x>'}
CATEGORIES, CLASSES, UNIT = ("<b>dark</b>", "_light_"), ("<i>well</i>", "`ill`"), "<u>m*g*</u>"
LABEL = "</title><b>_ill_</b>"


def oddly_named():
    def renamed(part, **more):
        return part.model_copy(update={"name": NAMES.get(part.name, part.name), **more})

    problem = clinic.make_problem(CLASSES, rows=50)
    *numbers, shade = problem.spec.schema.columns
    columns = *(renamed(c, unit=UNIT) for c in numbers), renamed(shade, categories=CATEGORIES)
    schema = problem.spec.schema.model_copy(update={"columns": columns, "label": LABEL})
    prices = PriceList([renamed(f, group=f.group and SCRIPT) for f in clinic.PRICES.features])
    spec = replace(problem.spec, schema=schema, prices=prices)
    agent = replace(clinic.make_policy(rows=50).agent, spec=spec)
    return clinic.as_policy(agent, replace(problem, spec=spec))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Behind a prefix, as on Ray Serve."""
    outer = FastAPI()
    outer.mount("/clinic", make_app(oddly_named(), hard_budget=70))
    with serving(outer) as client, chromium(tmp_path_factory.mktemp("profile")) as browser:
        browser.get(f"{client.url}/clinic/docs")
        yield browser


def find(page, selector):
    return WebDriverWait(page, 60, 0.05).until(
        lambda _: page.find_elements(By.CSS_SELECTOR, selector)
    )


def reopen(page, screen):
    resize(page, screen)
    page.get(page.current_url.partition("#")[0])


def find_json(page, selector):
    read = WebDriverWait(page, 60, 0.05, [json.JSONDecodeError, StaleElementReferenceException])
    return read.until(lambda _: json.loads(find(page, selector)[0].get_property("textContent")))


def test_a_request_can_be_tried_from_the_page(page):
    find(page, "#operations-default-decide .opblock-summary-control")[0].click()
    find(page, "#operations-default-decide .execute")[0].click()
    reply = find(page, ".live-responses-table .response")[0].text
    assert reply.startswith("200") and SCRIPT in reply and CLASSES[0] in reply


@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_its_first_screen_says_which_policy_it_serves(page, screen):
    reopen(page, screen)
    (about,), policy = find(page, ".information-container"), oddly_named()
    assert page.title == f"Policy {policy.fingerprint} for “{LABEL}”" and page.title in about.text
    for fact in ("case by case", "λ = 0.01", "On 50 validation rows", "cost more than 70"):
        assert fact in about.text
    assert not about.find_elements(By.CSS_SELECTOR, "b, em")
    assert about.rect["y"] + about.rect["height"] < screen[1]
    assert page.execute_script("return document.documentElement.scrollWidth") == screen[0]


@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_the_example_that_it_shows_gets_the_answer_that_it_shows(page, screen):
    reopen(page, screen)
    find(page, "#operations-default-decide .opblock-summary-control")[0].click()
    shown = find_json(page, "#operations-default-decide .response .example")
    request = json.loads(find(page, "#operations-default-decide textarea")[0].get_property("value"))
    assert find(page, "#operations-default-decide .response .example")[0].rect["width"] > 250
    assert list(request["values"]) == [SCRIPT] and shown["next"] == ["fever"]
    find(page, "#operations-default-decide .execute")[0].click()
    assert find_json(page, ".live-responses-table .highlight-code pre") == shown
    assert page.execute_script("return document.documentElement.scrollWidth") == screen[0]


def test_it_lists_the_features_and_users_text_stays_text(page):
    buttons = find(page, ".models .json-schema-2020-12-expand-deep-button")
    page.execute_script("arguments[0].forEach(button => button.click())", buttons)
    (models,) = find(page, ".models")
    WebDriverWait(page, 60, 0.05).until(lambda _: CATEGORIES[0] in models.get_property("innerText"))
    shown = models.get_property("innerText")
    for text in (*NAMES.values(), *CATEGORIES, *CLASSES, UNIT, "Costs 10, or 3 after another"):
        assert text in shown
    assert not models.find_elements(By.CSS_SELECTOR, "script, img, a, b, i, u, em")


def test_it_fetches_only_from_the_service(page):
    find(page, ".models")
    fetched = page.execute_script("return performance.getEntriesByType('resource')")
    here = page.current_url.partition("docs")[0]
    assert len(fetched) >= 3 and all(entry["name"].startswith(here) for entry in fetched)
    assert not [line for line in page.get_log("browser") if line["level"] == "SEVERE"]
