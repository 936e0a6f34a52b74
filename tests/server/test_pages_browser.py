"""The pages in headless Chromium, on a farm with a real worker."""

import datetime
import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from selenium.webdriver.common.by import By

from clfarm_farm.backend.tokens import Tokens
from clfarm_farm.nightly.repository import Repository
from clfarm_farm.nightly.schedule import Schedule
from clfarm_farm.nightly.schedule_client import ScheduleClient
from tests.support import jobs
from tests.support.browser import chromium, contrast_of, emulate
from tests.support.farm import Cluster, eventually
from tests.support.git import GitRepository
from tests.support.kernels import writes
from tests.support.server import Server

ODD = '<i id="odd">\'&amp;{{ 1 }}\u202e'
SHOWN = ODD.replace("\u202e", "\\u202e")
PROJECT = """
[[program]]
source = "blur.cl"
[[program]]
source = "sum.cl"
[[program.trial]]
kernel = "sum"
global_size = 8
arguments = [{ buffer = "int", count = 8 }]
"""
SUM = "kernel void sum(global int *o) { o[get_global_id(0)] += 1; }\n"
BROKEN = f"// far above\n\n\n// above {ODD}\n#warning <b id=odd>\n{writes('missing')}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A schedule's good night and bad night, and odd names on a device that tests serve."""
    folder = tmp_path_factory.mktemp("pages")
    with Cluster(folder) as cluster, Server(cluster) as server:
        cluster.start_worker("pocl")
        git, schedules = GitRepository(folder / "git"), ScheduleClient(cluster.client, print)
        schedule = Schedule("imaging", Repository(str(git.folder)), datetime.time(2), "UTC", 0)
        schedules.add(schedule, replacing=False)
        git.commit({"clfarm.toml": PROJECT, "blur.cl": "constant int a = 1;", "sum.cl": SUM})
        schedules.run("imaging", 120)
        git.commit({"blur.cl": BROKEN}, ODD)
        schedules.run("imaging", 120)
        host = "https://me:hunter2@example.invalid"
        secret = replace(schedule, repository=Repository(f"{host}/a"), webhook=f"{host}/hunter2")
        schedules.add(secret, replacing=True)
        server.card = jobs.card(ODD, ODD + "W" * 300)
        jobs.announce(cluster.client, server.card, ODD)
        server.odd = jobs.submit(cluster.client, {ODD: writes(1)}, [server.card])
        cluster.client.jobs.claim(server.card.queue, ODD)
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium(logs=("browser", "performance")) as started:
        # So that no test waits 2 seconds for each update.
        hurry = "{ const later = setTimeout; setTimeout = (then, ms) => later(then, ms / 8); }"
        started.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": hurry})
        yield started


@pytest.fixture
def page(site, browser, request):
    """A signed-in browser. No test may make it ask another origin, or break the pages' policy."""

    def find(selector):
        return browser.find_elements(By.CSS_SELECTOR, selector)

    def texts(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText.trim())"
        return browser.execute_script(script, selector)

    def leave(action):
        browser.execute_script("window.left = false")
        action()
        loaded = "return window.left !== false && document.readyState == 'complete'"
        eventually(lambda: browser.execute_script(loaded))

    def follow(text):
        leave(browser.find_element(By.PARTIAL_LINK_TEXT, text).click)

    def enter(selector, text):
        find(selector)[0].clear()
        leave(lambda: find(selector)[0].send_keys(text + "\n"))

    def go(path):
        browser.get(site.url + path)

    name = request.node.name[:60]
    token = site.token("read", name)
    emulate(browser)
    browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
    go("/")
    enter("#token", token)
    yield SimpleNamespace(
        find=find, texts=texts, leave=leave, follow=follow, enter=enter, go=go, name=name
    )
    browser.get("about:blank")
    events = (json.loads(one["message"])["message"] for one in browser.get_log("performance"))
    urls = {e["params"]["request"]["url"] for e in events if e["method"].endswith("WillBeSent")}
    asked = {url for url in urls if url.startswith("http")}
    assert asked
    assert [url for url in asked if not url.startswith(site.url + "/") or token in url] == []
    logged = browser.get_log("browser")
    assert [one for one in logged if one["source"] not in ("network", "recommendation")] == []


def ask(site, fields, family=None):
    query = {"program": "0" * 64, "fingerprint": {"fields": fields}, "family": family}
    reply = site.request("POST", "/api/v1/lookups", site.token("fetch"), json=query)
    assert reply.json()["state"] == "unavailable"


