"""Installing one device's binaries straight from the farm."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clfarm.builds.build import Build
from clfarm.builds.request import Request
from clfarm.errors import DamagedError
from clfarm.farm.connection import Farm
from clfarm.farm.store import in_parallel
from clfarm.fingerprint import Fingerprint
from clfarm.programs.outline import Outline
from clfarm.runtime.folder import Folder, Label
from clfarm.runtime.installation import Installation, no_match


def label_of(request: Request, build: Build) -> Label:
    """For a build that has a binary."""
    warnings = "".join(
        f"<source>:{d.line or 0}:{d.column or 0}: {d.severity}: {d.message}\n"
        for d in build.diagnostics
    )
    digest = build.binary.sha256 if build.binary else ""
    outline = Outline.of(request.snapshot)
    return Label(
        request.name, outline, build.seconds_to_build, digest, build.unfinished, log=warnings
    )


def install_from_farm(
    farm: Farm,
    requests: Sequence[Request],
    fingerprint: Fingerprint,
    folder: Folder,
    advance: Callable[[], None] = lambda: None,
) -> Installation:
    done = Installation(fingerprint)
    known = [m.device.fingerprint for m in farm.fleet.members() if not m.device.fingerprint.offline]
    if fingerprint not in known:
        done.missing = dict.fromkeys((r.name for r in requests), no_match(fingerprint, known))
        return done

    def fetch(pair: tuple[Request, Build | None]) -> tuple[Label, bool] | str | None:
        request, build = pair
        try:
            return _fetch(farm, request, build, fingerprint, folder)
        except DamagedError as error:
            return str(error)
        finally:
            advance()

    builds = farm.index.find(fingerprint.id, [request.snapshot.id for request in requests])
    if any(builds):
        folder.describe(fingerprint)
    outcomes = in_parallel(fetch, zip(requests, builds, strict=True))
    for request, outcome in zip(requests, outcomes, strict=True):
        if isinstance(outcome, str):
            done.missing[request.name] = outcome
        elif outcome:
            done.add(request.name, outcome[0], new=outcome[1])
    return done


def _fetch(
    farm: Farm, request: Request, build: Build | None, fingerprint: Fingerprint, folder: Folder
) -> tuple[Label, bool] | str | None:
    """The label and whether it is new; or why there is no binary; None if none is expected."""
    program_id = request.snapshot.id
    if build is None:
        return "the farm has not built it; run clfarm submit"
    if build.status != "ok":
        if not (request.expect_failure or request.may_fail):
            return f"it does not compile; see clfarm logs {build.id}"
        folder.write_failure(fingerprint, program_id, request.name, Outline.of(request.snapshot))
        return None
    label, found = label_of(request, build), folder.label(fingerprint.id, program_id)
    new = found != label
    if new:
        folder.write(fingerprint, program_id, label, farm.binary(build))
    if not build.covers(request.sizes, ()):
        label = label._replace(unfinished="it was built for other local sizes; run clfarm submit")
    return label, new
