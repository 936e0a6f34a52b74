"""Comparing a submission's readings with those before it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from clfarm_farm.reports.changes import (
    Cause,
    Change,
    ChangeKind,
    Comparison,
    DeviceChange,
    cause_of,
)
from clfarm_farm.reports.history import History
from clfarm_farm.reports.readings import Reading, Usage
from clfarm_farm.reports.timings import Repeat, timing_changes

Repeats = Mapping[tuple[str, str], Repeat]
"""By program and fingerprint."""


def compare(history: History, threshold: float, repeats: Repeats | None = None) -> Comparison:
    """Each build against the last of its kind that ran, so a night without it hides nothing."""
    now = history.now
    changes = list(_removed(history))
    for new in now.readings:
        earlier = list(filter(None, history.series(*new.place)))
        before = history.before(new.fingerprint)
        if earlier:
            changes += _status_changes(earlier[-1], new)
        else:
            cause: Cause = "driver"
            if before:
                cause = "source" if before.id == new.fingerprint else "both"
            changes += _arrival_changes(new, cause)
        # A commit that mends a build may also make it spill, or slow.
        compiled = [reading for reading in earlier if reading.status == "ok"]
        if compiled and new.status == "ok":
            cause = cause_of(compiled[-1], new)
            changes += _warning_changes(compiled[-1].warnings, new, cause)
            changes += _resource_changes(compiled[-1].kernels, new, cause)
            repeat = Repeat(new) if now.repeated else (repeats or {}).get(new.place)
            changes += timing_changes(compiled, new, threshold, repeat)
    order = get_args(ChangeKind)
    changes.sort(key=lambda change: (order.index(change.kind), change.program))
    against = history.earlier[-1].submission
    return Comparison(against, tuple(changes), tuple(_device_changes(history)))


def _status_changes(old: Reading, new: Reading) -> Iterator[Change]:
    cause = cause_of(old, new)
    if new.acceptable:
        if not old.acceptable:
            yield Change("fixed", *new.place, cause, f"it had failed with: {_why(old)}")
        return
    added = _added(old.errors, new.errors)
    # Another driver may word the same error in its own way.
    same_words = old.fingerprint == new.fingerprint
    if old.acceptable:
        yield Change("newly-failing", *new.place, cause, _why(new))
    elif added and (same_words or old.status != new.status or len(new.errors) > len(old.errors)):
        yield Change("new-error", *new.place, cause, added[0])
    else:
        yield Change("still-failing", *new.place, cause, _why(new))


def _arrival_changes(new: Reading, cause: Cause) -> Iterator[Change]:
    """For a program or a device with no past."""
    if not new.acceptable:
        yield Change("newly-failing", *new.place, cause, _why(new))
    elif cause != "driver":
        yield from _warning_changes((), new, cause)
        yield from _resource_changes((), new, cause)


def _warning_changes(old: Sequence[str], new: Reading, cause: Cause) -> Iterator[Change]:
    for warning in _added(old, new.warnings):
        yield Change("new-warning", *new.place, cause, warning)


def _resource_changes(old: Sequence[Usage], new: Reading, cause: Cause) -> Iterator[Change]:
    known = {usage.kernel: usage for usage in old}
    for usage in new.kernels:
        before = known.get(usage.kernel, Usage(usage.kernel, spill_bytes=0))
        was, now = before.spill_bytes, usage.spill_bytes
        if was is not None and now is not None and was != now:
            kind: ChangeKind = "more-spills" if now > was else "fewer-spills"
            detail = f"spills of {usage.kernel}: {was:,} to {now:,} bytes"
            yield Change(kind, *new.place, cause, detail, was, now)
        was, now = before.registers, usage.registers
        if was is not None and now is not None and was != now:
            detail = f"registers of {usage.kernel}: {was} to {now}"
            yield Change("registers", *new.place, cause, detail, was, now)


def _removed(history: History) -> Iterator[Change]:
    now = history.now
    asked = {*(reading.place for reading in now.readings), *now.unbuilt}
    for key in now.devices:
        if before := history.past_fingerprints(key)[-1]:
            for old in history.earlier[-1].readings:
                if old.fingerprint == before.id and (old.program, key) not in asked:
                    yield Change("removed", old.program, key, "source", "it is no longer built")


def _device_changes(history: History) -> Iterator[DeviceChange]:
    now = history.now
    built = {reading.fingerprint for reading in now.readings}
    for key, device in now.devices.items():
        before = history.before(key)
        if key in built and before is None:
            yield DeviceChange("joined", key, device.device, "it is new, and has no history")
        elif key in built and before and before.id != key:
            yield DeviceChange("driver", key, device.device, "; ".join(device.differences(before)))
    for key, device in history.earlier[-1].devices.items():
        if not any(map(device.same_device, now.devices.values())):
            yield DeviceChange("gone", key, device.device, "the farm no longer builds for it")


def _added(old: Sequence[str], new: Sequence[str]) -> list[str]:
    return list(Counter(new) - Counter(old))


def _why(reading: Reading) -> str:
    return reading.errors[0] if reading.errors else reading.status
