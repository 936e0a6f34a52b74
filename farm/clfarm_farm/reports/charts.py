"""The numbers behind the page's charts: each build over the nights, and where drivers changed."""

from collections.abc import Sequence
from typing import Any

from clfarm.devices.fingerprint import Fingerprint
from clfarm.text import one_line
from clfarm_farm.builds.result import Row
from clfarm_farm.reports.history import History


def trends(history: History, rows: Sequence[Row]) -> dict[str, Any] | None:
    """Devices and builds are in the order of `rows`. None while there is only one night."""
    if not history.earlier:
        return None
    now = history.now
    tonight = {reading.place: reading for reading in now.readings}
    milliseconds, registers = [], []
    for row in rows:
        place = (row.entry.name, row.entry.fingerprint)
        series = [*history.series(*place), tonight.get(place)]
        seconds = (reading.build_seconds if reading else None for reading in series)
        milliseconds.append([None if s is None else round(1000 * s) for s in seconds])
        used = [reading.registers if reading else None for reading in series]
        registers.append(used if any(used) else [])
    devices = dict.fromkeys(row.entry.fingerprint for row in rows)
    return {
        "nights": [night.created for night in (*history.earlier, now)],
        "drivers": [
            _driver_changes([*history.past_fingerprints(key), now.devices[key]]) for key in devices
        ],
        "milliseconds": milliseconds,
        "registers": registers,
    }


def _driver_changes(fingerprints: Sequence[Fingerprint | None]) -> list[tuple[int, str]]:
    marks, last = [], None
    for night, device in enumerate(fingerprints):
        if device and last and device.id != last.id:
            marks.append((night, one_line(device.differences(last)[0])))
        last = device or last
    return marks
