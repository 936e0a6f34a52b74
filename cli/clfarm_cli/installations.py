"""What an install did, and what is installed, per device."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from clfarm.fingerprint import Fingerprint
from clfarm.runtime.installation import Installation
from clfarm.text import count, one_line
from clfarm.units import format_bytes, format_seconds
from clfarm_cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from clfarm.runtime.inventory import Shelf

_MOST_NAMES = 3


def print_installations(done: Sequence[Installation], folder: Path, *, as_json: bool) -> None:
    if as_json:
        print_json({"folder": str(folder), "devices": list(map(_installation, done))})
        return
    if not done:
        say("No OpenCL device was found, so nothing was installed.")
    for one in done:
        parts = [f"installed {count(len(one.installed), 'binary', 'binaries')}"]
        parts += [f"{len(one.built)} built here"] if one.built else []
        parts += [f"{len(one.present)} there already"] if one.present else []
        if one.expected_failures:
            parts.append(count(len(one.expected_failures), "expected failure"))
        if one.seconds_saved:
            parts.append(f"{format_seconds(one.seconds_saved)} of compiling saved")
        say(one_line(f"{one.fingerprint.device}: {', '.join(parts)}"))
        print_reasons("not installed", one.missing)
        print_reasons("unfinished", one.unfinished)


def print_reasons(kind: str, reasons: Mapping[str, str]) -> None:
    """A line for each reason, with the programs that share it."""
    names = defaultdict(list)
    for name, reason in sorted(reasons.items()):
        names[reason].append(name)
    for reason, listed in names.items():
        say(one_line(f"  {kind}: {_some(listed)}: {reason}"))


def print_shelves(
    found: Sequence[Shelf], here: Sequence[Fingerprint], pruned: Sequence[Shelf], *, as_json: bool
) -> None:
    def state(shelf: Shelf) -> str:
        return "pruned" if shelf in pruned else "gone" if shelf.gone(here) else "here"

    if as_json:
        print_json({"devices": [_shelf(shelf) | {"state": state(shelf)} for shelf in found]})
        return
    if not found:
        say("Nothing is installed.")
    for folder in dict.fromkeys(shelf.folder for shelf in found):
        say(one_line(str(folder.root)))
        rows = [
            (
                *(shelf.fingerprint.id[:8], shelf.fingerprint.device),
                *(shelf.fingerprint.fields.get("driver", ""), state(shelf)),
                *(format_bytes(shelf.size), _some(label.name for label in shelf.labels.values())),
            )
            for shelf in found
            if shelf.folder == folder
        ]
        print_table(("fingerprint", "device", "driver", "state", "size", "programs"), rows)
    for reason in (reason for shelf in found if shelf not in pruned for reason in shelf.unusable):
        say(one_line(reason))
    if not pruned and any(shelf.gone(here) for shelf in found):
        say("No device here can use those marked gone. --prune removes them, from --dest if given.")


def _some(names: Iterable[str]) -> str:
    listed = sorted(names)
    more = len(listed) - _MOST_NAMES
    return ", ".join(listed[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def _installation(one: Installation) -> dict[str, object]:
    return {
        "fingerprint": one.fingerprint.id,
        "device": one.fingerprint.device,
        "installed": sorted(one.installed),
        "present": sorted(one.present),
        "built": sorted(one.built),
        "expected_failures": sorted(one.expected_failures),
        "missing": one.missing,
        "unfinished": one.unfinished,
        "faults": sorted(one.faults),
        "seconds_saved": one.seconds_saved,
    }


def _shelf(shelf: Shelf) -> dict[str, object]:
    programs = [
        {
            "program": label.name,
            "program_id": program_id,
            "finished": not label.failed and not label.unfinished,
            "expected_failure": label.failed,
            "seconds_saved": label.seconds,
        }
        for program_id, label in shelf.labels.items()
    ]
    return {
        "folder": str(shelf.folder.root),
        "fingerprint": shelf.fingerprint.id,
        "device": shelf.fingerprint.device,
        "fields": shelf.fingerprint.fields,
        "size": shelf.size,
        "programs": programs,
        "unusable": shelf.unusable,
    }
