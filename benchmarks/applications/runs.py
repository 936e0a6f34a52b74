"""One run of a workload in a given home: its time, its result, and what PoCL compiled."""

import contextlib
import hashlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import bench
from benchmarks.applications.workload import ApplicationError, Workload
from clfarm_workers import drivers
from tests.support.user import User

# Only so that an application that hangs does not hold up the others.
LIMIT_SECONDS = 1800
# What PoCL 3.1 logs under POCL_DEBUG=llvm, once for each source and once for each object file.
# It logs the first on a hit in its cache too, so that count needs an empty cache.
_FRONT_END = "building from sources for device"
_MACHINE_CODE = "Generating an object file"


@dataclass(frozen=True)
class Run:
    seconds: float
    result: str
    front_end: int
    machine_code: int
    hits: int
    misses: int = 0
    expected_failures: int = 0


@contextlib.contextmanager
def empty_home(user: User) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=user.root) as name:
        yield Path(name)


def run(
    workload: Workload,
    user: User,
    home: Path,
    step: str,
    *,
    clfarm: Sequence[object] | None = None,
    variables: Mapping[str, str] | None = None,
) -> Run:
    """`clfarm` holds the flags of a `clfarm run` to run under. The output is kept as STEP.log."""
    command = list(workload.command)
    if clfarm is not None:
        command = [*bench.CLFARM, "run", "--json", *clfarm, "--", *command]
    # Every run logs, so both sides of a ratio pay for it. It is a few lines for each compile.
    given = {**_caches(user, home), "POCL_DEBUG": "llvm", **workload.variables, **(variables or {})}
    environment = user.environment(**given)
    if workload.output:
        workload.output.unlink(missing_ok=True)
    start = time.perf_counter()
    ran = _execute(command, workload.folder or user.folder, environment)
    seconds = time.perf_counter() - start
    (user.root / f"{step}.log").write_text(ran.stdout + ran.stderr)
    stats = _logged_stats(ran.stderr) if clfarm is None else _stats(ran.stderr)
    if ran.returncode:
        why = _unserved(stats) or ran.stderr.splitlines()[-3:]
        raise ApplicationError("\n".join([f"the {step} run ended with {ran.returncode}", *why]))
    workload.check(ran.stdout)
    return Run(
        seconds=seconds,
        result=_result(workload, ran.stdout),
        front_end=ran.stderr.count(_FRONT_END),
        machine_code=ran.stderr.count(_MACHINE_CODE),
        hits=stats.get("hits", 0),
        misses=stats.get("misses", 0),
        expected_failures=stats.get("expected_failures", 0),
    )


def _caches(user: User, home: Path) -> dict[str, str]:
    """Applications keep binaries of their own: LightGBM under HOME, the others under XDG's."""
    names = ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"]
    names += drivers.named(user.driver).cache_variables
    for name in names:
        (home / name).mkdir(parents=True, exist_ok=True)
    return {name: str(home / name) for name in names}


def _execute(
    command: Sequence[object], folder: Path, environment: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    with subprocess.Popen(
        list(map(str, command)),
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=LIMIT_SECONDS)
        except BaseException:
            # Ending `clfarm run` alone would leave the application running.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def _result(workload: Workload, stdout: str) -> str:
    if workload.output:
        return hashlib.sha256(workload.output.read_bytes()).hexdigest()
    if not stdout:
        raise ApplicationError("the application printed nothing to compare")
    return stdout


def _stats(stderr: str) -> dict:
    """Empty if `clfarm run` itself failed before it could print them."""
    with contextlib.suppress(IndexError, ValueError):
        if isinstance(stats := json.loads(stderr.splitlines()[-1]), dict):
            return stats
    return {}


def _logged_stats(stderr: str) -> dict:
    """The same from the lines of CLFARM_LOG, as the layer alone counts nothing."""
    misses = re.findall(r"clfarm: miss (.*?) on (.*)", stderr)
    lookups = [{"hit": False, "name": name, "reason": reason} for name, reason in misses]
    return {"hits": stderr.count("clfarm: hit "), "misses": len(misses), "lookups": lookups}


def _unserved(stats: dict) -> list[str]:
    misses = [one for one in stats.get("lookups", []) if not one["hit"]]
    lines = [f"{one['name']}: {one['reason']}" for one in misses]
    return list(dict.fromkeys([*lines, *stats.get("passed_through", [])]))[:5]
