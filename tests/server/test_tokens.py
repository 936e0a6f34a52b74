"""`clfarm token`, `clfarm serve`, and the limits that hold for every route."""

import json
import subprocess

import pytest

from clfarm.binaries.server.address import ServerAddress
from clfarm.binaries.server.connection import ServerConnection
from clfarm.binaries.server.messages import LookupQuery, LookupReply
from clfarm.binaries.server.token import Token
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import FarmError
from clfarm_farm.backend.tokens import BURST_SECONDS
from tests.support.kernels import writes
from tests.support.server import Server

LOOKUP = {"program": "0" * 64, "fingerprint": {"fields": {"device": "none"}}}


def look_up(server, token):
    return server.request("POST", "/api/v1/lookups", token, json=LOOKUP)


def test_a_token_is_printed_once_stored_as_a_hash_and_restored_until_it_is_revoked(own_farm, owner):
    made = owner.clfarm("token", "create", "lab", "--scope", "read", "--expires", "90d")
    (token,) = made.stdout.splitlines()
    assert "exists" in owner.clfarm("token", "create", "lab", "--scope", "read", status=2).stderr
    (listed,) = owner.json("token", "list")["tokens"]
    assert (listed["name"], listed["scope"], listed["expired"]) == ("lab", "read", False)
    assert listed["expires"] - listed["created"] == pytest.approx(90 * 86400)
    redis, bucket = own_farm.client.redis, own_farm.client.store.bucket
    mirror = redis.hgetall("clfarm:tokens")
    stored = json.dumps([mirror, listed]) + bucket.get("tokens/lab.json").decode()
    assert [part for part in token.split("_")[2:] if part in stored] == []
    with Server(own_farm) as one, Server(own_farm) as other:
        assert [look_up(server, token).status for server in (one, other)] == [200, 200]
        redis.flushall()
        assert look_up(one, token).status == 401
        assert owner.json("reindex")["tokens"] == 1
        assert look_up(one, token).status == 200
        owner.clfarm("token", "revoke", "lab")
        assert [look_up(server, token).status for server in (one, other)] == [401, 401]
        # As a Redis that is restored from a backup would have it.
        redis.hset("clfarm:tokens", mapping=mirror)
        assert owner.json("reindex")["tokens"] == 0
        assert look_up(one, token).status == 401


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (("token", "create", "../a", "--scope", "read"), "is not a name for a token"),
        (("token", "create", "a", "--scope", "write"), "choose one of fetch, read, submit"),
        (("token", "revoke", "nobody"), "there is no token nobody"),
        (("serve", "--listen", "8470"), "write HOST:PORT"),
        (("serve", "--tls-cert", "absent.pem"), "cannot use the certificate absent.pem"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(user, arguments, why):
    assert why in user.clfarm(*arguments, status=2).stderr


def test_a_token_that_claims_a_wider_scope_is_unknown(server):
    assert look_up(server, server.token("fetch").replace("fetch", "submit")).status == 401


def test_a_token_over_its_rate_is_told_when_to_return_and_others_go_on(server):
    token, statuses = server.token("fetch", rate=1), []
    while (reply := look_up(server, token)).status == 200 and len(statuses) < 1000:
        statuses.append(reply.status)
    assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
    assert len(statuses) >= BURST_SECONDS
    assert "1 request a second" in reply.json()["cause"]
    assert look_up(server, server.token("fetch")).status == 200


@pytest.mark.parametrize("declared", [True, False])
def test_a_body_over_the_limit_is_refused(server, declared):
    body = b" " * 2**17 if declared else iter([b" " * 2**16] * 2)
    reply = server.request("POST", "/api/v1/lookups", server.token("fetch"), body=body)
    assert (reply.status, reply.json()["cause"][-6:]) == (413, "64 KiB")


def test_a_fetch_token_gets_a_builds_binary_and_not_its_log(server, user):
    user.use("oclgrind").write({"k.cl": writes(1, "#warning private\n")})
    (shown,) = user.submit("k.cl")
    (build,) = server.cluster.client.index.find(shown["fingerprint"], [shown["program_id"]])
    place, token = f"/api/v1/binaries/{build.fingerprint}/{build.program_id}", server.token("fetch")
    replies = [
        server.request("GET", f"{place}/{b.sha256}", token) for b in (build.binary, build.log)
    ]
    assert [reply.status for reply in replies] == [200, 404]


def test_metrics_need_a_read_token_and_count_lookups(server):
    def misses():
        text = server.request("GET", "/metrics", server.token("read")).data.decode()
        return float(text.partition("\nclfarm_fetch_misses_total ")[2].split()[0])

    statuses = [server.request("GET", "/metrics", t).status for t in (None, server.token("fetch"))]
    before = misses()
    look_up(server, server.token("fetch"))
    assert (statuses, misses()) == ([401, 403], before + 1)


def test_the_server_speaks_tls_to_a_client_that_trusts_its_certificate(farm, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True)
    with Server(farm, "--tls-cert", certificate, "--tls-key", key) as server:
        address = ServerAddress(server.url, Token.parse(server.token("fetch")))
        query = LookupQuery("0" * 64, Fingerprint({"device": "none"}))
        with pytest.raises(FarmError, match="SSL_CERT_FILE"):
            ServerConnection(address).ask("/lookups", LookupReply, query)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        assert ServerConnection(address).ask("/lookups", LookupReply, query).state == "unavailable"
