import shutil

import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Open HTML with no network, and fail on any script error or request for another file."""
    problems, pages = [], []

    def open_page(html, **options):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(offline=True, reduced_motion="reduce", **options)
        page.on("pageerror", problems.append)
        page.on("request", lambda x: x.url == path.as_uri() or problems.append(x.url))
        page.clock.install()
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems


def visible_gradients(page):
    script = "parts => parts.filter(part => getComputedStyle(part).opacity == 1).length"
    return page.locator(".tn-light g.gradient").evaluate_all(script)


def test_stepping_fills_in_the_gradients_and_moves_nothing(show, net):
    page = show(tn.explain(net.L).to_html(), viewport={"width": 1800, "height": 900})
    place = page.locator(".tn-light .card-0").bounding_box
    counts, start = [], place()
    for _ in range(13):
        page.keyboard.press("ArrowRight")
        counts.append(visible_gradients(page))
        assert page.locator(".tn-light .node.tn-lit").count() == 1
    assert counts == [0] * 6 + [1, 2, 3, 4, 5, 6, 7]
    assert place() == start
    assert "Step 7" in page.locator(".tn-frame:visible").inner_text()
    assert page.locator(".tn-light .node.tn-lit .header").text_content().split()[0] == "W"
    assert page.locator(".tn-light .edge.tn-lit").count() == 1

    page.get_by_text("← Back").click()
    assert visible_gradients(page) == 6
    page.keyboard.press("Home")
    page.get_by_text("Play").click()
    page.clock.run_for(60_000)
    assert page.locator("output").inner_text() == "Backward · 14 / 14"
    assert page.locator("[data-action=play]").inner_text() == "Play"


def test_dark_and_narrow(show, net):
    size = {"width": 360, "height": 740}
    page = show(tn.explain(net.L).to_html(), viewport=size, color_scheme="dark")
    page.keyboard.press("End")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    card = page.locator(".node.tn-lit:visible").bounding_box()
    assert 0 <= card["x"] <= 360 - card["width"]
    assert page.locator(".tn-dark").is_visible()
    page.get_by_label("Light or dark").click()
    assert page.locator(".tn-light").is_visible()
    assert not page.locator(".tn-dark").is_visible()


def test_several_in_one_page_keep_to_themselves(show, net):
    fragments = [tn.explain(x)._repr_html_() for x in (net.L, net.L, Tensor(2.0, True) ** 2)]
    page = show('<meta charset="utf-8">' + "".join(fragments))
    page.get_by_text("Next →").nth(1).click()
    page.keyboard.press("ArrowRight")
    positions = page.locator("output").all_inner_texts()
    assert positions == ["Forward · 1 / 14", "Forward · 3 / 14", "Forward · 1 / 4"]
    assert page.locator(".tn-light .node.tn-lit").count() == 1
