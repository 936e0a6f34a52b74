"""`clfarm serve` over loopback, with 1,000 builds and with 10,000.

    python -m benchmarks.server [--runs N] [--clients N] [--size BYTES]

Each farm is a real Redis, S3 and server, and the two are measured in turns. A lookup never hands
its bytes to a driver, so the binaries are random bytes. The clients share the machine's cores with
the servers, and have the default settings.
"""

import argparse
import asyncio
import contextlib
import itertools
import multiprocessing
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.synchronize import Semaphore
from pathlib import Path

import msgspec
from msgspec.structs import replace

from benchmarks.bench import spread
from benchmarks.light_client import connection, request
from benchmarks.lookup import source
from benchmarks.scale import build_of
from clfarm.binaries.lookup import look_up
from clfarm.binaries.server.messages import LookupQuery, LookupReply
from clfarm.hashing import sha256
from clfarm.programs.scan import scan
from clfarm.programs.snapshot import Snapshot
from clfarm.records import Blob, new_id
from clfarm_farm.backend.database import batches, key
from clfarm_farm.backend.jobs import Job
from tests.support.farm import Cluster
from tests.support.jobs import CARD, announce
from tests.support.server import Server

SIZES = (1_000, 10_000)
HITS, CONNECTIONS, LOAD_SECONDS = 40, 32, 3.0
DEVICE = CARD.fingerprint


class FilledServer:
    def __init__(self, server: Server, builds: int, size: int, scratch: Path) -> None:
        self.title, self._server, self._scratch = f"{builds:,} builds", server, scratch
        self._programs = [scan(source(number), "-DV=1") for number in range(builds)]
        # Each timed fetch takes a program that the server has not cached.
        self._unfetched = iter(random.sample(self._programs, builds))
        farm = server.cluster.client
        announce(farm)

        def record(program: Snapshot) -> tuple[str, str]:
            farm.store.put_blob(code := os.urandom(size))
            job = Job(new_id("b"), program.id, DEVICE.id, CARD.queue, "k", ("k.cl",))
            build = replace(build_of(job), binary=Blob.of(code), log=None)
            return program.id, build.encode().decode()

        with ThreadPoolExecutor(8) as pool:
            for batch in batches(self._programs):
                farm.redis.hset(key("index", DEVICE.id), mapping=dict(pool.map(record, batch)))
        self._variables = {"CLFARM_URL": server.url, "CLFARM_TOKEN": server.token("fetch")}

    def hit_seconds(self) -> tuple[float, float]:
        """The median of fetched hits, and of the same programs as installed ones."""
        home = Path(tempfile.mkdtemp(dir=self._scratch))
        os.environ.update(self._variables, CLFARM_HOME=str(home), CLFARM_PATH="")
        connecting, *programs = itertools.islice(self._unfetched, HITS + 1)
        timed_hit(connecting, "server")
        fetched = [timed_hit(program, "server") for program in programs]
        os.environ["CLFARM_PATH"] = str((home / "fetched").rename(home / "installed-here"))
        installed = [timed_hit(program, None) for program in programs]
        del os.environ["CLFARM_PATH"]
        return statistics.median(fetched), statistics.median(installed)

    def lookups_per_second(self) -> float:
        """The requests are made beforehand, so that the clients take little from the server."""
        token = self._server.token("fetch", rate=10**6)
        requests = [lookup_request(program, token) for program in self._programs]

        async def load() -> int:
            end = time.monotonic() + LOAD_SECONDS
            askers = (ask_until(end, self._server.port, requests) for _ in range(CONNECTIONS))
            return sum(await asyncio.gather(*askers))

        start = time.monotonic()
        return asyncio.run(load()) / (time.monotonic() - start)

    def slowest_reply(self, clients: int) -> float:
        """Of clients on other machines, which connect at once, look one program up and get it."""
        token, program = self._variables["CLFARM_TOKEN"], next(self._unfetched)

        async def fetch(start: float) -> float:
            async with connection(self._server.port) as ask:
                reply = await ask(lookup_request(program, token))
                middle, code = time.monotonic(), offered_code(reply)
                data = await ask(request(f"/binaries/{DEVICE.id}/{program.id}/{code}", token))
                if sha256(data) != code:
                    raise RuntimeError("the download is not what was offered")
                return max(middle - start, time.monotonic() - middle)

        async def all_at_once() -> float:
            start = time.monotonic()
            return max(await asyncio.gather(*(fetch(start) for _ in range(clients))))

        return asyncio.run(all_at_once())

    def concurrent_fetches(self, clients: int, *, same: bool) -> tuple[int, float]:
        """How many got their binary, and when the last had ended. Each has a home of its own."""
        shared = next(self._unfetched)
        programs = [shared] * clients if same else random.sample(self._programs, clients)
        forking = multiprocessing.get_context("fork")
        ready, served, ended = (forking.Semaphore(0) for _ in range(3))
        # Closing a pipe wakes all its readers at once.
        begin, leave = os.pipe(), os.pipe()

        def client(program: Snapshot) -> None:
            os.close(begin[1])
            os.close(leave[1])
            os.environ.update(self._variables, CLFARM_HOME=tempfile.mkdtemp(dir=self._scratch))
            ready.release()
            os.read(begin[0], 1)
            try:
                if look_up("k", program, DEVICE, os.environ).binary:
                    served.release()
            finally:
                ended.release()
            os.read(leave[0], 1)

        processes = [forking.Process(target=client, args=(one,), daemon=True) for one in programs]
        for process in processes:
            process.start()
        await_all(ready, clients)
        start = time.perf_counter()
        os.close(begin[1])
        await_all(ended, clients)
        seconds = time.perf_counter() - start
        for descriptor in (leave[1], leave[0], begin[0]):
            os.close(descriptor)
        for process in processes:
            process.join()
        return served.get_value(), seconds


