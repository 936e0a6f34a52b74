"""What only a scheduler does, as it holds the key: publish green nights, and cover new drivers."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from clfarm.errors import ClfarmError, InputError
from clfarm.settings import SIGNING_KEY
from clfarm.text import without_secrets
from clfarm_farm.backend import results, submitting
from clfarm_farm.backend.connection import Farm
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Terms
from clfarm_farm.nightly.checkout import checked_out
from clfarm_farm.nightly.confirmation import Wait
from clfarm_farm.nightly.device_kinds import is_of_kind
from clfarm_farm.nightly.runs import Run, Runs
from clfarm_farm.nightly.schedule import Publishing, Schedule
from clfarm_farm.releases.destination import open_destination
from clfarm_farm.releases.publishing import extend, publish, requests_of, unbuilt
from clfarm_farm.releases.release_record import ReleaseRecord, kept_releases
from clfarm_farm.releases.signing_key import SigningKey, key_file


class Event(NamedTuple):
    kind: str
    release: str | None
    text: str


def signed_devices(publishing: Publishing, devices: Iterable[Device]) -> list[Device]:
    """Those of the named kinds, and the families that those build for."""
    devices = [device for device in devices if not device.fingerprint.offline]
    signed = {
        device.fingerprint.id
        for device in devices
        if any(is_of_kind(device.fingerprint, kind) for kind in publishing.kinds)
    }
    return [device for device in devices if signed & {device.fingerprint.id, device.builder}]


def publish_latest(farm: Farm, schedule: Schedule, publishing: Publishing) -> Iterator[Event]:
    """Publish the latest run, if it is green and that is still to be done."""
    runs = Runs(farm, schedule.name)
    run = next(runs.newest_first(since=schedule.created), None)
    if not publishing.to or not run or run.verdict != "green" or run.release:
        return
    try:
        release = _publish(farm, schedule, publishing, run)
    except ClfarmError as error:
        runs.put(replace(run, unpublished=without_secrets(str(error))))
        yield Event("not-published", None, f"a green night was not published: {error}")
    else:
        runs.put(replace(run, release=release, unpublished=None))
        yield Event("published", release, f"release {release[:12]} is published")


def extend_kept(
    farm: Farm, publishing: Publishing, devices: Sequence[Device], wait: Wait
) -> Iterator[Event]:
    """Build each kept release for the devices that it lacks. A failure holds back no other."""
    for record in kept_releases(farm, publishing.project):
        for device in devices:
            if not record.covers(device.fingerprint.id):
                yield _extend(farm, record, device, wait)


def _publish(farm: Farm, schedule: Schedule, publishing: Publishing, run: Run) -> str:
    assert publishing.to
    assert publishing.url
    assert run.commit
    if (key := SigningKey.find()) is None:
        raise InputError(
            "the scheduler has no signing key",
            f"put the key that clfarm publish made in {SIGNING_KEY} or {key_file()}",
        )
    built_on = results.find_submission(farm, run.submissions[0]).devices.values()
    if not (devices := signed_devices(publishing, built_on)):
        raise InputError(
            "none of the night's devices matches the schedule's --sign-for",
            "start a worker for one, or change --sign-for with clfarm nightly add --replace",
        )
    with checked_out(replace(schedule.repository, ref=run.commit.id)) as checkout:
        project = checkout.project(schedule.file, publishing.project)
        lock = publish(farm, project, devices, to=publishing.to, url=publishing.url, key=key).lock
    open_destination(publishing.to).put(f"{schedule.name}.lock", lock.encode() + b"\n")
    return lock.release


def _extend(farm: Farm, record: ReleaseRecord, device: Device, wait: Wait) -> Event:
    what = f"release {record.id[:12]}"
    where = f"{device.title} ({device.fingerprint.id[:8]})"
    try:
        requests = requests_of(farm, record)
        if unbuilt(farm, requests, [device]):
            wait(submitting.submit(farm, record.project, requests, [device], Terms(nightly=True)))
        extend(farm, record, [device])
    except ClfarmError as error:
        return Event("not-extended", record.id, f"{what} does not cover {where}: {error.cause}")
    return Event("extended", record.id, f"{what} now covers {where}")
