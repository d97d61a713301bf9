"""The report, in headless Chromium."""

import html
import re
import shutil
from functools import cache

import pyarrow as pa
import pytest

from acu_spark import synthetic
from acu_spark.report.quality import comparisons
from tests.in_process import run
from tests.support import table

ATTACK = '<img src=x onerror="window.ran=1"></script><a href="x">{{ 7 * 7 }} $x$ %{x}'
NAMES = {"Action": "Star Wars", "Drama": "War and Peace", "Romance": "Amélie's Story"}
CASES = ["rated", "implicit", "untitled", "unscored", "2,000 ACUs"]


@pytest.fixture(scope="module")
def output(tmp_path_factory, ratings, titles):
    """The output folder of a case."""
    named = ratings.assign(user_id="user#" + ratings.user_id.astype(str))
    users = named[["user_id"]].drop_duplicates().assign(email=lambda rows: rows.user_id + "@x.org")
    fans = named.merge(titles).query("genres == 'Horror'").user_id.value_counts().index[:100]
    users["plan"] = users.user_id.isin(fans).map({True: "midnight", False: "day"})
    prefixes = titles.genres.map(NAMES | {"Horror": ATTACK}) + " " + titles.item_id.astype(str)
    marked = titles.assign(title=prefixes.fillna(titles.title))
    many = synthetic.ratings(synthetic.Shape(10_000, 60, 8, 5)).to_pandas()
    options = {
        "rated": {"ratings": named, "items": marked, "users": users},
        "implicit": {"ratings": named.drop(columns="rating"), "items": titles, "acus": 16},
        "untitled": {"ratings": named.drop(columns="timestamp"), "acus": 16},
        "unscored": {"ratings": named.groupby("user_id").head(1)[:12], "items": titles},
        "2,000 ACUs": {"ratings": many, "items": titles, "acus": 2000},
    }

    @cache
    def condensed(case):
        folder = tmp_path_factory.mktemp("report")
        run("condense", output=folder, method="degree", **options[case])
        return folder

    return condensed


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, output):
    """Open a case's report offline. It must ask for nothing else, and raise no error."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, offline=True)
    trouble = []

    def opened(case="rated", address=""):
        page = context.new_page()
        uri = (output(case) / "report.html").as_uri()
        page.on("request", lambda request: request.url == uri or trouble.append(request.url))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message))
        page.goto(uri + address)
        return page

    yield opened
    context.close()
    assert trouble == []


def results(page, query):
    page.fill("#search", query)
    return page.locator("#results article").all_inner_texts()


def marks(page):
    return set(page.locator("#results mark").all_inner_texts())


def test_it_names_no_user(output):
    assert "user#" not in (output("rated") / "report.html").read_text()


@pytest.mark.parametrize("case", CASES)
def test_it_is_whole_wide_narrow_and_printed(visit, output, case):
    page = visit(case)
    segments, acus = (table(output(case), name) for name in ("segments", "acus"))
    assert page.locator("article:visible").count() == len(segments)
    assert page.locator(".acu").count() == len(acus)
    assert page.locator("#map [role=link][aria-label]").count() == len(acus) * (len(acus) > 2)
    verdict = page.inner_text("#verdict")
    assert ("Quality is unknown" if case == "unscored" else "simple method") in verdict
    assert ("Predicted ratings" in verdict) == (case not in ("implicit", "unscored"))
    assert not re.search(r"\b(None|nan|undefined|rmse|ndcg)\b", verdict + page.inner_text("#cards"))
    assert page.locator("#verdict").bounding_box()["y"] < 200
    assert page.locator("#trend").count() == (case != "untitled")

    cards = page.eval_on_selector_all("article > .card", "all => all.map(one => one.innerHTML)")
    by_id = page.eval_on_selector_all("#cards article", "all => all.map(one => one.id)")
    bodies = {id: re.split("</h[34]>", card)[1] for id, card in zip(by_id, cards, strict=True)}
    for kind, groups in (("segment", segments), ("acu", acus)):
        for number, parts in enumerate(groups.label_parts):
            body = html.unescape(bodies[f"{kind}-{number}"])
            assert all(part in body for part in parts if not re.search("users|please|gener", part))
            assert "<li" in body or "No item stands out" in body

    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 375")
    sizes = "all => all.map(one => one.getBoundingClientRect().height)"
    assert min(page.eval_on_selector_all(".chart text", sizes), default=12) >= 12

    page.set_viewport_size({"width": 720, "height": 1000})
    page.emulate_media(media="print")
    assert not page.locator("#search").is_visible()
    breaks = "all => all.map(one => getComputedStyle(one).breakInside)"
    assert set(page.eval_on_selector_all(".card, .box", breaks)) == {"avoid"}
    assert max(page.eval_on_selector_all(".card", sizes)) < 1000


def test_titles_stay_text(visit):
    page = visit()
    assert ATTACK in page.inner_text("#cards")
    assert ATTACK in "".join(results(page, "onerror"))
    page.fill("#search", "")
    page.locator("#map [aria-label*=onerror]").first.focus()
    assert "<img src=x" in page.text_content("#map .hovertext")
    assert page.locator("img, a[href=x], svg a").count() == 0
    assert page.evaluate("window.ran") is None


def test_search_ranks_whole_words_and_marks_them(visit, output):
    page = visit()
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "search"
    for query, marked in {
        "war": {"War"},
        '"and peace" WAR': {"War", "and", "Peace"},
        "amelie\N{RIGHT SINGLE QUOTATION MARK}s": {"Amélie's"},
        "amél": {"Amélie's"},
        "plan midnight": {"plan", "midnight"},
    }.items():
        assert results(page, query), query
        assert marks(page) == marked, query
    assert results(page, "acu 11")[0].startswith("ACU 11:")
    assert [one.split(":")[0] for one in results(page, "#2")[:2]] == ["Segment 2", "ACU 2"]
    assert not results(page, "zzz")
    assert "Nothing matches" in page.inner_text("#found")

    items = table(output("rated"), "acu_items")
    title = items.groupby("title").kind.nunique().idxmax()
    rows = items[items.title == title]
    found = [one for one in results(page, f'"{title}"') if one.startswith("ACU")]
    kinds = dict(zip(rows.acu_id, rows.kind, strict=True))
    listed = [kinds.pop(int(re.match(r"ACU (\d+)", one)[1]), None) for one in found]
    assert not kinds
    assert listed == sorted(listed, reverse=True) != listed[::-1]
    assert title in page.locator("#results h3").first.inner_text()


def test_the_address_holds_the_state(visit):
    page = visit(address="#acu-5")
    assert page.locator("#acu-5.current").is_visible()
    found = results(page, "war")
    page.locator("#results article a").last.click()
    page.wait_for_selector(".current")
    assert page.url.endswith(page.get_attribute(".current", "id"))
    assert page.input_value("#search") == ""
    page.go_back()
    page.wait_for_selector("#results")
    assert page.input_value("#search") == "war"
    assert page.locator("article:visible").all_inner_texts() == found
    page.go_back()
    page.wait_for_selector("#acu-5.current")
    page.click("#acu-5 >> text=Map")
    page.wait_for_selector("#marked >> text=ACU 5")
    opacities = page.eval_on_selector_all("#map .point", "all => all.map(a => a.style.opacity)")
    assert opacities.count("1") == 1


def test_a_dot_opens_the_card_that_its_tooltip_names(visit):
    page = visit("implicit")
    for dot in page.locator("#map .point").all()[::3]:
        page.evaluate("location.hash = 'map'")
        page.wait_for_selector(".current", state="detached")
        box = dot.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.wait_for_timeout(120)  # Plotly throttles its tooltips.
        kind, number = re.match(r"(\w+) (\d+)", page.text_content("#map .hovertext")).groups()
        page.mouse.down()
        page.mouse.up()
        page.wait_for_selector(f"#{kind.lower()}-{number}.current")
    page.locator("#map .point").first.focus()
    page.keyboard.press("ArrowRight")
    name = page.evaluate("document.activeElement.ariaLabel")
    page.keyboard.press("Enter")
    page.wait_for_selector(f"#acu-{name.split()[1]}.current")


@pytest.mark.parametrize(
    ("value", "words"),
    [(0.15, "50% better than"), (0.05, "50% worse than"), (0.11, "could be chance")],
)
def test_the_verdict_is_against_the_best_simple_method_on_the_leading_split(value, words):
    rows = [
        ("acu", "ndcg@10", 0.9, 0.01, "future"),
        ("blend", "ndcg@10", value, 0.01, "future"),
        ("popularity", "ndcg@10", 0.01, 0.01, "future"),
        ("trending", "ndcg@10", 0.1, 0.01, "future"),
        ("acu", "mae", 0.6, 0.01, "random"),
        ("biases", "mae", 0.8, 0.01, "random"),
        ("user_mean", "mae", 0.9, 0.01, "random"),
    ]
    names = ["model", "metric", "value", "standard_error", "split"]
    lists, ratings = comparisons(pa.table(list(zip(*rows, strict=True)), names))
    assert words in lists.verdict()
    assert "trending" in lists.verdict()
    assert ("chance" in lists.verdict()) == (value == 0.11)
    assert "25% better than" in ratings.verdict()