def test_signing_out_and_in_again_needs_no_javascript(site, browser, page):
    assert browser.execute_script("return document.cookie") == ""
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        page.leave(page.find("nav button")[0].click)
        page.go("/submissions?q=sum+imaging")
        page.enter("#token", site.token("fetch"))
        assert "this needs read" in page.texts("[role=alert]")[0]
        page.enter("#token", site.token("submit"))
        assert browser.current_url == site.url + "/submissions?q=sum+imaging"
        assert page.texts("#submissions .state") == ["1 failed", "ok"]
    finally:
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


def test_a_search_leads_to_a_build_with_its_source_lines_log_and_resources(site, browser, page):
    page.follow("Submissions")
    page.enter("[name=q]", "no-such-program")
    assert "No match among" in page.texts("main")[0]
    page.enter("[name=q]", "BLUR pocl")
    assert page.texts("#submissions th a") == ["imaging", "imaging"]
    page.follow("imaging")
    assert page.texts("#builds .state") == ["failed", "ok"]
    page.follow("blur")
    (source,) = page.texts(".diagnostic.bad .source")
    assert (f"// above {SHOWN}" in source, "far above" in source) == (True, False)
    assert page.texts(".diagnostic.bad .here :is(th, mark)") == ["6", "m"]
    assert "<b id=odd>" in page.texts("#log pre")[0]
    assert page.find("#odd") == []
    for link, expected in (("Plain text", "blur.cl:6:"), ("blur.cl", "// far above")):
        page.follow(link)
        assert browser.execute_script("return document.contentType") == "text/plain"
        assert expected in page.texts("body")[0]
        browser.back()
    page.follow("s-")
    page.follow("sum")
    assert page.texts("#kernels tbody th") == ["sum"]
    assert page.texts("#trials .state") == ["passed"]
    assert "finish" in page.texts("#timings tbody th")
    page.follow("Submissions")
    page.enter("[name=q]", site.odd.rows[0].build.id)
    assert page.texts("h1")[0].startswith(SHOWN)


def test_each_night_has_a_working_report_and_no_secret_is_shown(browser, page):
    page.follow("Schedules")
    sources = [browser.page_source]
    page.follow("imaging")
    sources.append(browser.page_source)
    assert [("example.invalid" in one, "hunter2" in one) for one in sources] == [(True, False)] * 2
    assert page.texts("#nights .state") == ["regressed", "green"]
    page.follow("all good")
    assert page.texts("#verdict") == ["GREEN"]
    page.follow("imaging")
    page.follow("1 regression")
    page.find("#matrix .bad")[0].click()
    assert "undeclared identifier 'missing'" in page.texts("dialog")[0]


def test_a_wanted_device_says_what_to_add_until_the_farm_has_it(site, page):
    farm = site.cluster.client
    real = next(m.device.fingerprint for m in farm.fleet.members() if m.device != site.card)
    wanted = jobs.card("7.1", "Rare card", platform="Rare")
    for fields in (
        *[real.fields | {"driver": "99.0"}] * 3,
        *[real.fields | {"env:POCL_EXTRA_BUILD_FLAGS": "-g"}] * 2,
        wanted.fingerprint.fields,
    ):
        ask(site, fields, "")
    page.follow("Devices wanted")
    assert page.texts(".wanted .kind")[:2] == ["3 lookups", "2 lookups"]
    assert page.texts(".differences tbody tr")[0].split() == [
        *("driver", "99.0"),
        *real.fields["driver"].split(),
    ]
    driver, variables = page.texts(".advice")[:2]
    assert ("with another driver" in driver, "same variables" in variables) == (True, True)
    assert "Nothing is built for platform Rare" in page.texts("main")[0]
    jobs.announce(farm, wanted)
    eventually(lambda: page.go("/wanted") or "Rare card" not in page.texts(".wanted h2"))
    assert page.texts(".wanted .kind")[:2] == ["3 lookups", "2 lookups"]


