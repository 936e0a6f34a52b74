"""What an install did, and what is installed, per device."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from clfarm.binaries.installation import Installation
from clfarm.binaries.inventory import DeviceFolder
from clfarm.devices.discovery import Discovered
from clfarm.text import count, one_line, some
from clfarm.units import format_bytes, format_seconds
from clfarm_cli.views.output import print_json, print_table, say

_NO_MANIFEST = "it has no manifest; publish the program again, or record it if it uses __FILE__"


def print_installations(done: Sequence[Installation], folder: Path, *, as_json: bool) -> None:
    if as_json:
        print_json({"folder": str(folder), "devices": list(map(_installation, done))})
        return
    if not done:
        say("No OpenCL device was found, or none matches, so nothing was installed.")
    for one in done:
        parts = [f"installed {count(len(one.installed), 'binary', 'binaries')}"]
        parts += [f"{len(one.built)} built here"] if one.built else []
        parts += [f"{len(one.present)} already installed"] if one.present else []
        for family, number in Counter(one.from_family.values()).items():
            parts.append(f"{number} from family {family}")
        if one.expected_failures:
            parts.append(count(len(one.expected_failures), "expected failure"))
        if one.seconds_saved:
            parts.append(f"{format_seconds(one.seconds_saved)} of compiling saved")
        family = f" ({one.family})" if one.family else ""
        say(one_line(f"{one.fingerprint.device}{family}: {', '.join(parts)}"))
        print_reasons("not installed", one.missing)
        print_reasons("unfinished", one.unfinished)
        print_reasons(
            "only for Python and clfarm run", dict.fromkeys(one.without_manifest, _NO_MANIFEST)
        )


def print_reasons(kind: str, reasons: Mapping[str, str]) -> None:
    """A line for each reason, with the programs that share it."""
    names = defaultdict(list)
    for name, reason in sorted(reasons.items()):
        names[reason].append(name)
    for reason, listed in names.items():
        say(one_line(f"  {kind}: {some(listed)}: {reason}"))


def print_device_folders(
    found: Sequence[DeviceFolder],
    here: Discovered,
    pruned: Sequence[DeviceFolder],
    *,
    as_json: bool,
) -> None:
    def state(part: DeviceFolder) -> str:
        return "pruned" if part in pruned else "gone" if part.gone(here) else "here"

    if as_json:
        print_json({"devices": [_device_folder(part) | {"state": state(part)} for part in found]})
        return
    if not found:
        say("Nothing is installed.")
    for folder in dict.fromkeys(part.folder for part in found):
        say(one_line(str(folder.root)))
        rows = [
            (
                *(part.fingerprint.id[:8], part.fingerprint.device),
                part.fingerprint.fields.get("driver", ""),
                *(part.family.name if part.family else "-", state(part)),
                format_bytes(part.size),
                some(sorted(label.name for label in part.labels.values())),
            )
            for part in found
            if part.folder == folder
        ]
        print_table(
            ("fingerprint", "device", "driver", "family", "state", "size", "programs"), rows
        )
    for reason in (reason for part in found if part not in pruned for reason in part.unusable):
        say(one_line(reason))
    if not pruned and any(part.gone(here) for part in found):
        say(
            "No device here can use the binaries marked gone. To delete them, add --prune"
            " (and --dest, for a folder of CLFARM_PATH)."
        )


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
        "family": one.family,
        "without_manifest": sorted(one.without_manifest),
        "from_family": one.from_family,
    }


def _device_folder(part: DeviceFolder) -> dict[str, object]:
    programs = [
        {
            "program": label.name,
            "program_id": program_id,
            "finished": not label.failed and not label.unfinished,
            "expected_failure": label.failed,
            "seconds_saved": label.seconds,
        }
        for program_id, label in part.labels.items()
    ]
    return {
        "folder": str(part.folder.root),
        "fingerprint": part.fingerprint.id,
        "device": part.fingerprint.device,
        "fields": part.fingerprint.fields,
        "family": part.family and part.family.name,
        "size": part.size,
        "programs": programs,
        "unusable": part.unusable,
    }
