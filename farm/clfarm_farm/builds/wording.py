"""The words for devices, builds and compilers' messages, alike on a terminal and on a page."""

from collections.abc import Iterable, Sequence

from clfarm.devices.build_logs import with_user_paths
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


def status(row: Row) -> str:
    """The build's status, unless that alone would mislead."""
    if row.build.status == "ok" and not row.acceptable:
        return "problem"
    if row.build.status == "failed" and row.acceptable:
        return "fails, as expected"
    return row.build.status


def log_text(data: bytes, paths: Sequence[str]) -> str:
    return with_user_paths(data.decode(errors="backslashreplace"), paths)


def diagnostic(message: Message) -> str:
    place = ":".join(str(part) for part in (message.file, message.line, message.column) if part)
    lines = [one_line(f"{place}{': ' if place else ''}{message.severity}: {message.message}")]
    if message.source is not None:
        lines.append(f"  {message.line:>4} | {message.source}")
    return "\n".join(lines)


def disagreement(found: Disagreement) -> str:
    devices = " and ".join(found.devices)
    return one_line(f"{found.kernel} of {found.program} on {devices}: {found.message}")