def await_all(semaphore: Semaphore, count: int) -> None:
    if not all(semaphore.acquire(timeout=120) for _ in range(count)):
        sys.exit("a client has died")


def timed_hit(program: Snapshot, origin: str | None) -> float:
    start = time.perf_counter()
    lookup = look_up("k", program, DEVICE, os.environ).lookup
    seconds = time.perf_counter() - start
    if not lookup.hit or lookup.fetched_from != origin:
        sys.exit(f"not a hit from {origin or 'the folder'}: {lookup.reason}")
    return seconds


async def ask_until(end: float, port: int, requests: list[bytes]) -> int:
    answered = 0
    async with connection(port) as ask:
        while time.monotonic() < end:
            offered_code(await ask(random.choice(requests)))
            answered += 1
    return answered


def lookup_request(program: Snapshot, token: str) -> bytes:
    return request("/lookups", token, msgspec.json.encode(LookupQuery(program.id, DEVICE, "")))


def offered_code(reply: bytes) -> str:
    """This fails unless the reply is a hit."""
    return msgspec.json.decode(reply, type=LookupReply).matches[0].offer.code.sha256


def measure(servers: list[FilledServer], runs: int, clients: int) -> None:
    def in_turns(sample):
        samples = [[sample(server) for server in servers] for _ in range(runs)]
        return zip(servers, zip(*samples, strict=True), strict=True)

    for server, pairs in in_turns(FilledServer.hit_seconds):
        more = spread([1000 * (fetched - installed) for fetched, installed in pairs])
        installed = 1000 * statistics.median(pair[1] for pair in pairs)
        print(
            f"{server.title}: a fetched hit takes {more} ms more than an installed one,"
            f" of {installed:.2f} ms; target at most 15"
        )
    for server, rates in in_turns(FilledServer.lookups_per_second):
        print(f"{server.title}: {spread(rates, '.0f')} lookups a second; target at least 500")
    for server, slowest in in_turns(lambda one: one.slowest_reply(clients)):
        print(
            f"{server.title}: the slowest reply to {clients} light clients at once takes"
            f" {spread(slowest)} s; an application waits for at most 0.7 s"
        )
    for same, what in ((True, "one program"), (False, "a program each")):
        fetches = partial(FilledServer.concurrent_fetches, clients=clients, same=same)
        for server, results in in_turns(fetches):
            served, seconds = zip(*results, strict=True)
            print(
                f"{server.title}: of {clients} clients at once, for {what}, at least"
                f" {min(served)} got their binary, in {spread(seconds)} s; target all"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=5, choices=range(1, 21), metavar="N")
    parser.add_argument("--clients", type=int, default=512)
    parser.add_argument("--size", type=int, default=58 * 2**10, help="of each binary, in bytes")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        servers = []
        for builds in SIZES:
            cluster = stack.enter_context(Cluster(Path(name, str(builds))))
            server = stack.enter_context(Server(cluster))
            servers.append(FilledServer(server, builds, arguments.size, Path(name)))
        measure(servers, arguments.runs, arguments.clients)


if __name__ == "__main__":
    main()
