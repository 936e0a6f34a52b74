"""`install --build-missing`: a worker's builds, on this machine's cores and with no server."""

from __future__ import annotations

import contextlib
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clfarm.binaries.binary import Binary
from clfarm.binaries.installation import Installation
from clfarm.records import new_id
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.request import Request
from clfarm_farm.releases.farm_source import label_of, shortfall
from clfarm_workers.builder import capacity, probe
from clfarm_workers.builder.builder import Builder
from clfarm_workers.sandbox.forkserver import Forkserver, WorkerFault


def still_missing(done: Installation, requests: Sequence[Request]) -> list[Request]:
    """The requests that have no whole binary in the folder, the longest first."""
    folder, fingerprint_id = done.folder, done.fingerprint.id
    lacking = [r for r in requests if folder.label(fingerprint_id, r.snapshot.id) is None]
    return sorted(lacking, key=lambda request: -sum(map(len, request.snapshot.texts)))


def build_missing(
    done: Installation,
    requests: Sequence[Request],
    environ: Mapping[str, str],
    on_end: Callable[[Build], None],
) -> None:
    """Compile, finish, check and install these on the installation's device."""
    fingerprint, stop = done.fingerprint, threading.Event()
    survey = probe.find_as_application(environ)
    local = next((s for s in survey.local_devices if s.device.fingerprint == fingerprint), None)
    if local is None:
        cause = survey.problems[0] if survey.problems else "a build's process does not find it"
        done.faults.append(f"cannot build for {fingerprint.device}: {cause}; run clfarm doctor")
        return

    def build(request: Request) -> None:
        snapshot = request.snapshot
        job = Job(
            *(new_id("b"), snapshot.id, fingerprint.id, fingerprint.id),
            *(request.name, snapshot.paths, request.sizes, request.trials),
        )
        try:
            product = builder.build(job, snapshot, stop)
        except WorkerFault as error:
            done.fail(request.name, snapshot.id, str(error))
            return
        made = product.build
        if made.reusable and not shortfall(request, made):
            done.put(snapshot.id, label_of(request, made), lambda: product.binary or Binary(b""))
            done.built.append(request.name)
        else:
            done.fail(request.name, snapshot.id, _why(request, made))
        on_end(made)

    with (
        contextlib.closing(Forkserver(environ)) as forkserver,
        tempfile.TemporaryDirectory(prefix="clfarm-build-") as scratch,
    ):
        builder = Builder(forkserver, local, Path(scratch), capacity.default_memory_limit())
        pool = ThreadPoolExecutor(capacity.default_jobs())
        try:
            list(pool.map(build, requests))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _why(request: Request, build: Build) -> str:
    for error in (one for one in build.diagnostics if one.severity == "error"):
        place = "" if error.file is None else f"{request.snapshot.paths[error.file]}:{error.line}: "
        return f"it does not compile here: {place}{error.message}"
    problems = (f"its trial fails here: {trial.problem}" for trial in build.trials if trial.problem)
    return next(problems, f"its build here ended as {build.status}: {build.message or 'no reason'}")
