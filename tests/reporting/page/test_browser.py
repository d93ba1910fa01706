"""The page of all committed results, and one full of markup, in a real browser."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from loaderbench.reporting.writing import write_reports
from loaderbench.results.folder import Results
from loaderbench.results.record import Curve, Metric
from tests.reporting.reading import number
from tests.results.made_up import case, ranked_record, results, save

RESULTS = Path(__file__).parents[3] / "results"
BROWSER = next(filter(None, map(shutil.which, ("google-chrome", "chromium", "chromium-browser"))), None)
NAMES = ["<img src=x id=planted>", "$x^2$ & $\\oops$", "_中文</svg>"]
LONG = "</title><script>document.title='ran'</script>" + "W" * 90
LAYOUT = """() => {
    const texts = [...document.querySelectorAll('svg text')];
    const outside = texts.filter(text => {
        const inner = text.getBoundingClientRect(), outer = text.closest('figure').getBoundingClientRect();
        return inner.left < outer.left - 4 || inner.right > outer.right + 4;
    });
    const sizes = texts.map(text => {
        const scale = text.getScreenCTM();
        return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(scale.a, scale.b);
    });
    return {
        overflow: document.documentElement.scrollWidth - innerWidth,
        outside: outside.map(text => text.textContent),
        smallest: Math.min(...sizes),
        deadLinks: [...document.links].filter(link => !document.getElementById(link.hash.slice(1))).length,
        hiddenCells: [...document.querySelectorAll('td:not(.none)')].filter(cell => {
            const inner = cell.getBoundingClientRect(), outer = cell.closest('.table').getBoundingClientRect();
            return !inner.width || inner.right > outer.right + 1 || cell.scrollWidth > cell.clientWidth + 1;
        }).map(cell => cell.textContent),
    };
}"""

pytestmark = pytest.mark.skipif(
    not BROWSER and not os.environ.get("LOADERBENCH_REQUIRE_BROWSER"), reason="needs Chromium or Chrome on PATH"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages") / "results"
    shutil.copytree(RESULTS, root, ignore=shutil.ignore_patterns("notebooks", "replaced", "report.html"))
    figures = {
        "cases": [case("alone", 100, first_batch_seconds=1, preparation_seconds=2, sweep={0: 50, 1: 100})],
        "metrics": [Metric(name=NAMES[0], value=1, at_least=2)],
        "curves": [Curve(name=NAMES[0], axis=NAMES[1], x=[0, 1], y=[0, 1])],
        "notes": NAMES,
        "unit": NAMES[0],
    }
    made = results([ranked_record(name.replace("/", ""), experiment="<b>bold", **figures) for name in NAMES])
    save(Results(made.manifest.model_copy(update={"title": LONG, "description": LONG}), made.records), root / "markup")
    write_reports(root)
    return root


@pytest.fixture(scope="module")
def browser():
    assert BROWSER, "LOADERBENCH_REQUIRE_BROWSER is set, and neither Chromium nor Chrome is on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a file, and fails on any other request or any complaint of the browser."""
    page, requests, complaints = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    def go(path, width):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield go
    page.close()
    assert len(requests) == 1 and complaints == []


@pytest.mark.parametrize("width", [1280, 800, 375])
def test_every_suite_fits_the_screen_with_legible_plots(folder, visit, width):
    page = visit(folder / "report.html", width)
    suites = page.locator("details.suite")
    assert suites.count() == len(list(folder.glob("*/suite.json"))) and not page.locator("svg").first.is_visible()
    suites.first.locator("summary").first.click()
    assert page.locator("svg").first.is_visible()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    layout = page.evaluate(LAYOUT)
    assert layout.pop("smallest") >= 10 and layout == {"overflow": 0, "outside": [], "deadLinks": 0, "hiddenCells": []}


@pytest.mark.parametrize("width", [1280, 375])
def test_the_answer_is_on_the_first_screen_and_the_sections_follow(folder, visit, width):
    page = visit(folder / "cifar10" / "report.html", width)
    headline = page.locator("h2").first
    assert "as fast as stock" in headline.inner_text() and headline.bounding_box()["y"] < 500
    wanted = ["Time profile", "Accuracy", "Throughput", "Start-up and memory", "Break-even", "History"]
    assert [title for title in page.locator("section h2").all_inner_texts() if title in wanted] == wanted
    colours = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.append(page.locator("svg text").first.evaluate("text => getComputedStyle(text).fill"))
    assert colours == ["rgb(27, 33, 41)", "rgb(230, 234, 240)"]


def test_the_long_table_is_sorted_and_keeps_its_header_in_view(folder, visit):
    page = visit(folder / "transforms" / "report.html", 1280)
    page.get_by_text("Every figure, by experiment").click()
    table = page.locator("table", has=page.locator("tr:nth-child(300)")).last
    cells = table.locator('td[data-name="tensorized / stock"]').all_text_contents()
    ratios = [number(cell) for cell in cells if "noisy" not in cell]
    assert len(cells) > 300 and ratios == sorted(ratios)
    table.locator("tr").nth(200).scroll_into_view_if_needed()
    header, menu = table.locator("th").first.bounding_box(), page.locator("nav").bounding_box()
    assert header["y"] == pytest.approx(menu["y"] + menu["height"], abs=1) and menu["y"] == 0


def test_on_a_phone_each_figure_stands_under_the_name_of_its_column(folder, visit):
    page = visit(folder / "cifar10" / "report.html", 375)
    page.get_by_text("Every figure, by experiment").click()
    cell = page.locator('td[data-name="Training / stock"]').nth(1)
    assert cell.evaluate("cell => getComputedStyle(cell, '::before').content") == '"Training / stock"'
    assert cell.bounding_box()["x"] + cell.bounding_box()["width"] < 375


def test_names_stay_text_in_the_page_and_in_its_plots(folder, visit):
    page = visit(folder / "markup" / "report.html", 375)
    assert page.title().startswith(LONG) and page.locator("h1").inner_text() == LONG
    assert page.locator("img, script, #planted, .subject b, td b").count() == 0
    assert {*NAMES[:2], "_中文<svg>", "rank 1, straggler"} <= set(page.locator("svg text").all_text_contents())
    assert set(NAMES[:2]) <= set(page.locator(".legend li").all_inner_texts())
