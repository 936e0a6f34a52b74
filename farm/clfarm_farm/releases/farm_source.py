"""Installing one device's binaries straight from the farm."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clfarm.binaries.binary import Binary
from clfarm.binaries.folder import Folder, Label
from clfarm.binaries.installation import Installation, no_match
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError
from clfarm.programs.summary import Summary
from clfarm_farm.backend.connection import Farm
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.request import Request


def label_of(request: Request, build: Build) -> Label:
    """For a build that has a binary, or that failed as it was expected to."""
    summary = Summary.of(request.snapshot)
    if build.binary is None:
        return Label.of_failure(request.name, summary)
    warnings = "".join(
        f"<source>:{d.line or 0}:{d.column or 0}: {d.severity}: {d.message}\n"
        for d in build.diagnostics
    )
    seconds, digest = build.seconds_to_build, build.binary.sha256
    return Label(request.name, summary, seconds, digest, build.unfinished, log=warnings)


def shortfall(request: Request, build: Build | None) -> str | None:
    """Why an indexed build is not all that the request asks for."""
    if build is None:
        return "the farm has not built it; run clfarm submit"
    if build.status != "ok":
        expected = request.expect_failure or request.may_fail
        return None if expected else f"it does not compile; see clfarm logs {build.id}"
    if not build.covers(request.sizes, ()):
        return "it was built for other local sizes; run clfarm submit"
    for result in build.trials:
        if result.problem and result.trial in request.trials:
            return f"its trial of {result.trial.kernel} fails; see clfarm show {build.id}"
    return None


def farm_fingerprints(farm: Farm) -> list[Fingerprint]:
    return [m.device.fingerprint for m in farm.fleet.members() if not m.device.fingerprint.offline]


def install_from_farm(
    farm: Farm,
    requests: Sequence[Request],
    fingerprint: Fingerprint,
    folder: Folder,
    advance: Callable[[], None] = lambda: None,
) -> Installation:
    from clfarm_farm.backend.store import in_parallel

    done = Installation(fingerprint, folder)
    known = farm_fingerprints(farm)
    unknown = None if fingerprint in known else no_match(fingerprint, known)

    def fetch(pair: tuple[Request, Build | None]) -> None:
        request, build = pair
        name, program_id, reason = request.name, request.snapshot.id, shortfall(request, build)
        if build is None or (reason and not build.binary):
            done.lack(name, program_id, unknown or reason or "")
        else:
            try:
                done.put(
                    program_id,
                    label_of(request, build),
                    lambda: farm.binary(build) if build.binary else Binary(b""),
                )
            except DamagedError as error:
                done.lack(name, program_id, str(error))
            if reason and name not in done.missing:
                done.unfinished[name] = reason
        advance()

    builds = farm.index.find(fingerprint.id, [request.snapshot.id for request in requests])
    in_parallel(fetch, zip(requests, builds, strict=True))
    return done
