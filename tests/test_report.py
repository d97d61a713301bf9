"""The report, in headless Chromium."""

import shutil

import pytest

from tests.in_process import run

ATTACK = '<img src=x onerror="window.ran=1"></script>{{ 7 * 7 }} $x$'


@pytest.fixture(scope="module")
def report(tmp_path_factory, ratings, titles):
    output = tmp_path_factory.mktemp("report")
    named = ratings.assign(user_id="person-" + ratings.user_id.astype(str))
    marked = titles.assign(title=titles.title.where(titles.genres != "Horror", ATTACK))
    run("condense", ratings=named, items=marked, output=output, acus=16)
    return output / "report.html"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_it_names_no_user(report):
    assert "person-" not in report.read_text()


@pytest.mark.parametrize("width", [1280, 375])
def test_it_works_offline_and_keeps_titles_as_text(browser, report, width):
    page, trouble = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on("request", lambda request: trouble.append(request.url))
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)
    page.goto(report.as_uri())
    assert trouble == [report.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (page.locator("svg").count(), page.locator("article:visible").count()) == (3, 16)
    assert ATTACK in page.inner_text("#cards")
    assert page.evaluate("window.ran") is None

    page.fill("#search", "HORROR")
    shown = page.locator("article:visible").all_inner_texts()
    assert 0 < len(shown) < 16
    assert all("Horror" in text for text in shown)
    page.locator("#map a").last.click()
    assert page.locator("article:target").is_visible()
