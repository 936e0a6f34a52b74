"""Whom a release reaches, in devices and drivers that people know."""

from collections.abc import Sequence
from typing import NamedTuple

from clfarm.binaries.release.release_index import ReleaseIndex
from clfarm.devices.family import Family


class Audience(NamedTuple):
    family: str | None
    device: str
    description: str
    lacking: int
    """How many of the programs it gets no binary of."""


def reach_of(indexes: Sequence[ReleaseIndex]) -> list[Audience]:
    """The families by name, then the devices that are reached by themselves alone."""
    found = {
        (one.family or one.device, *one[2:]): one for index in indexes for one in _audiences(index)
    }
    return sorted(found.values(), key=_order)


def without_family(index: ReleaseIndex) -> list[str]:
    """The programs whose binaries serve only the index's own fingerprint."""
    built = (entry for entry in index.entries if entry.file)
    return [entry.name for entry in built if not index.family or entry.macros is None]


def _audiences(index: ReleaseIndex) -> list[Audience]:
    fingerprint, lacking, exact = index.fingerprint, len(index.lacking), without_family(index)
    found = []
    if index.family:
        family = Family(index.family.name, fingerprint)
        found.append(Audience(family.name, fingerprint.device, family.reach, lacking + len(exact)))
    if not fingerprint.is_family and (exact or not index.family):
        description = f"with driver {fingerprint.fields.get('driver')} only"
        found.append(Audience(None, fingerprint.device, description, lacking))
    return found


def _order(one: Audience) -> tuple[bool, str, int, str]:
    """So that sm_100 follows sm_90."""
    name = one.family or one.device
    return not one.family, name.partition(":")[0], len(name) * ("sm_" in name), name
