"""`install --build-missing`: this machine's compiler as a `BinarySource`, with no server."""

import contextlib
import tempfile
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from clfarm.binaries.binary_source import Claim, Item, Offer, UnavailableError
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.manifests.making import manifest_text
from clfarm.records import new_id
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.request import Request, Terms
from clfarm_farm.builds.submission import Entry
from clfarm_farm.builds.verdict import Need, judge
from clfarm_farm.releases.labels import label_of
from clfarm_workers.builder import capacity, probe
from clfarm_workers.builder.builder import Builder
from clfarm_workers.builder.self_test_build import self_test_job, self_test_program
from clfarm_workers.sandbox.interface import WorkerFault
from clfarm_workers.sandbox.native import system


class LocalBuilds:
    """Compiles, finishes and checks these programs as a worker would."""

    def __init__(self, requests: Sequence[Request], environ: Mapping[str, str]) -> None:
        self.parallel = capacity.default_jobs()
        self._requests, self._environ, self._stop = requests, environ, threading.Event()
        self._builders: dict[str, Builder] = {}

    def __enter__(self) -> Self:
        self._sandbox = system.new_sandbox(self._environ)
        self._scratch = tempfile.TemporaryDirectory(
            prefix="clfarm-build-", ignore_cleanup_errors=True
        )
        return self

    def __exit__(self, *exception: object) -> None:
        for builder in self._builders.values():
            builder.shared.close_idle()
        self._sandbox.close()
        self._scratch.cleanup()

    def items(self, fingerprint: Fingerprint) -> list[Item]:
        """The longest first."""
        survey = probe.find_as_application(self._environ)
        local = next((d for d in survey.local_devices if d.device.fingerprint == fingerprint), None)
        if local is None:
            cause = survey.problems[0] if survey.problems else "a build's process does not find it"
            reason = f"cannot build for {fingerprint.device}: {cause}; run clfarm doctor"
            return [Item.lacking(r.name, r.snapshot.id, reason, fault=True) for r in self._requests]
        memory = capacity.default_memory_limit()
        builder = Builder(self._sandbox, local, Path(self._scratch.name), memory)
        self._builders[fingerprint.id] = builder
        requests = sorted(self._requests, key=lambda r: -sum(map(len, r.snapshot.texts)))
        return [Item(r.name, r.snapshot.id, partial(self._build, builder, r)) for r in requests]

    def claim(self, fingerprint: Fingerprint) -> Claim | None:
        builder = self._builders.get(fingerprint.id)
        if not builder or not (family := builder.local.device.claim):
            return None
        return Claim(family, partial(self._self_test, builder))

    def close(self) -> None:
        self._stop.set()

    def _self_test(self, builder: Builder) -> bytes:
        with contextlib.suppress(WorkerFault):
            job = self_test_job(builder.local.device)
            if code := builder.build(job, self_test_program(), self._stop).binary.code:
                return code
        raise UnavailableError("the self-test does not build on this machine")

    def _build(self, builder: Builder, request: Request) -> Offer:
        snapshot, device = request.snapshot, builder.local.device
        job = Job.of(Entry.of(request, device, new_id("b")), device, Terms())
        try:
            product = builder.build(job, snapshot, self._stop, submission="install")
        except WorkerFault as error:
            raise UnavailableError(str(error), fault=True) from error
        if not (verdict := judge(product.build, Need.of(request, device))).servable:
            raise UnavailableError(_why(request, product.build), fault=True)
        label = label_of(request, product.build, verdict)
        manifest = manifest_text(snapshot)
        return Offer(label, lambda: product.binary, built_here=True, manifest=manifest)


def _why(request: Request, build: Build) -> str:
    for error in (one for one in build.diagnostics if one.severity == "error"):
        place = "" if error.file is None else f"{request.snapshot.paths[error.file]}:{error.line}: "
        return f"it does not compile here: {place}{error.message}"
    problems = (f"its trial fails here: {trial.problem}" for trial in build.trials if trial.problem)
    ended = f"the build on this machine ended with status {build.status}"
    return next(problems, f"{ended}: {build.message}" if build.message else ended)
