"""One attempt at a job: hold the lease, build, upload, commit."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from clfarm.errors import ClfarmError, DamagedError, FarmError
from clfarm.records import decode
from clfarm.text import one_line
from clfarm_farm.backend import outbox
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.jobs import Job, Lease
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.verdict import Need, judge, passed_before
from clfarm_workers import drivers
from clfarm_workers.builder.builder import Builder
from clfarm_workers.builder.child_runner import DriverChanged, Product
from clfarm_workers.sandbox.interface import Abandoned, WorkerFault
from clfarm_workers.sandbox.native import system
from clfarm_workers.worker.compilation import Compilation, SharedWork
from clfarm_workers.worker.slots import Slot
from clfarm_workers.worker.worker_config import WorkerConfig, file_states

T = TypeVar("T")
_log = logging.getLogger("clfarm")

# A finished compile may have taken an hour, so it is worth waiting out an outage.
_OUTAGE_SECONDS = 15 * 60
# Before the compile there is nothing to lose, and another machine may reach the servers.
_FETCH_LEASES = 4
_MOST_CARRIED_TRIALS = 16


class Attempt:
    def __init__(
        self,
        farm: Farm,
        config: WorkerConfig,
        builder: Builder,
        shared: SharedWork,
        lease: Lease,
        slot: Slot,
        stop: threading.Event,
    ) -> None:
        self._farm, self._config = farm, config
        self._lease, self._slot, self._stop = lease, slot, stop
        self._start = time.monotonic()
        self._patience = _FETCH_LEASES * config.lease_seconds
        self._compilation = Compilation(
            farm, config.worker, lease, builder, shared, slot, stop, self._with_retries
        )

    def run(self) -> None:
        """End the job or hand it back. Raises `WorkerFault` if the next would fare no better."""
        ended = threading.Event()
        threading.Thread(target=self._renew, args=(ended,), daemon=True).start()
        try:
            job = self._job()
            is_front_end = self._config.local.device.assembles and not job.family
            front_end = self._compilation.as_front_end(job.program_id)
            with front_end if is_front_end else contextlib.nullcontext():
                self._carry_out(job)
        except Abandoned:
            # A worker that is asked to stop is no fault of the job's; one that is killed may be.
            killed = system.has_died(self._config.supervisor)
            self._release(f"its worker, {self._config.worker}, was killed" if killed else "")
        except DriverChanged:
            self._release("")
            raise
        except Exception as error:
            fault = one_line(str(error) if isinstance(error, ClfarmError) else repr(error))
            expected = isinstance(error, ClfarmError | OSError)
            _log.error("%s: %s", one_line(self._lease.id), fault, exc_info=not expected)
            self._release(fault)
            if isinstance(error, WorkerFault | FarmError | OSError):
                raise WorkerFault(fault) from error
        finally:
            ended.set()

    def _job(self) -> Job:
        job = decode(Job, self._lease.record)
        if (job.id, job.fingerprint) != (self._lease.id, self._device(job).fingerprint.id):
            other = "; all workers of a device must have the same assemblers" if job.family else ""
            raise DamagedError(f"the job is for another fingerprint{other}")
        return job

    def _device(self, job: Job) -> Device:
        device = self._config.local.device
        if job.target not in (device.targets or [None]) or job.family not in (
            None,
            *device.families,
        ):
            raise DamagedError("the job names a target that this device does not have")
        if job.family:
            return device.for_family(job.family)
        return device.for_target(job.target) if job.target else device

    def _carry_out(self, job: Job) -> None:
        """Go round again only if another job of the program, perhaps a wider one, ended first."""
        product, outcome = None, "outdated"
        while outcome == "outdated":
            indexed = self._indexed(job)
            product = self._answer(job, indexed, product)
            outcome = self._commit(product, indexed)
            verdict = product.build.status if outcome == "committed" else outcome
            _log.info("%s %s: %s", job.id, one_line(job.name), verdict)

    def _indexed(self, job: Job) -> Build | None:
        return self._with_retries(
            lambda: self._farm.index.find(job.fingerprint, [job.program_id])[0]
        )

    def _answer(self, job: Job, indexed: Build | None, earlier: Product | None) -> Product:
        """The cheapest that will do: our own earlier compile, the indexed build, or a new one."""
        device = self._config.local.device

        def answers(build: Build, asked: Job) -> bool:
            return judge(build, Need(asked.sizes, asked.trials, device.finishing)).reusable

        wider = with_earlier_work(job, indexed, drivers.of(device.fingerprint))
        if not earlier or (earlier.build.conclusive and not answers(earlier.build, wider)):
            if indexed and not job.terms.fresh and answers(indexed, job):
                return Product(self._stamp(replace(indexed, id=job.id, reused=True)), {})
            earlier = self._compile(wider)
        inherited = passed_before(earlier.build, indexed)
        return earlier._replace(build=replace(earlier.build, passed_before=inherited))

    def _compile(self, job: Job) -> Product:
        product, local = self._compilation.run(job, self._device(job)), self._config.local
        # A child checks a real device's fingerprint itself; an offline compiler tells it nothing.
        if local.compiler and file_states(local.files) != self._config.files:
            raise DriverChanged("the compiler was replaced")
        self._patience = _OUTAGE_SECONDS
        if product.build.conclusive and product.build.macros is not None:
            self._compilation.provide_self_test(self._device(job))
        return product._replace(build=self._stamp(product.build))

    def _stamp(self, build: Build) -> Build:
        ended = self._lease.claimed + time.monotonic() - self._start
        return replace(build, ended=ended, attempt=self._lease.attempt, worker=self._config.worker)

    def _commit(self, product: Product, indexed: Build | None) -> str:
        """Upload, commit in Redis, then mark in S3: what Redis says has ended is there to read."""
        farm, build = self._farm, product.build
        self._slot.give_back()
        with farm.pins() as pins:
            self._with_retries(
                lambda: pins.add([build.program_id, *(b.sha256 for b in build.blobs)])
            )
            self._with_retries(lambda: in_parallel(farm.store.put_blob, product.blobs.values()))
            self._with_retries(lambda: farm.store.put_attempt(build, self._lease.token))
            outcome = self._with_retries(lambda: farm.jobs.commit(self._lease, build, indexed))
        if outcome == "committed":
            # Should this fail, the record waits in the outbox for any worker.
            with contextlib.suppress(FarmError):
                outbox.mark(farm, build.id, build.encode())
        return outcome

    def _with_retries(self, action: Callable[[], T]) -> T:
        """Try through an outage, while others have our slot."""
        deadline, pause = time.monotonic() + self._patience, 0.1
        while True:
            try:
                return action()
            except FarmError as error:
                self._slot.give_back()
                if time.monotonic() > deadline:
                    raise
                _log.warning("%s: %s; trying again", self._lease.id, error.cause)
            if self._stop.wait(pause := min(2 * pause, 3.0)):
                raise Abandoned()

    def _renew(self, ended: threading.Event) -> None:
        """Only "this token is not yours" stops the build; a lost connection never does."""
        seconds = self._config.lease_seconds
        while not ended.wait(seconds / 10):
            with contextlib.suppress(FarmError):
                if not self._farm.jobs.renew(self._lease, seconds):
                    self._stop.set()
                    return
            with contextlib.suppress(OSError):
                self._compilation.watch_others()

    def _release(self, fault: str) -> None:
        # If Redis is away, the lease runs out by itself.
        with contextlib.suppress(FarmError):
            self._farm.jobs.release(self._lease, fault)


def with_earlier_work(job: Job, indexed: Build | None, driver: drivers.Toolchain) -> Job:
    """A rebuild must stay finished for whatever the binary that it replaces was."""
    if indexed is None or indexed.status != "ok":
        return job
    trials = job.trials
    # After a fallback, the same trials must pass before a finished binary is served again.
    if driver.finishes_by_launch or indexed.fallback:
        earlier = [r.trial for r in indexed.trials if not r.problem and r.trial not in trials]
        trials = (*trials, *earlier[:_MOST_CARRIED_TRIALS])
    return replace(job, sizes=job.sizes | (indexed.sizes or job.sizes), trials=trials)
