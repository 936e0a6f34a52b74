"""The page, in headless Chromium."""

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from clfarm_farm.reports import page
from clfarm_farm.reports.report import Report
from tests.support.browser import chromium, contrast_of, emulate
from tests.support.results import GPU, device, nights, row

OLD, NEW = (device("Radeon", driver, "amd") for driver in ("6.2", "6.4"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, and returns a way to find what is on it."""

    def opened(report, width=1200, scheme="light"):
        path = tmp_path / "report.html"
        path.write_text(page.render(report), "utf-8")
        emulate(browser, width, scheme)
        browser.get(path.as_uri())
        return lambda selector: browser.find_elements(By.CSS_SELECTOR, selector)

    yield opened
    # A script's error, or anything that the page's policy blocked, would be here.
    assert browser.get_log("browser") == []


def story():
    def night(amd, **blur):
        others = [row("sum", on, kernel="reduce") for on in (GPU, amd)]
        return [row(), row(on=amd, **blur), *others, row("warp", warnings=["unused"])]

    return nights(night(OLD), night(OLD), night(NEW, spills=96, registers=256))


def programs(find):
    return [cell.text for cell in find("#matrix tbody tr:not([hidden]) th")]


def test_the_verdict_comes_first_and_the_driver_change_is_marked(show):
    find = show(story())
    assert find("body > :first-child h1")[0].text == "1 regression, from a driver"
    assert "spills of k: 0 to 96 bytes" in find("#changes")[0].text
    figures = find("#trends figure")
    assert [len(f.find_elements(By.CSS_SELECTOR, ".driver")) for f in figures] == [0, 0, 1, 1]
    assert "driver 6.2 is now 6.4" in figures[3].text
    points = [
        p.get_attribute("textContent") for p in figures[3].find_elements(By.TAG_NAME, "circle")
    ]
    assert [point.split()[-1] for point in points] == ["32", "32", "256"]


def test_filters_narrow_the_matrix_by_name_kernel_state_and_device(show):
    find = show(story())
    assert programs(find) == ["blur", "sum", "warp"]
    for label, expected in (
        ("Spilling", ["blur"]),
        ("With warnings", ["warp"]),
        ("Changed", ["blur"]),
    ):
        Select(find("#show")[0]).select_by_visible_text(label)
        assert programs(find) == expected
    Select(find("#show")[0]).select_by_index(0)
    Select(find("#device")[0]).select_by_visible_text("Radeon")
    assert programs(find) == ["blur", "sum"]
    assert len(find("#matrix thead th:not([hidden])")) == len(find("#trends figure")) == 2
    find("#search")[0].send_keys("REDU")
    assert programs(find) == ["sum"]


def test_a_build_opens_with_its_kernels_diagnostics_and_history(show):
    find = show(story())
    find("#matrix .worse")[0].click()
    assert [cell.text for cell in find("dialog tbody td")][:3] == ["k", "256", "96 B"]
    assert len(find("dialog .driver")) == 2
    find("dialog form button")[0].click()
    find("#matrix .warned")[0].click()
    assert find("dialog pre")[0].text == "warp.cl:3:1: warning: unused\n     3 | source of unused"


def test_names_and_logs_stay_text(show):
    odd = '</script><!--<i id="odd">\'&amp;{{ 1 }}\u202e'
    on = device(odd, odd)
    failed = row(odd, on, source="2", errors=[odd])
    more = {"facts": {"subject": odd}, "obstacles": [odd], "logs": {failed.build.id: odd}}
    before = [row(odd, device(odd)), row("b", device(odd), kernel=odd)]
    find = show(nights(before, [failed, row("b", on, kernel=odd)], **more))
    shown = odd.replace("\u202e", "\\u202e")
    assert programs(find) == [shown, "b"]
    for button in find("#matrix button"):
        button.click()
        assert shown in find("dialog")[0].text
        assert find("#odd") == []
        find("dialog form button")[0].click()


def test_it_fits_a_phone_and_follows_dark_mode(show, browser):
    wide = [row("x" * 120, device(f"card {n}"), errors=["e" * 400]) for n in range(10)]
    for scheme in ("light", "dark"):
        show(nights(row(), wide), width=360, scheme=scheme)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
        contrast = contrast_of(browser)
        assert contrast > 150 if scheme == "dark" else contrast < -150


def test_a_night_that_built_nothing_says_why(show):
    find = show(Report("demo", 0, None, obstacles=["cannot fetch main"]))
    assert "Nothing was built\ncannot fetch main" in find("header")[0].text


def test_one_failure_among_ten_thousand_builds_is_at_the_top(show):
    devices = [device(f"card {n}") for n in range(10)]
    before = [row(f"p{n:03}", on) for n in range(1000) for on in devices]
    find = show(nights(before, [*before[:-1], row("p999", devices[-1], errors=["e"])]))
    assert find("#matrix tbody tr:first-child th")[0].text == "p999"
    assert find("#shown")[0].text == "100 of 1000 programs"
    find("#all")[0].click()
    assert find("#matrix tr[hidden]") == []
    Select(find("#show")[0]).select_by_visible_text("Failing or not run")
    assert programs(find) == ["p999"]
    assert find("#shown")[0].text == "1 of 1000 programs"
