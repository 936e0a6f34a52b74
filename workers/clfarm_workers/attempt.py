"""One attempt at a job: hold the lease, build, upload, commit."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from clfarm.builds.build import Build
from clfarm.errors import ClfarmError, DamagedError, FarmError
from clfarm.farm import outbox
from clfarm.farm.connection import Farm
from clfarm.farm.jobs import Job, Lease
from clfarm.farm.store import in_parallel
from clfarm.programs.snapshot import Snapshot
from clfarm.records import decode
from clfarm.text import one_line
from clfarm_workers.builder import Builder, DriverChanged, Product
from clfarm_workers.child.nursery import Abandoned
from clfarm_workers.slots import Slot

T = TypeVar("T")
_log = logging.getLogger("clfarm")

# A finished compile may have taken an hour, so it is worth waiting out an outage.
_OUTAGE_SECONDS = 15 * 60
_MOST_CARRIED_TRIALS = 16


class Attempt:
    def __init__(
        self,
        farm: Farm,
        builder: Builder,
        lease: Lease,
        slot: Slot,
        stop: threading.Event,
        worker: str,
        lease_seconds: float,
    ) -> None:
        self._farm, self._builder, self._lease, self._slot = farm, builder, lease, slot
        self._stop, self._worker, self._lease_seconds = stop, worker, lease_seconds
        self._start = time.monotonic()
        self._beside = 0
        self._building = False

    def run(self) -> None:
        """Ends the job or hands it back. Raises only `DriverChanged`."""
        ended = threading.Event()
        threading.Thread(target=self._renew, args=(ended,), daemon=True).start()
        try:
            self._carry_out(self._job())
        except Abandoned:
            self._release("")
        except DriverChanged:
            self._release("")
            raise
        except Exception as error:
            fault = one_line(str(error) if isinstance(error, ClfarmError) else repr(error))
            expected = isinstance(error, ClfarmError | OSError)
            _log.error("%s: %s", self._lease.id, fault, exc_info=not expected)
            self._release(fault)
        finally:
            ended.set()

    def _job(self) -> Job:
        job = decode(Job, self._lease.record)
        device = self._builder.station.device
        if job.target in device.targets:
            device = device.aimed_at(job.target)
        if (job.id, job.fingerprint) != (self._lease.id, device.fingerprint.id):
            raise DamagedError("the job is not for this device")
        return job

    def _carry_out(self, job: Job) -> None:
        farm = self._farm
        product = None
        while True:
            indexed = self._persist(lambda: farm.index.find(job.fingerprint, [job.program_id])[0])
            wider = self._with_earlier_work(job, indexed)
            if product and product.build.covers(wider.sizes, wider.trials) | (
                not product.build.reusable
            ):
                build = product.build
            elif indexed and not job.terms.fresh and indexed.covers(job.sizes, job.trials):
                build = self._stamp(replace(indexed, id=job.id, reused=True))
                self._upload(Product(build, {}))
            else:
                product = self._build(
                    wider, self._persist(lambda: farm.store.snapshot(job.program_id))
                )
                self._upload(product)
                build = product.build
            # Outdated means that another job of this program got in first, perhaps with more sizes.
            outcome = self._persist(lambda: farm.jobs.commit(self._lease, build, indexed))  # noqa: B023
            if outcome != "outdated":
                break
        if outcome == "committed":
            _log.info("%s %s: %s", build.id, one_line(job.name), build.status)
            with contextlib.suppress(FarmError):
                outbox.mark(farm, build.id, build.encode())

    def _with_earlier_work(self, job: Job, indexed: Build | None) -> Job:
        """A rebuild must stay finished for whatever the binary that it replaces was."""
        if indexed is None or indexed.status != "ok":
            return job
        trials = job.trials
        if self._builder.station.device.fingerprint.driver.finishes_by_launch:
            earlier = [r.trial for r in indexed.trials if not r.problem and r.trial not in trials]
            trials = (*trials, *earlier[:_MOST_CARRIED_TRIALS])
        return replace(job, sizes=job.sizes | (indexed.sizes or job.sizes), trials=trials)

    def _build(self, job: Job, snapshot: Snapshot) -> Product:
        slot = self._slot
        if job.target:
            device = self._builder.station.device.aimed_at(job.target)
            self._persist(lambda: self._farm.store.put_device(device))
        with slot.held(), slot.alone() if job.terms.repeat > 1 else contextlib.nullcontext():
            self._beside, self._building = slot.others(), True
            product = self._builder.build(job, snapshot, self._stop, slot.alone)
            self._beside, self._building = max(self._beside, slot.others()), False
        return product._replace(build=self._stamp(replace(product.build, beside=self._beside)))

    def _stamp(self, build: Build) -> Build:
        ended = self._lease.claimed + time.monotonic() - self._start
        return replace(build, ended=ended, attempt=self._lease.attempt, worker=self._worker)

    def _upload(self, product: Product) -> None:
        store = self._farm.store
        self._persist(lambda: in_parallel(store.put_blob, product.blobs.values()))
        self._persist(lambda: store.put_attempt(product.build, self._lease.token))

    def _persist(self, action: Callable[[], T]) -> T:
        deadline, pause = time.monotonic() + _OUTAGE_SECONDS, 0.1
        while True:
            try:
                return action()
            except FarmError as error:
                if time.monotonic() > deadline:
                    raise
                _log.warning("%s: %s; trying again", self._lease.id, error.cause)
            if self._stop.wait(pause := min(2 * pause, 3.0)):
                raise Abandoned("the build was stopped")

    def _renew(self, ended: threading.Event) -> None:
        """Only "this token is not yours" stops the build; a lost connection never does."""
        while not ended.wait(self._lease_seconds / 10):
            if self._building:
                self._beside = max(self._beside, self._slot.others())
            with contextlib.suppress(FarmError):
                if not self._farm.jobs.renew(self._lease, self._lease_seconds):
                    self._stop.set()
                    return

    def _release(self, fault: str) -> None:
        # If Redis is away, the lease runs out by itself.
        with contextlib.suppress(FarmError):
            self._farm.jobs.release(self._lease, fault)
