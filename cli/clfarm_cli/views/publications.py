"""What was published, and the releases that a farm keeps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clfarm.binaries.release.release_index import ReleaseIndex
from clfarm.text import count, one_line
from clfarm.units import format_bytes
from clfarm_cli.views.installations import print_reasons
from clfarm_cli.views.output import local_time, note, print_json, print_table, say
from clfarm_farm.releases.publishing import Publication
from clfarm_farm.releases.reach import reach_of
from clfarm_farm.releases.release_record import ReleaseRecord


def print_publication(published: Publication, lock: Path, *, as_json: bool) -> None:
    names, to = published.lock.programs, published.to
    if as_json:
        devices = [_device(index, names) for index in published.indexes]
        fingerprints = [fingerprint.id for fingerprint in published.fingerprints]
        print_json(
            {"release": published.lock.release, "to": to, "url": published.lock.url}
            | {"public_key": published.lock.public_key, "lock": str(lock)}
            | {"devices": devices, "fingerprints": fingerprints}
            | {"reach": [one._asdict() for one in reach_of(published.listed)]}
        )
        return
    for one in (_device(index, names) for index in published.indexes):
        programs = count(len(one["programs"]), "program")
        say(one_line(f"{one['device']}: {programs}, {format_bytes(one['size'])}"))
        print_reasons("lacking", one["lacking"])
        print_reasons("unfinished", one["unfinished"])
    families = sum(one.fingerprint.is_family for one in published.listed if one.family)
    kinds = ((len(published.fingerprints), "fingerprint", ""), (families, "family", "families"))
    covered = " and ".join(count(*kind) for kind in kinds if kind[0]) or "no device"
    say(one_line(f"Release {published.lock.release} is in {to}, for {covered}."))


def print_reach(published: Publication) -> None:
    say("\nThe release has binaries for:")
    if not (reached := reach_of(published.listed)):
        say("  no device")
    for one in reached:
        lacks = f", without {count(one.lacking, 'program')}" if one.lacking else ""
        say(one_line(f"  {one.description}{f' ({one.family})' if one.family else ''}{lacks}"))


def print_releases(records: Sequence[ReleaseRecord], *, as_json: bool) -> None:
    listed = [(one, [place.to for place in one.places]) for one in records]
    if as_json:
        documents = [
            {"release": one.id, "project": one.project, "published": one.published, "to": places}
            for one, places in listed
        ]
        print_json({"releases": documents})
    elif records:
        rows = (
            (one.id, one.project, local_time(one.published), ", ".join(to)) for one, to in listed
        )
        print_table(("release", "project", "published", "to"), rows)
    else:
        note("The farm has no releases. Make one with clfarm publish.")


def _device(index: ReleaseIndex, names: dict[str, str]) -> dict[str, Any]:
    return {
        "fingerprint": index.fingerprint.id,
        "device": index.fingerprint.device,
        "programs": [entry.name for entry in index.entries],
        "size": sum(entry.file.size for entry in index.entries if entry.file),
        "lacking": {names[program_id]: why for program_id, why in index.lacking.items()},
        "unfinished": {e.name: e.unfinished for e in index.entries if e.unfinished},
    }
