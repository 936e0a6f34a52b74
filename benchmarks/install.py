"""`clfarm install` of many programs over loopback, beside `curl --parallel` on the same files.

    python -m benchmarks.install [--programs N] [--runs N] [--delay MS]

Installing never loads a binary, so the release holds one real binary of this machine's first
device many times over, each with an ending of its own. Times are of the whole command.
"""

import argparse
import contextlib
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import spread
from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.release.lock_file import LockFile
from clfarm.devices.discovery import discover
from clfarm.hashing import sha256
from clfarm.programs.summary import Summary
from clfarm.units import format_bytes
from clfarm_farm.releases.destination import open_destination
from clfarm_farm.releases.writer import Writer
from tests.support.release import new_key

MOST_BYTES = 200e6
_COMPILE = """
import sys, pyopencl as cl
source = "kernel void k(global float *x) { x[get_global_id(0)] = exp(x[0]) * sin(x[1]); }"
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
open(sys.argv[1], "wb").write(cl.Program(context, source).build().binaries[0])
"""
# The standard library's server, with the keep-alive and the backlog that any real one has.
_SERVE = """
import http.server as h, sys, time
answer, delay = h.SimpleHTTPRequestHandler.do_GET, float(sys.argv[2]) / 1000
if delay:
    h.SimpleHTTPRequestHandler.do_GET = lambda self: time.sleep(delay) or answer(self)
h.ThreadingHTTPServer.request_queue_size = 512
h.SimpleHTTPRequestHandler.disable_nagle_algorithm = True
h.test(h.SimpleHTTPRequestHandler, protocol="HTTP/1.1", port=int(sys.argv[1]), bind="127.0.0.1")
"""


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    """Of the largest process: the command, or its child that loads the drivers."""


def write_release(scratch: Path, url: str, programs: int) -> tuple[str, list[str], int]:
    """The device, the names that an install fetches, and the size of a binary."""
    fingerprint = discover(os.environ).fingerprints[0]
    subprocess.run([sys.executable, "-c", _COMPILE, scratch / "binary"], check=True)
    code = (scratch / "binary").read_bytes()
    key = new_key()
    names = {sha256(b"%d" % number): f"k{number}" for number in range(programs)}
    lock = LockFile(os.urandom(16).hex(), url, key.public, names)
    writer, entries = Writer(open_destination(str(scratch / "site")), lock, key), []
    for program_id, name in names.items():
        binary = Binary(code + name.encode())
        label = Label(name, Summary(name, [], [program_id[:10]]), 1.0, sha256(binary.code))
        entries.append(writer.put_binary(program_id, label, binary))
    writer.put_index(fingerprint, entries, {})
    writer.put_listing()
    lock.write(scratch / "clfarm.lock")
    files = [entry.file.name for entry in entries if entry.file]
    return fingerprint.id, [f"{lock.release}/{fingerprint.id}.json", *files], len(code)


@contextlib.contextmanager
def serving(scratch: Path, port: int, delay: float) -> Iterator[None]:
    command = [sys.executable, "-c", _SERVE, str(port), str(delay)]
    with (
        open(scratch / "requests.log", "ab") as log,
        subprocess.Popen(command, cwd=scratch / "site", stdout=log, stderr=log) as process,
    ):
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            else:
                sys.exit(f"the server did not start: {Path(log.name).read_text()}")
            yield
        finally:
            process.terminate()


def timed(command: Sequence[str | Path], environ: dict[str, str]) -> Run:
    start = time.perf_counter()
    process = subprocess.Popen(command, env=environ, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"{command[0]} failed")
    return Run(time.perf_counter() - start, usage.ru_maxrss * 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--delay", type=float, default=0, help="ms before each answer")
    arguments = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="clfarm-") as folder:
        scratch, url = Path(folder), f"http://127.0.0.1:{port}"
        device, names, size = write_release(scratch, url, arguments.programs)
        out, log = scratch / "out", scratch / "requests.log"
        environ = os.environ | {"CLFARM_HOME": str(out), "no_proxy": "127.0.0.1"}
        (scratch / "urls").write_text("".join(f"url = {url}/{name}\n" for name in names))
        curl = ["curl", "--parallel", "--fail", "--no-progress-meter", "--remote-name-all"]
        curl += ["--create-dirs", "--output-dir", str(out), "--config", str(scratch / "urls")]
        install = [sys.executable, "-m", "clfarm_cli", "install", "--require", "--device", device]
        install += ["--lock", str(scratch / "clfarm.lock")]
        # This matches no device, so it starts, lists the devices, and fetches nothing.
        idle = [*install[:4], "--device", "no such device", *install[-2:]]
        ours, theirs, again, floor, index_requests = [], [], [], [], []
        with serving(scratch, port, arguments.delay):
            # In turns, so that both see the same load on the machine.
            for _ in range(max(arguments.runs, 1)):
                theirs.append(timed(curl, environ).seconds)
                shutil.rmtree(out)
                before = log.read_text().count(".json ")
                ours.append(timed(install, environ))
                index_requests.append(log.read_text().count(".json ") - before)
                again.append(timed(install, environ).seconds)
                floor.append(timed(idle, environ).seconds)
                shutil.rmtree(out)
    ratios = [run.seconds / seconds for run, seconds in zip(ours, theirs, strict=True)]
    peak = max(run.peak_bytes for run in ours)
    print(
        f"{arguments.programs:,} binaries of {format_bytes(size)}, {arguments.delay:g} ms of delay"
    )
    print(f"curl --parallel  {statistics.median(theirs):.2f} s")
    print(f"clfarm install   {statistics.median(run.seconds for run in ours):.2f} s")
    print(f"its start alone  {statistics.median(floor):.2f} s")
    print(f"a second install {statistics.median(again):.2f} s")
    print(f"install / curl   {spread(ratios, '.2f')}")
    print(f"index requests   {max(index_requests)}")
    print(f"peak memory      {peak / 1e6:.0f} MB, target at most {MOST_BYTES / 1e6:.0f}")
    sys.exit(peak > MOST_BYTES or max(index_requests) != 1)


if __name__ == "__main__":
    main()
