"""One lookup with 10,000 programs installed, beside one with 10; and keeping one more binary.

python -m benchmarks.lookup
"""

import os
import tempfile
import time
from pathlib import Path

from benchmarks import bench
from clfarm.binaries import miss_cache
from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.folder import Folder
from clfarm.binaries.lookup import look_up
from clfarm.devices.fingerprint import Fingerprint
from clfarm.hashing import sha256
from clfarm.programs.scan import scan
from clfarm.programs.summary import Summary

FINGERPRINT = Fingerprint({"platform": "any", "device": "any"})
RUNS, LOOKUPS = 15, 200
# Enough that each sample of the large cache includes its share of trimming.
KEPT = 2_000


def source(number: int) -> str:
    return f"kernel void k{number}(global int *o) {{ o[0] = V; }}"


def fill(root: Path, count: int) -> Folder:
    """A lookup never hands its bytes to a driver, so they need not be code."""
    folder, code = Folder(root), os.urandom(16_384)
    folder.describe(FINGERPRINT)
    for number in range(count):
        snapshot = scan(source(number), "-DV=1")
        label = Label("k", Summary.of(snapshot), 1.0, sha256(code))
        folder.write(FINGERPRINT, snapshot.id, label, Binary(code))
    return folder


def seconds(folder: Folder, options: str, hit: bool) -> float:
    os.environ["CLFARM_PATH"] = str(folder.root)
    start = time.perf_counter()
    for number in range(LOOKUPS):
        lookup = look_up("k", scan(source(number % 10), options), FINGERPRINT, os.environ).lookup
        assert lookup.hit == hit
    return (time.perf_counter() - start) / LOOKUPS


def keep_seconds(home: Path, room: int) -> float:
    """For one more binary in a cache that is full."""
    os.environ.update(CLFARM_HOME=str(home), CLFARM_KEPT_SIZE=f"{room // 1024}K")
    code = os.urandom(16_384)
    snapshots = [scan(source(0), f"-DV=0x{os.urandom(8).hex()}") for _ in range(KEPT)]
    label = Label("k", Summary.of(snapshots[0]), 1.0, sha256(code))
    start = time.perf_counter()
    for snapshot in snapshots:
        miss_cache.keep(snapshot, FINGERPRINT, label, code)
    return (time.perf_counter() - start) / KEPT


def full_home(home: Path, count: int) -> tuple[Path, int]:
    folder = fill(home / "kept", count)
    return home, sum(path.stat().st_size for path in folder.root.rglob("*.bin"))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CLFARM_HOME"] = scratch
        folders = [fill(Path(scratch, str(count)), count) for count in (10_000, 10)]
        for what, options, hit in (("hit", "-DV=1", True), ("miss with reason", "-DV=2", False)):
            turns = [[seconds(folder, options, hit) for folder in folders] for _ in range(RUNS)]
            many, few = zip(*turns, strict=True)
            bench.print_ratio(f"{what}, 10,000 installed / 10", many, few, "at most 1.2")
        homes = [full_home(Path(scratch, f"home-{count}"), count) for count in (10_000, 100)]
        many, few = zip(*([keep_seconds(*home) for home in homes] for _ in range(5)), strict=True)
        bench.print_ratio("keeping one more, 10,000 kept / 100", many, few, "at most 1.2")


if __name__ == "__main__":
    main()
