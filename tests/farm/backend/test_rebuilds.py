"""Properties of any history of rebuilds, through the real index, worker's attempt and install.

Only the compiler is a model, since a real one cannot be made to fail on cue. Each of its binaries
spells out what it really holds, so the checks need none of the product's own verdicts.
"""

import json
import os
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from clfarm.binaries.binary_source import Item, Offer, UnavailableError
from clfarm.binaries.folder import Folder
from clfarm.binaries.installation import Installation, install_from
from clfarm.programs.scan import scan
from clfarm.programs.sizes import Sizes
from clfarm.records import Blob
from clfarm_farm.backend import submitting
from clfarm_farm.builds.build import Build, Timing
from clfarm_farm.builds.kernel import Kernel
from clfarm_farm.builds.request import Request, Terms
from clfarm_farm.builds.trial import Trial, TrialResult
from clfarm_farm.releases.farm_source import FarmSource
from clfarm_farm.releases.index_catalog import IndexCatalog
from clfarm_workers.builder.child_runner import Product
from clfarm_workers.builder.local_device import LocalDevice, Setup
from clfarm_workers.worker.attempt import Attempt
from clfarm_workers.worker.compilation import SharedWork
from clfarm_workers.worker.slots import Slot
from clfarm_workers.worker.worker_config import WorkerConfig
from tests.support.jobs import CARD, announce
from tests.support.kernels import writes

KERNELS = ("a", "b")
TRIALS = (Trial("a", (64,)), Trial("b", (64,)))
MISHAPS = ("rejected", "crashed", "killed while finishing", "refused", "trial timed out", "wrong")

extents = st.sets(st.sampled_from([8, 16, 32])).map(lambda xs: tuple((x, 1, 1) for x in sorted(xs)))
by_kernel = st.dictionaries(st.sampled_from(KERNELS), extents)
offsets = st.sets(st.sampled_from(KERNELS)).map(sorted).map(tuple)
declared = st.builds(Sizes, extents, by_kernel)
recorded = st.builds(Sizes, st.just(()), by_kernel, offsets, st.just(True))


class Step(NamedTuple):
    sizes: Sizes
    trials: tuple = ()
    rebuild: bool = False
    outcome: str = "well"


steps = st.builds(
    Step,
    declared | recorded,
    st.lists(st.sampled_from(TRIALS), unique=True).map(tuple),
    st.booleans(),
    st.just("well") | st.sampled_from(MISHAPS),
)


def versions(sizes):
    """Every kernel's generic code, and what an application with these sizes launches."""
    launched = [kernel for kernel in KERNELS if not sizes.observed or kernel in sizes.kernels]
    return set(KERNELS) | {
        f"{kernel} {size} {offset}"
        for kernel in launched
        for size in sizes.kernels.get(kernel, sizes.program)
        for offset in {False, kernel in sizes.offset}
    }


class ModelCompiler:
    """Finishes for each local size, as PoCL does."""

    outcome = "well"

    def build(self, job, snapshot, stop, cores, submission):
        outcome, sizes = self.outcome, job.sizes
        build = Build(job.id, job.program_id, job.fingerprint, "ok", job.name)
        if outcome in ("rejected", "crashed"):
            return Product(replace(build, status=outcome.replace("rejected", "failed")), {})
        cause = {"trial timed out": "interrupted", "wrong": "mismatch"}.get(outcome)
        trials = tuple(TrialResult(trial, cause, cause=cause) for trial in job.trials)
        wrong = outcome == "wrong" and bool(trials)
        fallback = {"killed while finishing": "interrupted", "refused": "refused"}.get(outcome)
        fallback = "refused" if wrong else fallback
        truth = {"versions": sorted(versions(Sizes() if fallback else sizes)), "wrong": wrong}
        truth |= {"fallback": fallback, "passed": [r.trial.kernel for r in trials if not r.problem]}
        code = json.dumps(truth | {"id": job.id}).encode()
        build = replace(
            build,
            binary=Blob.of(code),
            timings={"compile": Timing(1.0, 1.0, 0)},
            kernels=tuple(map(Kernel, KERNELS)),
            trials=trials,
            sizes=sizes,
            fallback=fallback,
            generic=True,
            unfinished="it is not finished" if fallback else None,
        )
        return Product(build, {build.binary: code})


