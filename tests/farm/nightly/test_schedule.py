import datetime as dt

import pytest

from clfarm.errors import InputError, NewerFormatError
from clfarm.records import decode
from clfarm_farm.nightly import webhook
from clfarm_farm.nightly.device_kinds import is_of_kind
from clfarm_farm.nightly.repository import Repository
from clfarm_farm.nightly.schedule import Publishing, Schedule, parse_time
from tests.support.results import device
from tests.support.webhook import Webhook


def utc(text):
    return dt.datetime.fromisoformat(text).replace(tzinfo=dt.UTC).timestamp()


def schedule(**given):
    usual = {"name": "demo", "repository": Repository("/repository"), "at": dt.time(2, 30)}
    return Schedule(**usual | {"zone": "Europe/Berlin", "created": 0.0} | given)


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        pytest.param("2027-03-27", ["03-27 01:30", "03-28 01:30", "03-29 00:30"], id="skipped"),
        pytest.param("2027-10-30", ["10-30 00:30", "10-31 00:30", "11-01 01:30"], id="twice"),
    ],
)
def test_a_time_comes_once_a_night_across_a_clock_change(start, expected):
    nightly = schedule(created=utc(start))
    due = {nightly.last_due(utc(start) + 600 * step) for step in range(3 * 144)}
    assert due == {None, *(utc(f"2027-{time}") for time in expected)}


def test_after_days_down_only_the_latest_time_is_due():
    now = utc("2027-01-09 12:00")
    assert schedule().last_due(now) == utc("2027-01-09 01:30")
    assert schedule().next_due(now) == utc("2027-01-10 01:30")
    assert schedule(created=now - 60).last_due(now) is None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: parse_time("24:00"), "not a time of day"),
        (lambda: schedule(zone="Mars/Olympus"), "not a time zone"),
        (lambda: schedule(zone="../zone"), "not a time zone"),
        (lambda: schedule(name="a/b"), "not a schedule's name"),
        (lambda: schedule(file="gpu/../../clfarm.toml"), "not a file in the repository"),
        (lambda: schedule(webhook="file:///hook"), "not a URL"),
        (lambda: Publishing.of("demo", [], "/out", "/out"), "--sign-for"),
        (lambda: Publishing.of("demo", ["all"], "/out", None), "go together"),
    ],
)
def test_a_wrong_setting_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_schedule_is_stored_with_its_format():
    stored = schedule(publishing=Publishing("demo", ("amd",))).encode()
    assert decode(Schedule, stored).publishing.kinds == ("amd",)
    with pytest.raises(NewerFormatError):
        decode(Schedule, stored.replace(b'"format":1', b'"format":2'))


def test_neither_a_cpu_nor_an_offline_compiler_passes_for_a_vendors_card():
    cpu = device("cpu-haswell-AMD EPYC", module="pocl", vendor="AuthenticAMD").fingerprint
    offline = device("amd:gfx1030", module="amd", type="offline").fingerprint
    card = device("gfx1030", module="amd").fingerprint
    for kind, expected in (("AMD", [card]), ("amd:gfx1030", [offline]), ("all", [cpu, card])):
        assert [one for one in (cpu, offline, card) if is_of_kind(one, kind)] == expected


def test_a_webhook_gets_text_that_cannot_link_or_mention_and_its_own_credentials():
    with Webhook() as hook:
        webhook.post(hook.url.replace("//", "//me:pw@"), ["<!channel> @all\n"], {"event": "run"})
    (message,) = hook.messages
    assert (message["text"], message["event"]) == ("&lt;!channel&gt; @\u200ball\\n", "run")
    assert hook.authorizations == ["Basic bWU6cHc="]


def test_discord_gets_a_content_within_its_limit_that_is_all_code():
    with Webhook() as hook:
        webhook.post(hook.url, ["``` [a](b) @everyone", "\N{COLLISION SYMBOL}" * 3000], {})
    content = hook.messages[0]["content"]
    assert content.startswith("```\n''' [a](b) @\u200beveryone\n")
    assert (content.count("`"), len(content.encode("utf-16-le")) // 2 <= 2000) == (6, True)


def test_a_teams_workflow_gets_a_card_and_no_other_service_does():
    with Webhook() as hook:
        for path in ("/workflows/0123/triggers/manual/paths/invoke?sig=x", ""):
            webhook.post(hook.url + path, ["one", "[two](x)"], {"event": "run"})
    teams, other = hook.messages
    (attachment,) = teams["attachments"]
    assert (teams["type"], attachment["content"]["type"]) == ("message", "AdaptiveCard")
    runs = [block["inlines"] for block in attachment["content"]["body"]]
    assert runs == [[{"type": "TextRun", "text": text}] for text in ("one", "[two](x)")]
    assert "attachments" not in other


@pytest.mark.parametrize("status", [302, 404])
def test_a_webhook_that_refuses_or_redirects_is_an_error_without_its_secrets(status):
    with Webhook() as hook:
        hook.status = status
        with pytest.raises(webhook.WebhookError, match=f"answered {status}") as raised:
            webhook.post(hook.url.replace("//", "//me:secret@"), ["text"], {})
    assert "secret" not in str(raised.value)
