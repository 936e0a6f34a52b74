"""A seeded fault run: builds on three machines, through kills, freezes, cut links and restarts.

    python -m benchmarks.faults --seed N [--builds 500] [--minutes 30] [--keep DIR]

It needs Rusticl, `ip`, `unshare` and `nsenter`, and runs in namespaces of its own, so it reaches
no network and leaves no process. The seed fixes the faults, their order and their lengths.
The audit at the end compares Redis's own journal with the bytes in the bucket.
"""

import argparse
import contextlib
import hashlib
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.network import ISOLATED, Machine
from clfarm import settings
from clfarm.devices.icd import icd_files
from clfarm_farm.backend import outbox
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_workers.local.servers import Servers
from clfarm_workers.local.storage_server import StorageServer
from clfarm_workers.local.tools import server_program
from clfarm_workers.sandbox.process_tree import descendants

SUBMISSIONS = 5
FAULTS = ("kill", "freeze", "cut", "redis", "s3")
# Every job ends by this command, and Redis journals it.
ENDED = rb"(?i:hset)\r\n\$15\r\nclfarm:unmarked\r\n\$20\r\n(b-\w+)\r\n\$\d+\r\n(.*)\r\n"
Action = Callable[[], object]


def plan(seed: int) -> Iterator[tuple[str, int, float, float]]:
    """Each fault's kind, machine and length, and the pause before it. A lease is 15 s."""
    chance = random.Random(seed)
    while True:
        for kind in chance.sample(FAULTS, len(FAULTS)):
            longest = 30 if kind in ("freeze", "cut") else 10
            yield kind, chance.randrange(3), chance.uniform(1, longest), chance.uniform(4, 12)


def fault(kind: str, machine: Machine, servers: Servers) -> tuple[str, Action, Action]:
    """The fault's target, the action that begins it, and the action that ends it."""

    def crash(server: StorageServer) -> tuple[str, Action, Action]:
        return server.program, lambda: kill(server), server.start

    def send(number: signal.Signals) -> Action:
        return lambda: machine.send(number)

    return {
        "kill": (machine.name, send(signal.SIGKILL), machine.start),
        "freeze": (machine.name, send(signal.SIGSTOP), send(signal.SIGCONT)),
        "cut": (machine.name, lambda: machine.link("down"), lambda: machine.link("up")),
        "redis": crash(servers.redis),
        "s3": crash(servers.garage),
    }[kind]


def kill(server: StorageServer) -> None:
    if (pid := server.pid) is None:
        sys.exit(f"{server.program} has died by itself")
    os.kill(pid, signal.SIGKILL)


def inject_faults(
    seed: int, machines: Sequence[Machine], servers: Servers, done: Callable[[], bool]
) -> Counter[str]:
    """Faults overlap, but each target has one at a time."""
    start, made = time.monotonic(), Counter[str]()
    active: dict[str, tuple[float, Action]] = {}

    def pass_time(until: float) -> None:
        while not done() and time.monotonic() < until:
            for target in [t for t, (end, _) in active.items() if end < time.monotonic()]:
                active.pop(target)[1]()
            for machine in machines:
                # A worker exits if Redis is down as it starts. Its service would restart it.
                if machine.name not in active and machine.worker.poll() is not None:
                    machine.start()
            time.sleep(0.1)

    for kind, number, seconds, pause in plan(seed):
        target, begin, end = fault(kind, machines[number], servers)
        pass_time(time.monotonic() + pause)
        while target in active and not done():
            pass_time(time.monotonic() + 0.1)
        if done():
            break
        print(
            f"{time.monotonic() - start:5.0f} s: {kind} {target}, {seconds:.0f} s", file=sys.stderr
        )
        begin()
        made[kind] += 1
        active[target] = time.monotonic() + seconds, end
    for _, end in active.values():
        end()
    return made


def audit(
    farm: Farm, servers: Servers, reported: list[dict[str, Any]], count: int
) -> dict[str, int]:
    """`reported` is what the submitters printed."""
    journal = defaultdict(list)
    for path in servers.redis.folder.rglob("*.aof"):
        for build_id, record in re.findall(ENDED, path.read_bytes()):
            journal[build_id.decode()].append(record)
    bucket = farm.store.bucket

    def is_whole(build: dict[str, Any]) -> bool:
        mark = bucket.get(f"builds/{build['id']}.json")
        attempts = [bucket.get(one.key) for one in bucket.list(f"attempts/{build['id']}/")]
        indexed = farm.redis.call(
            "HGET", f"clfarm:index:{build['fingerprint']}", build["program_id"]
        )
        if not mark or mark not in journal[build["id"]] or mark not in attempts:
            return False
        record, digest = json.loads(mark), build["binary"]["sha256"]
        return bool(
            mark.decode() == indexed
            and [kernel["name"] for kernel in record["kernels"]] == [build["program"]]
            and record["binary"]["sha256"] == digest
            and hashlib.sha256(bucket.get(f"blobs/{digest}") or b"").hexdigest() == digest
        )

    good = [build for build in reported if build["status"] == "ok"]
    whole = {b["program"] for b, ok in zip(good, in_parallel(is_whole, good), strict=True) if ok}
    records = [json.loads(record) for records in journal.values() for record in records]
    return {
        "lost": len({f"k{number}" for number in range(count)} - whole),
        "committed twice": len(records) - len({record["program_id"] for record in records}),
        "left queued": farm.jobs.pending(),
        "restarted": sum(record["attempt"] > 1 for record in records),
        "uploaded but not committed": len(list(bucket.list("attempts/"))) - len(good),
    }


