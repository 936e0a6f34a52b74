"""Publishing: from the farm's index to a release. Nothing here builds; submit first."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from clfarm.binaries.release.lock_file import LockFile
from clfarm.binaries.release.release_index import IndexEntry, ReleaseIndex
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError, DamagedError, InputError
from clfarm.programs.snapshot import Snapshot
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.gc_pins import GcPins
from clfarm_farm.backend.store import in_parallel
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Request, Requests
from clfarm_farm.projects.project import Project
from clfarm_farm.releases.destination import open_destination
from clfarm_farm.releases.farm_source import label_of, shortfall
from clfarm_farm.releases.recipe import Recipe
from clfarm_farm.releases.release_record import Place, ReleaseRecord, keep
from clfarm_farm.releases.signing_key import SigningKey
from clfarm_farm.releases.sources import Sources
from clfarm_farm.releases.writer import Writer

__all__ = [
    "IncompleteError",
    "Publication",
    "ReleaseRecord",
    "extend",
    "kept_releases",
    "publish",
    "requests_of",
    "unbuilt",
]


class IncompleteError(ClfarmError):
    """Some build that a release needs is not there. Nothing was written."""


class Publication(NamedTuple):
    lock: LockFile
    indexes: tuple[ReleaseIndex, ...]
    """Those of the devices that were asked for."""
    fingerprints: tuple[Fingerprint, ...]
    """All that the release has now."""


class _Plan(NamedTuple):
    """What one fingerprint's index will hold."""

    fingerprint: Fingerprint
    fresh: list[tuple[Request, Build]]
    kept: list[IndexEntry]
    """Published before, and no longer on the farm."""
    lacking: list[tuple[Request, str]]


def publish(
    farm: Farm,
    project: Project,
    devices: Sequence[Device],
    *,
    to: str,
    url: str,
    key: SigningKey | None = None,
    with_sources: bool = False,
    allow_incomplete: bool = False,
    advance: Callable[[], None] = lambda: None,
) -> Publication:
    """Write the project's release for these devices, and record it on the farm."""
    fingerprints = _real(devices)
    recipe, snapshots = Recipe.of(project, fingerprints)
    requests = recipe.requests(lambda ids: [snapshots[program_id] for program_id in ids])
    destination, key = open_destination(to), key or SigningKey.find() or SigningKey.make()
    place = Place(destination.url, url, key.public)
    record = ReleaseRecord(
        recipe.release_id, project.name, time.time(), (place,), recipe, tuple(sorted(snapshots))
    )
    writer = Writer(destination, record.lock(place), key)
    with GcPins(farm.redis) as pins:
        pins.add([*snapshots, *(f.sha256 for s in snapshots.values() for f in s.program.files)])
        plans = _plans(farm, writer, requests, fingerprints, allow_incomplete)
        if not with_sources and not any(plan.fresh or plan.kept for plan in plans):
            raise IncompleteError("nothing is built for these devices", "run clfarm submit first")
        built = {build.program_id for plan in plans for _, build in plan.fresh}
        farm.store.put_programs(snapshots[program_id] for program_id in snapshots.keys() - built)
        if with_sources:
            writer.put_sources(Sources.of(recipe, snapshots))
        return _write(farm, writer, record, place, plans, advance)


def unbuilt(farm: Farm, requests: Requests, devices: Sequence[Device]) -> list[Device]:
    """The devices on which a submission would have something to compile."""

    def has_all(fingerprint: Fingerprint) -> bool:
        wanted = requests(fingerprint)
        builds = farm.index.find(fingerprint.id, [request.snapshot.id for request in wanted])
        return all(b and b.covers(r.sizes, r.trials) for r, b in zip(wanted, builds, strict=True))

    return [device for device in devices if not has_all(device.fingerprint)]


def kept_releases(farm: Farm, project_name: str) -> list[ReleaseRecord]:
    """A project's releases, newest first. A damaged record is left out."""

    def read(name: str) -> ReleaseRecord | None:
        with contextlib.suppress(DamagedError):
            return farm.store.record(ReleaseRecord, name)
        return None

    found = in_parallel(read, [item.key for item in farm.store.bucket.list("releases/")])
    records = [record for record in found if record and record.project == project_name]
    return sorted(records, key=lambda record: -record.published)


