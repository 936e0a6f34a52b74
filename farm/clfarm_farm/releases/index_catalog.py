"""The farm's index as a `Catalog`, for an install with credentials and for a server."""

from functools import cached_property

from clfarm.binaries.binary import Binary
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.fetches import note_fetches
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.targets import Target, with_families
from clfarm_farm.builds.verdict import Need, Verdict, judge, runs_generic_code
from clfarm_farm.releases.catalog import CatalogEntry, CatalogQuery, CatalogTarget, WantedProgram
from clfarm_farm.releases.labels import offer_of


class IndexCatalog:
    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self._offered: dict[tuple[str, str], Build] = {}

    def targets(self) -> list[CatalogTarget]:
        count = self._farm.index.count
        return [
            CatalogTarget(
                device.fingerprint, device.family, count(name) > 0, expected or has_workers
            )
            for name, (device, expected, has_workers) in self._targets.items()
        ]

    def find(self, query: CatalogQuery) -> list[CatalogEntry]:
        device = self._device(query.fingerprint.id) or Device(query.fingerprint)
        found = self._judged(query, device)
        if own := query.asking and self._device(query.asking):
            # No family stands in for a program that has failed on the device itself.
            found = [
                theirs if ours[1].grade in ("unbuilt", "outdated") else ours
                for theirs, ours in zip(found, self._judged(query, own), strict=True)
            ]
        offered = [build for build, verdict in found if build and verdict.servable]
        self._offered |= {(build.fingerprint, build.program_id): build for build in offered}
        note_fetches(self._farm, offered)
        return [
            _entry(program, build, verdict)
            if build and verdict.servable
            else CatalogEntry(query.fingerprint.id, None, verdict.reason)
            for program, (build, verdict) in zip(query.programs, found, strict=True)
        ]

    def binary(self, program_id: str, entry: CatalogEntry) -> Binary:
        return self._farm.binary(self._offered[entry.built_for, program_id])

    def self_test(self, fingerprint_id: str) -> bytes | None:
        device = self._device(fingerprint_id)
        return self._farm.store.self_test(device) if device else None

    def close(self) -> None:
        """Requests to S3 end by themselves."""

    @cached_property
    def _targets(self) -> dict[str, Target]:
        return with_families(self._farm.fleet.targets())

    def _device(self, fingerprint_id: str) -> Device | None:
        return self._targets[fingerprint_id].device if fingerprint_id in self._targets else None

    def _judged(self, query: CatalogQuery, device: Device) -> list[tuple[Build | None, Verdict]]:
        builds = self._farm.index.find(device.fingerprint.id, [one.id for one in query.programs])
        if device.fingerprint.offline:
            # No device has loaded these.
            builds = [None] * len(builds)
        pairs = zip(query.programs, builds, strict=True)
        return [(build, judge(build, Need.of(program, device))) for program, build in pairs]


def _entry(program: WantedProgram, build: Build, verdict: Verdict) -> CatalogEntry:
    offer, generic = offer_of(build, verdict, program.sizes), runs_generic_code(build)
    slower = generic and verdict.grade == "other-sizes"
    return CatalogEntry(build.fingerprint, offer, "" if generic else verdict.reason, slower)
