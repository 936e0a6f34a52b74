"""Publishing: from the farm's index to a release. Nothing here builds; submit first."""

import itertools
import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from clfarm.binaries.binary import Label
from clfarm.binaries.installation import Progress
from clfarm.binaries.release.lock_file import LockFile
from clfarm.binaries.release.release_index import FamilyEntry, IndexEntry, ReleaseIndex, index_stem
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError, InputError
from clfarm.programs.manifests.making import manifest_text
from clfarm.programs.snapshot import Snapshot
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Request, Requests
from clfarm_farm.builds.verdict import Verdict
from clfarm_farm.projects.project import Project
from clfarm_farm.releases.destination import open_destination
from clfarm_farm.releases.labels import label_of
from clfarm_farm.releases.recipe import Recipe
from clfarm_farm.releases.release_record import Place, ReleaseRecord, keep
from clfarm_farm.releases.signing_key import SigningKey
from clfarm_farm.releases.sources import Sources
from clfarm_farm.releases.writer import Writer


class IncompleteError(ClfarmError):
    """Some build that a release needs is not there. Nothing was written."""


class Publication(NamedTuple):
    lock: LockFile
    to: str
    indexes: tuple[ReleaseIndex, ...]
    """Those of the devices that were asked for."""
    listed: tuple[ReleaseIndex, ...]
    """All that the release has now."""

    @property
    def fingerprints(self) -> list[Fingerprint]:
        """Those of its real devices."""
        return [one.fingerprint for one in self.listed if not one.fingerprint.is_family]


class _Plan(NamedTuple):
    """What one fingerprint's index will hold."""

    device: Device
    fresh: list[tuple[Label, Build]]
    kept: list[IndexEntry]
    """Published before, where the farm now has nothing as good."""
    lacking: list[tuple[Request, Verdict]]
    family: FamilyEntry | None
    """As it was published before."""
    manifests: dict[str, str]


def publish(
    farm: Farm,
    project: Project,
    devices: Sequence[Device],
    *,
    to: str,
    url: str,
    key: SigningKey,
    with_sources: bool = False,
    allow_incomplete: bool = False,
    progress: Progress = lambda done, total: None,
) -> Publication:
    """Write the project's release for these devices, and record it on the farm."""
    recipe, snapshots = Recipe.of(project, [device.fingerprint for device in _real(devices)])
    requests = recipe.requests(lambda ids: [snapshots[program_id] for program_id in ids])
    destination = open_destination(to)
    place = Place(destination.url, url, key.public)
    record = ReleaseRecord(
        recipe.release_id, project.name, time.time(), (place,), recipe, tuple(sorted(snapshots))
    )
    writer = Writer(destination, record.lock(place), key)
    with farm.pins() as pins:
        pins.add([*snapshots, *(f.sha256 for s in snapshots.values() for f in s.program.files)])
        plans = _plans(farm, writer, requests, devices, allow_incomplete)
        if not with_sources and not any(plan.fresh or plan.kept for plan in plans):
            raise IncompleteError("nothing is built for these devices", "run clfarm submit first")
        built = {build.program_id for plan in plans for _, build in plan.fresh}
        farm.store.put_programs(snapshots[program_id] for program_id in snapshots.keys() - built)
        if with_sources:
            writer.put_sources(Sources.of(recipe, snapshots))
        return _write(farm, writer, record, place, plans, progress)


def unbuilt(farm: Farm, requests: Requests, devices: Sequence[Device]) -> list[Device]:
    """The devices on which a submission would have something to compile."""
    return [
        device
        for device in devices
        if not all(
            v.reusable for _, _, v in farm.index.judged(requests(device.fingerprint), device)
        )
    ]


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
            with farm.pins() as pins:
                pins.add(record.programs)
                plans = _plans(farm, writer, requests, devices, allow_incomplete=False)
                published.append(_write(farm, writer, record, place, plans, extending=True))
        except ClfarmError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return published


def _real(devices: Sequence[Device]) -> list[Device]:
    return [device for device in devices if not device.fingerprint.offline]


def _plans(
    farm: Farm,
    writer: Writer,
    requests: Requests,
    devices: Sequence[Device],
    allow_incomplete: bool,
) -> list[_Plan]:
    writer.check_owner()
    plans = [_plan(farm, writer, requests(one.fingerprint), one) for one in _real(devices)]
    # What one family's assembler refuses is listed as lacking there, and holds back no other.
    gaps = [
        (plan.device.fingerprint, request, verdict.reason)
        for plan in plans
        for request, verdict in plan.lacking
        if verdict.grade != "assembler-error"
    ]
    if gaps and not allow_incomplete:
        fingerprint, request, reason = gaps[0]
        more = f", and {len(gaps) - 1} more" if gaps[1:] else ""
        raise IncompleteError(
            f"the release lacks {request.name} on {fingerprint.device} ({reason}){more}",
            "fix that, choose other devices with --device, or give --allow-incomplete",
        )
    return plans


def _plan(farm: Farm, writer: Writer, requests: Sequence[Request], device: Device) -> _Plan:
    index = writer.index(index_stem(device.fingerprint))
    published = {entry.program: entry for entry in index.entries} if index else {}
    manifests = {request.snapshot.id: manifest_text(request.snapshot) for request in requests}
    plan = _Plan(device, [], [], [], index.family if index else None, manifests)
    for request, build, verdict in farm.index.judged(requests, device):
        label = label_of(request, build, verdict) if build and verdict.complete else None
        earlier = None if verdict.in_doubt else published.get(request.snapshot.id)
        if earlier and (not label or label.quality.is_worse_than(earlier.label.quality)):
            plan.kept.append(replace(earlier, name=request.name))
        elif label and build:
            plan.fresh.append((label, build))
        else:
            plan.lacking.append((request, verdict))
    return plan


def _write(
    farm: Farm,
    writer: Writer,
    record: ReleaseRecord,
    place: Place,
    plans: Sequence[_Plan],
    progress: Progress = lambda done, total: None,
    *,
    extending: bool = False,
) -> Publication:
    total, steps = sum(len(plan.fresh) for plan in plans), itertools.count(1)

    def put(pair: tuple[Label, Build]) -> IndexEntry:
        label, build = pair
        if label.failed:
            entry = IndexEntry.of(build.program_id, label)
        else:
            entry = writer.put_binary(build.program_id, label, farm.binary(build))
        progress(next(steps), total)
        return entry

    indexes = []
    for plan in plans:
        written = (*in_parallel(put, plan.fresh), *plan.kept)
        entries = [replace(entry, manifest=plan.manifests[entry.program]) for entry in written]
        # The remedy is for the publisher, not for those who install.
        lacking = {request.snapshot.id: verdict.cause for request, verdict in plan.lacking}
        if entries or not lacking or plan.device.fingerprint.is_family:
            family = (
                _family(farm, writer, plan) if any(e.macros is not None for e in entries) else None
            )
            indexes.append(writer.put_index(plan.device.fingerprint, entries, lacking, family))
    listed = tuple(writer.put_listing())
    whole = tuple(plan.device.fingerprint.id for plan in plans if not plan.lacking)
    builds = tuple(sorted({build.id for plan in plans for _, build in plan.fresh}))
    record = replace(record, places=(replace(place, fingerprints=whole),), builds=builds)
    keep(farm, record, extending=extending)
    return Publication(writer.lock, place.to, tuple(indexes), listed)


def _family(farm: Farm, writer: Writer, plan: _Plan) -> FamilyEntry | None:
    if plan.device.family and (code := farm.store.self_test(plan.device)):
        return writer.put_self_test(plan.device.family, code)
    return plan.family
