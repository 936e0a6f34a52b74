"""The farm's index as a `FamilySource`, and the labels that its builds get."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.binary_source import Claim, Item, Offer, UnavailableError, no_match
from clfarm.binaries.server.messages import BinaryOffer
from clfarm.devices.family import Family
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError
from clfarm.programs.sizes import Sizes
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


class FarmSource:
    parallel = 8

    def __init__(
        self, farm: Farm, requests: Requests, on_note: Callable[[str], None] = lambda text: None
    ) -> None:
        self._farm, self._requests, self._on_note = farm, requests, on_note

    @property
    def fingerprints(self) -> list[Fingerprint]:
        """Those of the real devices."""
        return [one.fingerprint for one in self._devices.values() if not one.builder]

    def families(self, asking: Fingerprint | None = None) -> list[Family]:
        claims = filter(None, (device.claim for device in self._devices.values()))
        return [one for one in claims if one.built_for != asking and self._has_builds(one)]

    def claim(self, fingerprint: Fingerprint) -> Claim | None:
        def fetch() -> bytes:
            if not (code := device and self._farm.store.self_test(device)):
                raise UnavailableError("the farm has none")
            return code

        device = self._devices.get(fingerprint.id)
        return Claim(device.claim, fetch) if device and device.claim else None

    def items(self, fingerprint: Fingerprint, asking: Fingerprint | None = None) -> list[Item]:
        device, requests = self._devices.get(fingerprint.id), self._requests(asking or fingerprint)
        unknown = None if device else no_match(fingerprint, self.fingerprints)
        found = judged(self._farm, requests, device or Device(fingerprint))
        if own := asking and self._devices.get(asking.id):
            # No family stands in for a program that has failed on the device itself.
            found = [
                theirs if ours[2].grade in ("unbuilt", "outdated") else ours
                for theirs, ours in zip(found, judged(self._farm, requests, own), strict=True)
            ]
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
        members = self._farm.fleet.members()
        devices = (one for member in members for one in member.device.with_families)
        return {one.fingerprint.id: one for one in devices if not one.fingerprint.offline}

    def _has_builds(self, family: Family) -> bool:
        return self._farm.index.count(family.built_for.id) > 0

    def _offer(self, request: Request, build: Build, verdict: Verdict) -> Offer:
        def fetch() -> Binary:
            try:
                return self._farm.binary(build)
            except DamagedError as error:
                # That has dropped it from the index, so the farm now merely lacks it.
                raise UnavailableError(str(error)) from error

        note = None if runs_generic_code(build) else verdict.reason or None
        return Offer(label_of(request, build, verdict), fetch, note=note)