def run(folder: Path, seed: int, count: int) -> int:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with Servers(folder / "servers") as servers:
        farm, environment = Farm(servers.address), servers.address.environment()
        machines = [Machine(number, folder, environment) for number in (1, 2, 3)]
        while len(farm.fleet.workers()) < len(machines):
            if dead := [machine for machine in machines if machine.worker.poll() is not None]:
                sys.exit(dead[0].log.read_text())
            time.sleep(0.2)
        start = time.monotonic()
        submitters = [submit(folder, n, count, environment) for n in range(SUBMISSIONS)]
        while len(list(farm.store.bucket.list("submissions/"))) < SUBMISSIONS:
            time.sleep(0.2)
        made = inject_faults(
            seed, machines, servers, lambda: all(s.poll() is not None for s in submitters)
        )
        seconds = time.monotonic() - start
        # Time for a worker that has just come back to try to commit what it still holds.
        time.sleep(10)
        for machine in machines:
            machine.worker.terminate()
        for machine in machines:
            machine.worker.wait()
        outbox.flush(farm)
        printed = [path.read_text() for path in folder.glob("submission-*.json")]
        reported = [build for text in printed if text for build in json.loads(text)["builds"]]
        figures = audit(farm, servers, reported, count)
        ours = {servers.redis.pid, servers.garage.pid, *(m.holder.pid for m in machines)}
        figures["orphans"] = sum(map(is_running, set(descendants(os.getpid())) - ours))
    print(f"seed {seed}: {count} builds in {seconds:.0f} s")
    print("faults:", ", ".join(f"{made[kind]} {kind}" for kind in FAULTS))
    print("\n".join(f"{name}: {number}" for name, number in figures.items()))
    return int(any(figures[name] for name in ("lost", "committed twice", "left queued", "orphans")))


def submit(
    folder: Path, part: int, count: int, environment: dict[str, str]
) -> subprocess.Popen[bytes]:
    paths = [folder / f"k{number}.cl" for number in range(part, count, SUBMISSIONS)]
    for path in paths:
        path.write_text(f"kernel void {path.stem}(global int *o) {{ o[0] = {path.stem[1:]}; }}\n")
    with (
        open(folder / f"submission-{part}.json", "w") as output,
        open(folder / f"submission-{part}.log", "w") as notes,
    ):
        return subprocess.Popen(
            [sys.executable, "-m", "clfarm_cli", "submit", "--json", *paths],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=notes,
        )


def is_running(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


def isolate(arguments: argparse.Namespace) -> int:
    """Run this module again, in namespaces and a folder that go when it ends."""
    rusticl = [icd for icd in icd_files(os.environ) if "rusticl" in icd.lower()]
    if not rusticl or not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        sys.exit("the fault run needs Mesa's Rusticl, iproute2 and util-linux")
    server_program("redis-server"), server_program("garage")
    with tempfile.TemporaryDirectory(prefix="clfarm-faults-") as folder:
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("CLFARM_", "AWS_"))}
        environment |= {"CLFARM_TOOLS": str(settings.tools()), "CLFARM_CONFIG": os.devnull}
        environment |= {"CLFARM_HOME": folder, "TMPDIR": folder, "OCL_ICD_VENDORS": rusticl[0]}
        environment |= {"RUSTICL_ENABLE": "llvmpipe", "AWS_EC2_METADATA_DISABLED": "true"}
        command = [sys.executable, "-m", "benchmarks.faults", *sys.argv[1:], "--inside", folder]
        try:
            limit = 60 * arguments.minutes
            return subprocess.run([*ISOLATED, *command], env=environment, timeout=limit).returncode
        except subprocess.TimeoutExpired:
            sys.exit(f"the run did not end in {arguments.minutes:g} minutes")
        finally:
            for log in Path(folder).glob("*.log") if arguments.keep else ():
                arguments.keep.mkdir(parents=True, exist_ok=True)
                shutil.copy(log, arguments.keep)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--builds", type=int, default=500)
    parser.add_argument("--minutes", type=float, default=30, help="give up after this long")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="copy the logs here")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.builds < SUBMISSIONS:
        parser.error(f"--builds must be at least {SUBMISSIONS}")
    if arguments.inside:
        return run(arguments.inside, arguments.seed, arguments.builds)
    return isolate(arguments)


if __name__ == "__main__":
    sys.exit(main())
