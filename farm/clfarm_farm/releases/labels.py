"""What an application is told of a build, beside its binary."""

from clfarm.binaries.binary import Label
from clfarm.binaries.server.messages import BinaryOffer
from clfarm.programs.sizes import Sizes
from clfarm.programs.summary import Summary
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.request import Request
from clfarm_farm.builds.verdict import Verdict, quality


def label_of(request: Request, build: Build, verdict: Verdict) -> Label:
    """For a build that is servable."""
    return offer_of(build, verdict, request.sizes).label(request.name, Summary.of(request.snapshot))


def offer_of(build: Build, verdict: Verdict, sizes: Sizes) -> BinaryOffer:
    """All of its label that does not come from the source."""
    if build.binary is None:
        return BinaryOffer(None, None, 0.0, build.finishing, macros=build.macros)
    if (log := build.application_log) is None:
        log = "".join(
            f"<source>:{d.line or 0}:{d.column or 0}: {d.severity}: {d.message}\n"
            for d in build.diagnostics
        )
    reached = quality(build)
    return BinaryOffer(
        build.binary,
        build.extras,
        build.seconds_saved(sizes),
        build.finishing,
        unfinished=verdict.unfinished,
        log=log,
        launches=reached.launches,
        finishing_refused=reached.finishing_refused,
        interface=build.interface,
        macros=build.macros,
    )
