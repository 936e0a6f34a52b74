"""What an install did, per device."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from clfarm.runtime.installation import Installation
from clfarm.text import count, one_line
from clfarm.units import format_seconds
from clfarm_cli.output import print_json, say


def print_installations(done: Sequence[Installation], folder: Path, *, as_json: bool) -> None:
    if as_json:
        devices = [
            {name: value for name, value in vars(one).items() if name[0] != "_"}
            | {"fingerprint": one.fingerprint.id, "device": one.fingerprint.device, "folder": None}
            for one in done
        ]
        print_json({"folder": str(folder), "devices": devices})
        return
    for one in done:
        parts = [f"installed {count(len(one.installed), 'binary', 'binaries')}"]
        parts += [f"{len(one.present)} there already"] if one.present else []
        if one.seconds_saved:
            parts.append(f"{format_seconds(one.seconds_saved)} of compiling saved")
        say(one_line(f"{one.fingerprint.device}: {', '.join(parts)}"))
        for kind, reasons in (("not installed", one.missing), ("unfinished", one.unfinished)):
            names = defaultdict(list)
            for name, reason in reasons.items():
                names[reason].append(name)
            for reason, listed in names.items():
                more = f" and {len(listed) - 3} more" if listed[3:] else ""
                say(one_line(f"  {kind}: {', '.join(listed[:3])}{more}: {reason}"))
