import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import ROOT
from uaers_bench import leaderboard

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
NAMES = "#ucm-standard tbody tr:visible th a"


@pytest.fixture
def visit():
    for folder in ("submissions", "leaderboard"):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("site"))
    address, trouble = Path(leaderboard().page).resolve().as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def open_page(**options):
            page = browser.new_page(offline=True, **options)
            page.on("console", lambda message: trouble.append(message.text))
            page.on("pageerror", trouble.append)
            page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
            page.goto(address)
            return page

        yield open_page
        browser.close()
    assert trouble == []


def test_a_reader_sorts_searches_and_opens_an_entry_by_keyboard(visit):
    page = visit()
    column = page.locator("#ucm-standard tbody td:nth-child(4)")
    ranked = column.evaluate_all("cells => cells.map(cell => +cell.dataset.value)")
    for descending in (True, False):
        page.locator("#ucm-standard").get_by_role("button", name="Clean OA").press("Enter")
        assert column.evaluate_all("cells => cells.map(cell => +cell.dataset.value)") == sorted(
            ranked, reverse=descending
        )
    page.locator("#ucm-standard").get_by_role("button", name="Model").click()
    names = page.locator(NAMES).all_inner_texts()
    assert names.index("ResNet18") < names.index("ResNet50")

    page.get_by_role("searchbox").press_sequentially("net201 DENSE")
    assert page.locator(NAMES).all_inner_texts() == ["DenseNet201"]
    assert page.locator("#zurich-released").is_hidden()
    page.locator(NAMES).press("Enter")
    page.wait_for_url("**/entries/densenet201.html")
    assert page.locator("h1").inner_text() == "DenseNet201"
    assert page.locator(".matrix:visible tbody tr").count() == 21


def test_on_a_phone_without_scripts_the_tables_read_and_nothing_overflows(visit):
    page = visit(java_script_enabled=False, viewport={"width": 360, "height": 740}, color_scheme="dark")
    assert page.locator(NAMES).count() >= 5
    assert page.get_by_role("searchbox").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator(NAMES).last.click()
    page.wait_for_url("**/entries/*.html")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
