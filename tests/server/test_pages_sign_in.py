"""Sessions and refusals, where a browser would prove no more than plain HTTP does."""

import html
from urllib.parse import urlencode

import pytest
from msgspec.structs import replace

from clfarm.binaries.server.token import Token
from clfarm_farm.backend.tokens import Tokens
from clfarm_farm.server.pages.session import COOKIE, cookie_value
from tests.support.farm import eventually

BUILD, SUBMISSION = "b-" + "0" * 18, "s-" + "0" * 18
LISTS = ["/", "/submissions", "/schedules", "/wanted"]
UNKNOWN = [
    *(f"/builds/{BUILD}{end}" for end in ("", "/log", "/sources/0")),
    *(f"/submissions/{SUBMISSION}{end}" for end in ("", "/report")),
    *("/builds/nonsense", f"/submissions/{BUILD}/report", "/submissions?before=nonsense"),
    *("/schedules/none", "/schedules/none/1", "/schedules/%00"),
]


@pytest.fixture
def site(workerless_server):
    return workerless_server


def sign_in(site, token, target="/", **headers):
    body = urlencode({"token": token, "next": target})
    return site.request("POST", "/sign-in", body=body, headers=headers)


def session_of(site, token):
    return sign_in(site, token).headers["Set-Cookie"].partition(";")[0]


def visit(site, cookie, path="/"):
    return site.request("GET", path, headers={"Cookie": cookie})


def text(reply):
    return html.unescape(reply.data.decode())


def test_every_page_needs_a_token_that_may_read(site):
    fetch, read = site.token("fetch"), site.token("read")
    for path in LISTS + UNKNOWN:
        statuses = [site.request("GET", path, token).status for token in (None, fetch, read)]
        assert statuses == [401, 403, 200 if path in LISTS else 404], path
    refused = sign_in(site, fetch)
    assert (refused.status, refused.headers.get("Set-Cookie")) == (403, None)
    assert "has scope fetch, and this needs read" in text(refused)


def test_the_cookie_holds_no_token_and_does_not_open_the_api(site):
    token = site.token("submit")
    cookie = sign_in(site, token).headers["Set-Cookie"]
    assert token.split("_")[2] not in cookie
    assert {"HttpOnly", "SameSite=lax", "Secure"} & {*cookie.split("; ")} == {
        "HttpOnly",
        "SameSite=lax",
    }
    assert "Secure" in sign_in(site, token, **{"X-Forwarded-Proto": "https"}).headers["Set-Cookie"]
    session = cookie.partition(";")[0]
    assert visit(site, session).status == 200
    assert site.request("POST", "/api/v1/lookups", headers={"Cookie": session}).status == 401


def test_a_forged_or_old_cookie_is_refused_and_tells_nothing(site):
    site.token("read", "kept-private")
    fetch = Token.parse(site.token("fetch", "kept-private-too"))
    farm = site.cluster.client
    record = next(one for one in Tokens(farm).all() if one.name == "kept-private")
    later = int(farm.now()) + 1000
    good = cookie_value(record, later)
    assert visit(site, f"{COOKIE}={good}").status == 200
    for value in (
        cookie_value(replace(record, signing_key="0" * 64), later),
        cookie_value(replace(record, digest=fetch.digest), later),
        cookie_value(record, later - 2000),
        good.replace(f".{later}.", f".{later + 1}."),
        record.digest,
    ):
        reply = visit(site, f"{COOKIE}={value}")
        assert (reply.status, "kept-private" in text(reply)) == (401, False), value


def test_a_session_ends_with_its_token_and_shares_its_rate(site):
    session = session_of(site, site.token("read", "leaving"))
    assert visit(site, session).status == 200
    Tokens(site.cluster.client).revoke("leaving")
    site.token("read", "leaving")
    assert "Your session has ended" in text(visit(site, session))
    session = session_of(site, site.token("read", rate=1))
    assert eventually(lambda: visit(site, session).headers.get("Retry-After")) == "1"


def test_signing_in_leads_only_to_this_server(site):
    token = site.token("read")
    assert sign_in(site, token, "/submissions?q=a+b").headers["Location"] == "/submissions?q=a+b"
    away = "example.invalid"
    for target in (f"//{away}", f"https://{away}", f"/\\{away}", f"/\t/{away}", "/a\r\nB: c", ""):
        assert sign_in(site, token, target).headers["Location"] == "/"


def test_a_form_from_another_site_or_too_large_is_refused(site):
    token = site.token("read")
    assert sign_in(site, token, Origin=site.url).status == 303
    for headers in ({"Origin": "http://example.invalid"}, {"Sec-Fetch-Site": "same-site"}):
        assert sign_in(site, token, **headers).status == 403
        assert site.request("POST", "/sign-out", headers=headers).status == 403
    assert site.request("GET", "/sign-out").status == 405
    assert sign_in(site, token, "/" * 5000).status == 413
    assert site.request("POST", "/sign-in", body=b"\xff%ff=&&token=%").status == 401


def test_a_token_in_the_wrong_place_is_never_repeated(site):
    token = site.token("read")
    replies = [sign_in(site, token + "x"), sign_in(site, token, f"/?q={token}")]
    for path in (f"/?token={token}", f"/submissions?q={token}", f"/builds/{token}"):
        replies += [site.request("GET", path), site.request("GET", path, token)]
    assert replies[2].status == 401
    everything = "".join(text(one) + str(one.headers) for one in replies) + site.log.read_text()
    assert token.split("_")[2] not in everything


def test_an_unknown_path_is_a_page_only_for_a_browser(site):
    def kind(path, accept):
        reply = site.request("GET", path, headers={"Accept": accept})
        return reply.status, reply.headers["Content-Type"].partition(";")[0]

    assert kind("/nothing", "text/html") == (404, "text/html")
    assert kind("/nothing", "*/*") == kind("/api/v1/no", "text/html") == (404, "application/json")
