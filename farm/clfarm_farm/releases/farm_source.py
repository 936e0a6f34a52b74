"""A farm's catalog as a `FamilySource`."""

from collections.abc import Callable
from functools import cached_property, partial

from clfarm.binaries.binary import Binary
from clfarm.binaries.binary_source import Claim, Item, Offer, UnavailableError, no_match
from clfarm.devices.family import Family
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError
from clfarm.programs.manifests.making import manifest_text
from clfarm.programs.summary import Summary
from clfarm.text import one_line, some
from clfarm_farm.builds.request import Request, Requests
from clfarm_farm.releases.catalog import (
    Catalog,
    CatalogEntry,
    CatalogQuery,
    CatalogTarget,
    WantedProgram,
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
