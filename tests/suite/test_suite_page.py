"""The HTML page, in Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright
from suite_support import SUMMARY, program, write_shard


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a folder's page, which may load nothing else and raise no error."""
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request))

    def go(folder):
        page.goto((folder / f"{SUMMARY}.html").as_uri())
        return page

    yield go
    page.close()
    assert problems == []


def listed(page):
    return page.locator("#cases .code").all_text_contents()


def test_search_filters_and_causes(visit, hazards):
    page = visit(hazards.folder)
    expect(page.locator("h1")).to_contain_text("FAILED")
    assert sorted(listed(page)) == sorted(case["nodeid"] for case in hazards.cases)

    page.get_by_role("searchbox").fill("OUTCOMES test_on_the")
    assert len(listed(page)) == 2
    page.get_by_role("button", name="Passed without touching the device").click()
    assert listed(page) == [hazards["test_on_the_host"]["nodeid"]]

    page.get_by_role("button", name="ValueError: size N is wrong").click()
    assert sorted(listed(page)) == sorted(hazards[f"fails[{n}]"]["nodeid"] for n in (3, 40))
    page.locator("#cases summary").first.click()
    expect(page.locator("#cases pre").filter(has_text="printed by the case").first).to_be_visible()

    slowest = max(hazards.cases, key=lambda case: case["duration"])
    page.locator("#slowest button").first.click()
    assert listed(page) == [slowest["nodeid"]]


def test_names_and_output_stay_text(visit, hazards):
    page = visit(hazards.folder)
    page.get_by_role("searchbox").fill("window.hit")
    assert "test/test_names.py::test_named[</script><script>window.hit=1</script>]" in listed(page)
    assert page.evaluate("[window.hit, document.images.length]") == [None, 0]
    page.set_viewport_size({"width": 420, "height": 800})
    page.get_by_role("searchbox").fill("")
    assert page.evaluate("document.documentElement.scrollWidth") == 420


def test_a_long_list_comes_in_parts(visit, suite, tmp_path):
    write_shard(tmp_path, "reg-1", {f"test/test_x.py::test_{n}": "passed" for n in range(250)})
    suite("report", "--reports-root", tmp_path, "--shard-matrix-json=[1, 2]", code=1)
    page = visit(tmp_path)
    expect(page.locator("header .alert")).to_have_text("Shard reg-2: it sent no results")
    expect(page.get_by_role("status")).to_have_text("Showing 100 of 250")
    for _ in range(2):
        page.get_by_role("button", name="Show more").click()
    assert len(set(listed(page))) == 250
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()
