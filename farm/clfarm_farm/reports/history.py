"""Following each device back through earlier readings, across upgrades of its driver."""

from collections.abc import Collection, Mapping, Sequence

from clfarm.devices.fingerprint import Fingerprint
from clfarm_farm.reports.readings import Reading, Readings


class History:
    def __init__(self, earlier: Sequence[Readings], now: Readings) -> None:
        """`earlier` has the oldest first."""
        self.earlier, self.now = earlier, now
        self._places = [{r.place: r for r in night.readings} for night in earlier]
        self._past = {key: self._trace_back(device) for key, device in now.devices.items()}

    def past_fingerprints(self, fingerprint_id: str) -> list[Fingerprint | None]:
        """What one of today's devices was on each earlier night; None where it was not there."""
        return self._past[fingerprint_id]

    def before(self, fingerprint_id: str) -> Fingerprint | None:
        """What the device was when it was last seen."""
        return next(filter(None, reversed(self.past_fingerprints(fingerprint_id))), None)

    def series(self, program: str, fingerprint_id: str) -> list[Reading | None]:
        """The program on that device on each earlier night."""
        return [
            places.get((program, device.id)) if device else None
            for places, device in zip(
                self._places, self.past_fingerprints(fingerprint_id), strict=True
            )
        ]

    def _trace_back(self, device: Fingerprint) -> list[Fingerprint | None]:
        past: list[Fingerprint | None] = []
        later: Collection[str] = self.now.devices
        for night in reversed(self.earlier):
            built = {reading.fingerprint for reading in night.readings}
            present = {key: known for key, known in night.devices.items() if key in built}
            past.append(found := _predecessor(device, present, later))
            if found:
                device, later = found, present
        return past[::-1]


def _predecessor(
    device: Fingerprint, then: Mapping[str, Fingerprint], later: Collection[str]
) -> Fingerprint | None:
    """Itself, or else its like under another driver: by choice one that has since gone."""
    if device.id in then:
        return device
    alike = [other for other in then.values() if other.same_device(device)]
    return min(alike, key=lambda other: other.id in later, default=None)