def requests_of(farm: Farm, record: ReleaseRecord) -> Requests:
    """What a kept release asks of any device, with the sources from the farm's bucket."""
    known: dict[str, Snapshot] = {}

    def load(ids: Sequence[str]) -> list[Snapshot]:
        known.update((s.id, s) for s in in_parallel(farm.store.snapshot, set(ids) - known.keys()))
        return [known[program_id] for program_id in ids]

    return record.recipe.requests(load)


def extend(farm: Farm, record: ReleaseRecord, devices: Sequence[Device]) -> list[Publication]:
    """Publish a kept release for more devices, in each of its places, under the same locks.

    This machine needs the release's key, and must reach its folder or bucket. A place that fails
    does not hold back the others; the first error is raised at the end.
    """
    requests, published, errors = requests_of(farm, record), [], []
    for place in record.places:
        try:
            key = SigningKey.matching(
                place.public_key, f"release {record.id[:12]}", "publish on a machine that has it"
            )
            writer = Writer(open_destination(place.to), record.lock(place), key)
            if not writer.destination.names(record.id):
                raise InputError(
                    f"release {record.id[:12]} is not in {place.to}",
                    "run this on a machine that has that folder, or publish the release again",
                )
            plans = _plans(farm, writer, requests, _real(devices), allow_incomplete=False)
            published.append(_write(farm, writer, record, place, plans, lambda: None))
        except ClfarmError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return published


def _real(devices: Sequence[Device]) -> list[Fingerprint]:
    return [device.fingerprint for device in devices if not device.fingerprint.offline]


def _plans(
    farm: Farm,
    writer: Writer,
    requests: Requests,
    fingerprints: Sequence[Fingerprint],
    allow_incomplete: bool,
) -> list[_Plan]:
    writer.check_owner()
    plans = [_plan(farm, writer, requests(one), one) for one in fingerprints]
    gaps = [(plan.fingerprint, *gap) for plan in plans for gap in plan.lacking]
    if gaps and not allow_incomplete:
        fingerprint, request, reason = gaps[0]
        more = f", and {len(gaps) - 1} more" if gaps[1:] else ""
        raise IncompleteError(
            f"the release lacks {request.name} on {fingerprint.device} ({reason}){more}",
            "mend that, choose devices with --device, or give --allow-incomplete",
        )
    return plans


def _plan(
    farm: Farm, writer: Writer, requests: Sequence[Request], fingerprint: Fingerprint
) -> _Plan:
    earlier = writer.index(fingerprint.id)
    published = {entry.program: entry for entry in earlier.entries} if earlier else {}
    plan = _Plan(fingerprint, [], [], [])
    builds = farm.index.find(fingerprint.id, [request.snapshot.id for request in requests])
    for request, build in zip(requests, builds, strict=True):
        reason = shortfall(request, build)
        if build and not reason:
            plan.fresh.append((request, build))
        elif request.snapshot.id in published:
            plan.kept.append(published[request.snapshot.id])
        elif reason:
            plan.lacking.append((request, reason))
    return plan


def _write(
    farm: Farm,
    writer: Writer,
    record: ReleaseRecord,
    place: Place,
    plans: Sequence[_Plan],
    advance: Callable[[], None],
) -> Publication:
    def put(pair: tuple[Request, Build]) -> IndexEntry:
        request, build = pair
        label = label_of(request, build)
        if label.failed:
            entry = IndexEntry.of(build.program_id, label)
        else:
            entry = writer.put_binary(build.program_id, label, farm.binary(build))
        advance()
        return entry

    indexes = []
    for plan in plans:
        entries = [*in_parallel(put, plan.fresh), *plan.kept]
        # The reason's remedy is for the publisher, not for those who install.
        lacking = {request.snapshot.id: why.partition(";")[0] for request, why in plan.lacking}
        if entries or not lacking:
            indexes.append(writer.put_index(plan.fingerprint, entries, lacking))
    listed = writer.put_listing().fingerprints
    whole = tuple(plan.fingerprint.id for plan in plans if not plan.lacking)
    builds = tuple(sorted({build.id for plan in plans for _, build in plan.fresh}))
    keep(farm, replace(record, places=(replace(place, fingerprints=whole),), builds=builds))
    return Publication(writer.lock, tuple(indexes), listed)
