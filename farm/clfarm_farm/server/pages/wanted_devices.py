"""The page of the devices that asked for binaries which the farm cannot build."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from fastapi import Response

from clfarm.binaries.binary_source import no_match
from clfarm.devices.family import why_none
from clfarm.devices.fingerprint import Fingerprint
from clfarm_farm.backend.unserved import REMEMBERED_SECONDS, UnservedDevice, unserved_devices
from clfarm_farm.builds.device import Device
from clfarm_farm.server.pages.page_request import PageRequest

_DEVICES_PER_PAGE = 25
_Lack = Literal["variables", "driver", "device"]


class _Difference(NamedTuple):
    field: str
    asked: str | None
    ours: str | None


class _Wanted(NamedTuple):
    device: UnservedDevice
    nearest: Fingerprint | None
    """Of the farm's devices on the same platform."""
    differences: list[_Difference]
    why: str
    """Where there is no nearest device."""
    family_obstacle: str | None
    lack: _Lack


def wanted_page(page_request: PageRequest) -> Response:
    table = page_request.caller.server.devices.current()
    asked = unserved_devices(page_request.farm)
    unserved = [one for one in asked if not table.can_build(one.fingerprint, one.family)]
    ours = [target.device for target in table.targets.values() if target.expected]
    paging = page_request.paging(len(unserved), _DEVICES_PER_PAGE)
    return page_request.show(
        "wanted.html",
        wanted=[_compare(one, ours) for one in unserved[paging.part]],
        paging=paging,
        days=REMEMBERED_SECONDS // 86400,
    )


def _compare(device: UnservedDevice, ours: Sequence[Device]) -> _Wanted:
    here = device.fingerprint
    real = [one.fingerprint for one in ours if not one.fingerprint.is_family]
    alike = (one for one in real if one.platform == here.platform)
    nearest = min(alike, key=lambda one: len(here.differences(one)), default=None)
    claims = [claim for one in ours if (claim := one.claim) and claim.shares_driver(here)]
    obstacle = why_none(claims, here, device.family) if claims and device.family else None
    if nearest is None:
        return _Wanted(device, None, [], no_match(here, real), obstacle, "device")
    names = [n for n in nearest.fields | here.fields if here.fields.get(n) != nearest.fields.get(n)]
    differences = [_difference(n, here.fields.get(n), nearest.fields.get(n)) for n in names]
    lack: _Lack = "driver" if "driver" in names and here.same_device(nearest) else "device"
    if len(names) == len(dict(here.variables.items() ^ nearest.variables.items())):
        lack = "variables"
    return _Wanted(device, nearest, differences, "", obstacle, lack)


def _difference(name: str, asked: str | None, ours: str | None) -> _Difference:
    """Of two long lists of words, only those that the other list lacks."""
    if name in ("instruction_set", "extensions") and asked and ours:
        one, other = set(asked.split()), set(ours.split())
        return _Difference(
            f"{name} (differences only)",
            *(" ".join(sorted(s)) for s in (one - other, other - one)),
        )
    return _Difference(name, asked, ours)
