"""A farm's catalog as a `FamilySource`, and the labels that its builds get."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.binary_source import Claim, Item, Offer, UnavailableError, no_match
from clfarm.binaries.server.messages import BinaryOffer
from clfarm.devices.family import Family
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError
from clfarm.programs.manifests.making import manifest_text
from clfarm.programs.sizes import Sizes
from clfarm.programs.summary import Summary
from clfarm.text import one_line, some
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Request, Requests
from clfarm_farm.builds.verdict import Need, Verdict, judge, quality
from clfarm_farm.releases.catalog import (
    Catalog,
    CatalogEntry,
    CatalogQuery,
    CatalogTarget,
    WantedProgram,
)

if TYPE_CHECKING:
    # Redis's client is slow to load, and an install from a server does not need it.
    from clfarm_farm.backend.connection import Farm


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
        self,
        catalog: Catalog,
        requests: Requests,
        on_note: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._catalog, self._requests, self._on_note = catalog, requests, on_note

    @property
    def fingerprints(self) -> list[Fingerprint]:
        """Those of the real devices."""
        return [one.fingerprint for one in self._targets.values() if not one.fingerprint.is_family]

    def families(self, asking: Fingerprint | None = None) -> list[Family]:
        others = (one for one in self._targets.values() if one.fingerprint != asking)
        return [one.claim for one in others if one.claim and one.has_builds]

    def claim(self, fingerprint: Fingerprint) -> Claim | None:
        def fetch() -> bytes:
            if not (code := self._catalog.self_test(fingerprint.id)):
                raise UnavailableError("the farm has none")
            return code

        target = self._targets.get(fingerprint.id)
        return Claim(target.claim, fetch) if target and target.claim else None

    def items(self, fingerprint: Fingerprint, asking: Fingerprint | None = None) -> list[Item]:
        known, requests = fingerprint.id in self._targets, self._requests(asking or fingerprint)
        unknown = None if known else no_match(fingerprint, self.fingerprints)
        programs = list(map(WantedProgram.of, requests))
        query = CatalogQuery(fingerprint, programs, asking.id if asking else None)
        found = list(zip(requests, self._catalog.find(query), strict=True))
        if slower := [request.name for request, entry in found if entry.slower]:
            self._on_note(
                one_line(
                    f"warning: on {fingerprint.device}, slower generic code will run for some local"
                    f" sizes of {some(slower)}; run clfarm submit to build those sizes"
                )
            )
        return [
            Item(request.name, request.snapshot.id, partial(self._offer, request, entry))
            if entry.offer
            else Item.lacking(request.name, request.snapshot.id, unknown or entry.reason)
            for request, entry in found
        ]

    def close(self) -> None:
        self._catalog.close()

    @cached_property
    def _targets(self) -> dict[str, CatalogTarget]:
        return {one.fingerprint.id: one for one in self._catalog.targets()}

    def _offer(self, request: Request, entry: CatalogEntry) -> Offer:
        def fetch() -> Binary:
            try:
                return self._catalog.binary(request.snapshot.id, entry)
            except DamagedError as error:
                # That has dropped it from the index, so the farm now merely lacks it.
                raise UnavailableError(str(error)) from error

        assert entry.offer, "an item without one is lacking"
        label = entry.offer.label(request.name, Summary.of(request.snapshot))
        manifest = manifest_text(request.snapshot)
        return Offer(label, fetch, note=entry.reason or None, manifest=manifest)