class History:
    def __init__(self, farm, scratch):
        self.farm, self.scratch, self.snapshot = farm, scratch, scan(writes(1))
        local = LocalDevice(CARD, Setup(None, {}), ())
        self.config = WorkerConfig(local, "here:1", os.getppid(), str(scratch), 1, 2**30, 60, {})
        announce(farm)

    def requests(self, step):
        request = Request("k", self.snapshot, step.sizes, step.trials, may_fail=True)
        return lambda fingerprint: [request]

    def submit(self, step):
        """Whether it had to be built."""
        terms, compiler = Terms(rebuild=step.rebuild), ModelCompiler()
        submitting.submit(self.farm, "test", self.requests(step), [CARD], terms)
        if lease := self.farm.jobs.claim(CARD.queue, "here:1", 60):
            compiler.outcome, stop = step.outcome, threading.Event()
            slot = Slot(self.scratch, 1, stop)
            Attempt(self.farm, self.config, compiler, SharedWork(), lease, slot, stop).run()
        return lease is not None

    def indexed(self):
        (build,) = self.farm.index.find(CARD.fingerprint.id, [self.snapshot.id])
        return held(self.farm.binary(build).code if build and build.binary else b"")

    def offer(self, step):
        """What the farm would install for this request now, if anything."""
        (item,) = FarmSource(IndexCatalog(self.farm), self.requests(step)).items(CARD.fingerprint)
        try:
            return item.offer()
        except UnavailableError:
            return None


class Offered(NamedTuple):
    """A source of one binary, as a release from some time in the history is."""

    offer: Offer
    program_id: str
    parallel = 1

    def items(self, fingerprint):
        return [Item("k", self.program_id, lambda: self.offer)]

    def claim(self, fingerprint):
        return None

    def close(self):
        pass


class Held(NamedTuple):
    versions: set
    passed: set
    refused: bool
    """Whether it is a plain binary that passed trials where a finished one was refused."""


def held(code):
    """What a binary that gives right answers holds; None for anything less."""
    truth = json.loads(code or "null")
    if not truth or truth["wrong"]:
        return None
    refused = truth["fallback"] == "refused" and bool(truth["passed"])
    return Held(set(truth["versions"]), set(truth["passed"]), refused)


def is_no_worse(new, old):
    """Being right comes before being finished."""
    return old is None or (new is not None and (new.versions >= old.versions or new.refused))


RECORDED = Sizes(kernels={"a": ((8, 1, 1),)}, observed=True)
SIZED, WIDER = Sizes(((8, 1, 1),)), Sizes(((16, 1, 1),))


@settings(
    max_examples=int(os.environ.get("REBUILD_EXAMPLES", "40")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.lists(steps, min_size=2, max_size=5), st.permutations(range(5)))
@example([Step(SIZED), Step(SIZED, TRIALS[:1], outcome="refused"), Step(WIDER)], [0, 1, 2])
@example([Step(SIZED, TRIALS), Step(SIZED, TRIALS, True, "refused")], [0, 1])
@example([Step(RECORDED), Step(Sizes())], [1, 0])
@example([Step(Sizes(), outcome="rejected"), Step(Sizes(), rebuild=True), Step(SIZED)], [2, 1, 0])
@example([Step(SIZED, TRIALS[:1]), Step(SIZED, TRIALS[1:]), Step(SIZED, TRIALS, True, "wrong")], [])
def test_a_rebuild_covers_its_request_and_a_worse_build_never_replaces_a_better(
    empty_farm, planned, order
):
    with tempfile.TemporaryDirectory() as scratch:
        history, offers, served = History(empty_farm, Path(scratch)), [], []
        for step in planned:
            before, built = history.indexed(), history.submit(step)
            after = history.indexed()
            assert is_no_worse(after, before)
            if before and not after.versions >= before.versions:
                assert after.passed - before.passed
            if before and before.refused:
                assert after.passed >= before.passed
            if built and step.outcome == "refused":
                served.append(step)
            if built and step.outcome == "well":
                assert after.versions >= versions(step.sizes)
                assert not history.submit(step._replace(rebuild=False))
                served.append(step)
            assert all(map(history.offer, served))
            offers.append(history.offer(step))

        folder, best = Folder(Path(scratch, "binaries")), None
        for offer in filter(None, (offers[number] for number in order if number < len(offers))):
            source = Offered(offer, history.snapshot.id)
            install_from(source, [Installation(CARD.fingerprint, folder)])
            label, binary = folder.read(CARD.fingerprint.id, history.snapshot.id)
            now, offered = held(binary.code), None if offer.label.failed else offer.fetch().code
            assert label.failed or now is not None
            assert is_no_worse(now, best)
            assert offered is None or now.versions >= held(offered).versions
            assert offered is None or now.refused or not held(offered).refused
            best = now
