"""Writing a recording while the application runs, so that a crash loses next to nothing."""

from typing import NamedTuple

from clfarm.errors import ClfarmError
from clfarm.files import FILE_TIME_STEP
from clfarm.intercept.build_call import BuildCall, Devices
from clfarm.intercept.recorded_program import Recorded, Use
from clfarm.intercept.recording import Recording
from clfarm.intercept.stats import Stats
from clfarm.programs.reading import TEXT_NAME
from clfarm.programs.sizes import LocalSize, Sizes, divides, parse_size


class Built(NamedTuple):
    recorded: Recorded
    devices: Devices


class _LeftToDriver(NamedTuple):
    """A launch with no local size."""

    built: Built
    kernel: str
    global_size: LocalSize


class Recorder:
    def __init__(self, recording: Recording, stats: Stats) -> None:
        recording.create()
        self._recording = recording
        self._stats = stats
        self._started = stats.started - FILE_TIME_STEP
        self._left: list[_LeftToDriver] = []

    def built(self, call: BuildCall, outcome: bytes) -> Built | None:
        """What its launches belong to, if it can have any."""
        failed = outcome == b"failed"
        if call.snapshot is None or (call.refusal and not failed):
            why = call.refusal or call.obstacle
            self._stats.warnings.append(f"{call.name} is not recorded: {why}")
            return None
        uses = tuple(Use.on(device, failed=failed) for device in call.devices.fingerprints)
        name = "source" if call.name == TEXT_NAME else call.name
        recorded = Recorded(name, call.snapshot, uses)
        compiled = outcome in (b"built", b"loaded")
        # A build that never ended says nothing against what an earlier run found.
        if self._add(recorded, only_new=not compiled and not failed):
            self._stats.recorded.append(call.snapshot.id)
        return Built(recorded, call.devices) if compiled else None

    def launched(self, built: Built, kernel: str, local: str, whole: str, offset: str) -> None:
        if not local and (size := _size(whole)):
            self._left.append(_LeftToDriver(built, kernel, size))
        sizes = (size,) if (size := _size(local)) else ()
        launch = Sizes(kernels={kernel: sizes}, offset=(kernel,) if offset else ())
        self._add(built.recorded.with_sizes(launch))

    def finish(self) -> None:
        """Add the local sizes that drivers chose. They are known once the launches have run."""
        known: dict[int, dict[str, set[LocalSize]]] = {}
        added: set[tuple[int, str, LocalSize]] = set()
        for built, kernel, whole in self._left:
            driver = built.devices.driver
            if not driver.specialises:
                continue
            if id(built) not in known:
                known[id(built)] = driver.launched_sizes(built.devices.environ, self._started)
            # Another program may have a kernel of the same name.
            sizes = [size for size in known[id(built)].get(kernel, ()) if divides(size, whole)]
            if not sizes:
                self._stats.generic.append(
                    f"{kernel} will run generic code, as the driver's cache does not show the"
                    " local size that it chose"
                )
            for size in sizes:
                if (id(built), kernel, size) not in added:
                    added.add((id(built), kernel, size))
                    self._add(built.recorded.with_sizes(Sizes(kernels={kernel: (size,)})))

    def _add(self, recorded: Recorded, *, only_new: bool = False) -> bool:
        try:
            self._recording.add(recorded, only_new=only_new)
        except (ClfarmError, OSError) as error:
            self._stats.errors.append(f"the recording is incomplete: {error}")
            return False
        return True


def _size(text: str) -> LocalSize | None:
    try:
        return parse_size(text)
    except ClfarmError:
        return None