def test_every_page_keeps_odd_names_as_text_fits_a_phone_and_follows_dark_mode(site, browser, page):
    long = ODD + "W" * 3000
    ask(site, {})
    ask(site, {"module": "pocl", "platform": "Portable Computing Language", long: long}, ODD)
    ask(site, dict.fromkeys(("platform", "device", "driver", "system", f"env:{long}"), long), ODD)
    submission, build = site.odd.submission.id, site.odd.rows[0].build.id
    paths = ["/", "/submissions", "/wanted", "/schedules/imaging", f"/builds/{build}"]
    paths += [f"/submissions/{submission}{end}" for end in ("", "/report")]
    for path in [*paths, "/submissions?q=" + ODD.replace("&", "%26"), "/schedules", "/sign-in"]:
        page.go(path)
        assert path not in paths or SHOWN in page.texts("main")[0], path
        assert page.find("#odd") == [], path
        for scheme, sign in (("light", -1), ("dark", 1)):
            emulate(browser, 360, scheme)
            assert sign * contrast_of(browser) > 150, path
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360, path


def test_the_policy_lets_no_script_run_that_gets_into_a_page(site, browser, page):
    add = "document.body.append(Object.assign(document.createElement('script'), arguments[0]))"
    for path in ("/wanted", f"/submissions/{site.odd.submission.id}/report"):
        page.go(path)
        browser.execute_script(add, {"text": "window.ran = true"})
        assert browser.execute_script("return window.ran") is None
    assert "security" in [one["source"] for one in browser.get_log("browser")]


def test_the_farm_page_updates_in_place(site, browser, page):
    farm, card = site.cluster.client, jobs.card(name="Live card")
    jobs.announce(farm, card)
    jobs.submit(farm, {name: writes(1) for name in ("first", "second", "third")}, [card])
    first, second = (farm.jobs.claim(card.queue, "here:1") for _ in range(2))
    emulate(browser, 360)
    page.go("/")
    browser.execute_script("scrollTo(0, 200)")
    link = page.find(f"#{second.id} a")[0]
    browser.execute_script("arguments[0].focus({preventScroll: true})", link)
    farm.jobs.commit(first, jobs.upload(farm, first), None)
    third = farm.jobs.claim(card.queue, "here:1")
    before = page.texts("#lookups")
    ask(site, card.fingerprint.fields)
    eventually(lambda: page.texts("#lookups") != before)
    assert (page.find(f"#{first.id}"), len(page.find(f"#{third.id}"))) == ([], 1)
    assert browser.switch_to.active_element == link
    assert browser.execute_script("return scrollY") == 200

    page.go(f"/builds/{third.id}")
    assert page.texts("#verdict") == ["RUNNING"]
    farm.jobs.commit(third, jobs.upload(farm, third), None)
    eventually(lambda: page.texts("#verdict") == ["OK"])
    assert page.find("main[data-live]") == []


def test_the_farm_page_says_why_it_is_out_of_date(site, page):
    redis = site.cluster.servers.redis

    def says(words):
        eventually(lambda: words in page.texts("#connection")[0])

    site.__exit__()
    try:
        says("The server is not answering")
    finally:
        site.start()
    eventually(lambda: page.texts("#connection") == [""])
    redis.stop()
    try:
        says("cannot reach the farm")
    finally:
        redis.start()
    Tokens(site.cluster.client).revoke(page.name)
    says("Your session has ended")
    page.follow("Sign in")
    assert page.find("#token")


def test_a_hidden_tab_asks_for_nothing(browser, page):
    watch = """
        const ask = fetch, later = setTimeout;
        window.hidden = [];
        window.fetch = (...given) => (hidden.push(document.hidden), ask(...given));
        window.setTimeout = (then, ms) => later(() => {
            then();
            if (document.hidden) later(() => localStorage.paused = 1);
        }, ms);
    """
    browser.execute_script(watch)
    tab = browser.current_window_handle
    eventually(lambda: browser.execute_script("return hidden.length"))
    browser.switch_to.new_window("tab")
    page.go("/wanted")
    eventually(lambda: browser.execute_script("return localStorage.paused"))
    browser.close()
    browser.switch_to.window(tab)
    asked = len(browser.execute_script("return hidden"))
    eventually(lambda: len(browser.execute_script("return hidden")) > asked)
    assert True not in browser.execute_script("return hidden")


def test_without_s3_the_farm_page_works_and_the_others_name_no_host(site, browser, page):
    garage = site.cluster.servers.garage
    garage.stop()
    try:
        page.go("/")
        assert page.find("#queues table")
        page.go("/submissions")
        assert page.texts("h1") == ["The farm is not answering"]
        assert "127.0.0.1" not in browser.page_source
        assert "127.0.0.1" in site.log.read_text().partition("cannot use s3")[2]
        page.leave(garage.start)
        assert page.find("#submissions")
    finally:
        garage.start()
