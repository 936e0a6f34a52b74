"""The words for devices, diagnostics and disagreements, alike on a terminal and in a report."""

from collections.abc import Iterable

from clfarm.text import one_line
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.result import Disagreement, Message, Row


def device_titles(rows: Iterable[Row]) -> dict[str, str]:
    """Each device's name by its fingerprint, which is added where two share a name."""
    names = {row.entry.fingerprint: row.device.title for row in rows}
    shared = list(names.values())
    return {key: f"{n} {key[:8]}" if shared.count(n) > 1 else n for key, n in names.items()}


def evidence(device: Device) -> str | None:
    """How far the builds of a device that the farm lacks were taken."""
    if device.fingerprint.is_family:
        return "loaded" if device.runs else "only assembled"
    return "offline" if device.fingerprint.offline else None


def diagnostic(message: Message) -> str:
    place = ":".join(str(part) for part in (message.file, message.line, message.column) if part)
    lines = [one_line(f"{place}{': ' if place else ''}{message.severity}: {message.message}")]
    if message.source is not None:
        lines.append(f"  {message.line:>4} | {message.source}")
    return "\n".join(lines)


def disagreement(found: Disagreement) -> str:
    devices = " and ".join(found.devices)
    return one_line(f"{found.kernel} of {found.program} on {devices}: {found.message}")
