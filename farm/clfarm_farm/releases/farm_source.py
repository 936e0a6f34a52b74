"""The farm's index as a `BinarySource`, and the labels that its builds get."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.binary_source import Item, Offer, UnavailableError, no_match
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError
from clfarm.programs.summary import Summary
from clfarm.text import one_line, some
from clfarm_farm.backend.connection import Farm
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Request, Requests
from clfarm_farm.builds.verdict import Need, Verdict, judge, quality, runs_generic_code


def judged(
    farm: Farm, requests: Sequence[Request], device: Device
) -> list[tuple[Request, Build | None, Verdict]]:
    """Each request with its indexed build, and the verdict on that."""
    builds = farm.index.find(device.fingerprint.id, [request.snapshot.id for request in requests])
    pairs = zip(requests, builds, strict=True)
    return [(request, build, judge(build, Need.of(request, device))) for request, build in pairs]


def label_of(request: Request, build: Build, verdict: Verdict) -> Label:
    """For a build that is servable."""
    label = Label(request.name, Summary.of(request.snapshot), 0.0, finishing=build.finishing)
    if build.binary is None:
        return label._replace(failed=True)
    if (log := build.application_log) is None:
        log = "".join(
            f"<source>:{d.line or 0}:{d.column or 0}: {d.severity}: {d.message}\n"
            for d in build.diagnostics
        )
    reached = quality(build)
    return label._replace(
        seconds=build.seconds_saved(request.sizes),
        sha256=build.binary.sha256,
        unfinished=verdict.unfinished,
        log=log,
        launches=reached.launches,
        finishing_refused=reached.finishing_refused,
        interface=build.interface,
    )


class FarmSource:
    parallel = 8

    def __init__(
        self, farm: Farm, requests: Requests, on_note: Callable[[str], None] = lambda text: None
    ) -> None:
        self._farm, self._requests, self._on_note = farm, requests, on_note

    @property
    def fingerprints(self) -> list[Fingerprint]:
        return [device.fingerprint for device in self._devices.values()]

    def items(self, fingerprint: Fingerprint) -> list[Item]:
        device = self._devices.get(fingerprint.id)
        unknown = None if device else no_match(fingerprint, self.fingerprints)
        found = judged(self._farm, self._requests(fingerprint), device or Device(fingerprint))
        if slower := [
            request.name
            for request, build, verdict in found
            if build and verdict.grade == "other-sizes" and runs_generic_code(build)
        ]:
            self._on_note(
                one_line(
                    f"warning: on {fingerprint.device}, slower generic code will run for some local"
                    f" sizes of {some(slower)}; run clfarm submit to build those sizes"
                )
            )
        return [
            Item(request.name, request.snapshot.id, partial(self._offer, request, build, verdict))
            if build and verdict.servable
            else Item.lacking(request.name, request.snapshot.id, unknown or verdict.reason)
            for request, build, verdict in found
        ]

    def close(self) -> None:
        """Requests to S3 end by themselves."""

    @cached_property
    def _devices(self) -> dict[str, Device]:
        devices = (member.device for member in self._farm.fleet.members())
        return {one.fingerprint.id: one for one in devices if not one.fingerprint.offline}

    def _offer(self, request: Request, build: Build, verdict: Verdict) -> Offer:
        def fetch() -> Binary:
            try:
                return self._farm.binary(build)
            except DamagedError as error:
                # That has dropped it from the index, so the farm now merely lacks it.
                raise UnavailableError(str(error)) from error

        note = None if runs_generic_code(build) else verdict.reason or None
        return Offer(label_of(request, build, verdict), fetch, note=note)
