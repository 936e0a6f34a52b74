"""A job's compile, and what its family needs beside it: a front end's output, and a self-test."""

import contextlib
import logging
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from clfarm.errors import DamagedError
from clfarm.programs.snapshot import Snapshot
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.jobs import Job, Lease
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.verdict import Need, judge
from clfarm_workers.builder import family_builds
from clfarm_workers.builder.builder import Builder
from clfarm_workers.builder.child_runner import Product
from clfarm_workers.builder.cores import Cores
from clfarm_workers.builder.self_test_build import self_test_job, self_test_program
from clfarm_workers.sandbox.interface import Abandoned, WorkerFault
from clfarm_workers.worker.slots import Slot

_log = logging.getLogger("clfarm")

# Long enough for the jobs of a program's other families, which are next in the queue.
_FRONT_END_SECONDS = 60.0
# How soon a build notices that the bucket has lost its self-test.
_SELF_TEST_SECONDS = 60.0
_POLL_SECONDS, _OTHERS_POLL_SECONDS = 0.1, 0.5


class _FrontEnd(NamedTuple):
    product: Product
    asked: object
    made: float
    """No later than its compile ended, by Redis's clock."""
    until: float


@dataclass
class SharedWork:
    """What the jobs of one process do once for all."""

    described: set[str] = field(default_factory=set)
    """The fingerprints whose device record is in the bucket."""
    self_tested: dict[str, float] = field(default_factory=dict)
    """When each fingerprint's self-test was last found in the bucket, or tried."""
    front_ends: dict[str, _FrontEnd] = field(default_factory=dict)
    locks: weakref.WeakValueDictionary[str, threading.Lock] = field(
        default_factory=weakref.WeakValueDictionary
    )
    guard: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class Compilation:
    farm: Farm
    worker: str
    lease: Lease
    builder: Builder
    shared: SharedWork
    slot: Slot
    stop: threading.Event
    with_retries: Callable[[Callable[[], Any]], Any]
    """Makes a request to a server through any outage."""
    beside: int = 0
    building: bool = False

    def run(self, job: Job, device: Device) -> Product:
        fingerprint, store = device.fingerprint, self.farm.store
        if job.target or (job.family and fingerprint.id not in self.shared.described):
            self.with_retries(lambda: store.put_device(device))
            self.shared.described.add(fingerprint.id)
        product = self._make(job, lambda: self.with_retries(lambda: store.snapshot(job.program_id)))
        return product._replace(build=replace(product.build, beside=self.beside))

    @contextlib.contextmanager
    def as_front_end(self, program_id: str) -> Iterator[None]:
        """The jobs that assemble this program wait for the real device's, and then use that."""
        with self._exclusive(program_id):
            with self.shared.guard:
                self.shared.front_ends.pop(program_id, None)
            yield

    def provide_self_test(self, device: Device) -> None:
        """It must be in the bucket before a build that needs it is indexed."""
        store, tested, name = self.farm.store, self.shared.self_tested, device.fingerprint.id
        with self._exclusive(name):
            if time.monotonic() < tested.get(name, -math.inf) + _SELF_TEST_SECONDS:
                return
            if not self.with_retries(lambda: store.self_test(device, latest_only=True)) and (
                why := self._self_test(device)
            ):
                _log.warning("%s serves no family, as its self-test fails: %s", device.title, why)
            tested[name] = time.monotonic()

    def watch_others(self) -> None:
        if self.building:
            self.beside = max(self.beside, self.slot.others())

    @contextlib.contextmanager
    def _exclusive(self, name: str) -> Iterator[None]:
        """Nobody waits here with a slot in hand, since the one that it waits for may need it."""
        with self.shared.guard:
            lock = self.shared.locks.setdefault(name, threading.Lock())
        if not lock.acquire(blocking=False):
            self.slot.give_back()
            while not lock.acquire(timeout=_POLL_SECONDS):
                if self.stop.is_set():
                    raise Abandoned()
        try:
            yield
        finally:
            lock.release()

    def _make(self, job: Job, snapshot: Callable[[], Snapshot]) -> Product:
        builder, slot = self.builder, self.slot
        build: Callable[[threading.Event, Cores], Product]
        if not job.family:
            build = partial(builder.build, job, snapshot(), submission=self.lease.submission)
        elif builder.local.routes[job.family].assembler:
            build = partial(family_builds.assemble, builder, job, self._front_end(job, snapshot))
        else:
            build = partial(family_builds.build_variant, builder, job, snapshot())
        with slot.held(), slot.alone() if job.terms.repeat > 1 else contextlib.nullcontext():
            self.beside, self.building = slot.others(), True
            product = build(self.stop, slot)
            self.watch_others()
            self.building = False
        return product

    def _front_end(self, job: Job, snapshot: Callable[[], Snapshot]) -> Product:
        """The real device's build. A job of that device holds the same lock until it has ended."""
        terms = replace(job.terms, repeat=1)
        own = replace(job, fingerprint=job.queue, family=None, terms=terms)
        asked, known = (job.trials, terms), self.shared.front_ends
        # A rebuild may get here before the real device's does, or be asked for without it.
        since = self.lease.queued if job.terms.fresh else 0.0
        with self._exclusive(job.program_id):
            with self.shared.guard:
                for old in [name for name in known if known[name].until < time.monotonic()]:
                    del known[old]
                kept = known.get(job.program_id)
                if kept and kept.asked == asked and kept.made >= since:
                    return kept.product
            self._await_other_workers(own)
            stored = self._stored_front_end(own, since)
            product = stored or self._make(own, snapshot)
            made = stored.build.ended if stored else self.lease.claimed
            until = time.monotonic() + _FRONT_END_SECONDS
            with self.shared.guard:
                known[job.program_id] = _FrontEnd(product, asked, made, until)
            return product

    def _await_other_workers(self, own: Job) -> None:
        """Until none runs the real device's job. Our own would be waiting for the lock we hold."""
        while any(
            (one.fingerprint, one.program_id) == (own.fingerprint, own.program_id)
            and one.worker != self.worker
            for one in self.with_retries(self.farm.jobs.running)
        ):
            self.slot.give_back()
            if self.stop.wait(_OTHERS_POLL_SECONDS):
                raise Abandoned()

    def _stored_front_end(self, own: Job, since: float) -> Product | None:
        farm = self.farm
        (build,) = self.with_retries(lambda: farm.index.find(own.fingerprint, [own.program_id]))
        need = Need(own.sizes, own.trials, self.builder.local.device.finishing)
        if not judge(build, need).reusable or build.macros is None or build.ended < since:
            return None
        with contextlib.suppress(DamagedError):
            unused = {build.binary} if build.intermediate else set()
            blobs = {
                b: self.with_retries(partial(farm.read, build, b)) for b in {*build.blobs} - unused
            }
            return Product(build, blobs)
        return None

    def _self_test(self, device: Device) -> str | None:
        """Build and store it, or say why not. A fault here must not cost the job its compile."""
        try:
            build, _ = product = self._make(self_test_job(device), self_test_program)
        except (WorkerFault, OSError) as error:
            return str(error)
        if build.status != "ok":
            return next(iter(build.diagnostics), build).message or build.status
        self.with_retries(lambda: self.farm.store.put_self_test(device, product.binary.code))
        return None
