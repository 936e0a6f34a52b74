"""Whom a release reaches, in devices and drivers that people know."""

from collections.abc import Sequence
from typing import NamedTuple

from clfarm.binaries.release.release_index import ReleaseIndex
from clfarm.devices.family import Family
from clfarm.text import some


class Audience(NamedTuple):
    family: str | None
    description: str
    lacking: int
    """How many of the programs it gets no binary of."""


def reach_of(indexes: Sequence[ReleaseIndex]) -> list[Audience]:
    """The families, then the devices that only their own binaries reach."""
    claims = [(Family(one.family.name, one.fingerprint), one) for one in indexes if one.family]
    found = [
        Audience(family.name, family.reach, len(index.lacking) + len(_without_family(index)))
        for family, index in sorted(claims, key=lambda claim: (claim[0].order, claim[0].reach))
    ]
    for index in (one for one in indexes if _without_family(one) or not one.family):
        if not (built_for := index.fingerprint).is_family:
            description = f"{built_for.device}; driver {built_for.fields.get('driver')} only"
            found.append(Audience(None, description, len(index.lacking)))
    return list(dict.fromkeys(found))


def family_shortfall(index: ReleaseIndex) -> str | None:
    """Why the binaries of a device that has a family do not all serve it, and the remedy."""
    device = index.fingerprint.device
    if not index.family and any(entry.macros is not None for entry in index.entries):
        return (
            f"the binaries for {device} will not be used on other devices of its family,"
            " because its worker made no self-test; see that worker's log"
        )
    if names := _without_family(index):
        return (
            f"the binaries of {some(names)} for {device} will be used only on that exact device"
            " and driver; to cover its family, run clfarm submit --rebuild and publish again"
        )
    return None


def _without_family(index: ReleaseIndex) -> list[str]:
    """The programs whose binaries serve only the index's own fingerprint."""
    built = (entry for entry in index.entries if entry.file)
    return [entry.name for entry in built if not index.family or entry.macros is None]
