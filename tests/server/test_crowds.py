"""Requests that arrive together share their work, and each still gets its own answer."""

import asyncio
import collections
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from clfarm.binaries.server.address import ServerAddress
from clfarm.binaries.server.connection import ServerConnection
from clfarm.binaries.server.downloads import download_binary
from clfarm.binaries.server.messages import BinaryOffer, LookupQuery
from clfarm.binaries.server.token import Token
from clfarm.errors import LimitError
from clfarm.records import Blob
from clfarm_farm.backend.status import read_status
from clfarm_farm.backend.tokens import BURST_SECONDS, Tokens
from clfarm_farm.server.api.lookups import look_up
from clfarm_farm.server.blob_cache import BlobCache
from clfarm_farm.server.context import Caller, ServerContext
from tests.support.jobs import CARD, announce, serve, submit
from tests.support.kernels import writes
from tests.support.proxy import proxy


def test_lookups_in_one_batch_get_their_own_builds_and_one_is_asked_to_send(idle_server):
    announce(farm := idle_server.cluster.client)
    submit(farm, {"a": writes(1), "b": writes(2)})
    builds, new = [serve(farm, seconds=seconds) for seconds in (1.0, 10.0)], "0" * 64
    (admission,) = Tokens(farm).admit(Token.parse(idle_server.token("submit")).digest, 1)
    caller = Caller(ServerContext(farm, 1), admission.token, admission.now)
    before = read_status(farm)

    async def together():
        programs = [builds[0].program_id, new, builds[1].program_id] * 3
        queries = (LookupQuery(one, CARD.fingerprint, "", may_send=True) for one in programs)
        return await asyncio.gather(*(look_up(caller, query) for query in queries))

    replies, after = asyncio.run(together()), read_status(farm)
    for build, own in zip(builds, (replies[0::3], replies[2::3]), strict=True):
        assert [one.matches[0].offer.code for one in own] == [build.binary] * 3
    assert [one.state for one in replies[1::3]] == ["send", "building", "building"]
    assert (after.fetch_hits, after.fetch_misses) == (
        before.fetch_hits + 6,
        before.fetch_misses + 3,
    )
    assert after.fetch_seconds_saved == before.fetch_seconds_saved + 33


def test_a_batch_is_admitted_only_as_far_as_the_rate_allows(idle_server):
    digest = Token.parse(idle_server.token("fetch", rate=1)).digest
    admissions = Tokens(idle_server.cluster.client).admit(digest, int(BURST_SECONDS) + 2)
    assert [one.wait for one in admissions] == [0] * int(BURST_SECONDS) + [1, 1]


def test_a_read_that_waits_behind_others_is_busy_and_one_behind_a_stall_is_not():
    gates, reads = collections.defaultdict(threading.Event), collections.Counter()

    async def crowd(pool):
        cache = BlobCache(lambda read: asyncio.wrap_future(pool.submit(read)))

        def get(name):
            def read(gate=gates[name]):
                reads[name] += 1
                return gate.wait(60) and name.encode()

            return asyncio.ensure_future(cache.get(name, read))

        first, second, third = map(get, "abc")
        assert not (await asyncio.wait([first, second, third], timeout=0.5))[0]
        gates["a"].set()
        with pytest.raises(LimitError, match="busy"):
            await third
        gates["b"].set()
        gates["c"].set()
        return await asyncio.gather(first, second, get("c"), get("a"))

    with ThreadPoolExecutor(1) as pool:
        assert asyncio.run(crowd(pool)) == [b"a", b"b", b"c", b"a"]
    assert reads == {"a": 1, "b": 1, "c": 1}


def test_a_download_that_finds_the_server_busy_is_tried_again(idle_server):
    announce(farm := idle_server.cluster.client)
    submit(farm, {"a": writes(3)})
    build = serve(farm, code=b"code")
    busy = [(429, {}, b'{"kind": "limit", "cause": "busy", "remedy": "wait"}')]
    with proxy(idle_server) as front:
        front.change = lambda request, *reply: busy.pop() if busy else reply
        address = ServerAddress(front.url, Token.parse(idle_server.token("fetch")))
        offer = BinaryOffer(Blob.of(b"code"), None, 1.0, 1)
        got = download_binary(ServerConnection(address), build.fingerprint, build.program_id, offer)
    assert (got.code, busy) == (b"code", [])
