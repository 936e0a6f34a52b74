"""A build for a family that this machine has no device of, by the route that its driver gives."""

import dataclasses
import threading
from pathlib import Path

from msgspec.structs import replace

from clfarm.devices.family import Family
from clfarm.errors import ClfarmError
from clfarm.programs.snapshot import Snapshot
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.build import Build
from clfarm_workers.builder import diagnostics, load_check
from clfarm_workers.builder.builder import Builder
from clfarm_workers.builder.child_runner import ChildRunner, DriverChanged, Product
from clfarm_workers.builder.cores import Cores
from clfarm_workers.builder.local_device import LocalDevice
from clfarm_workers.builder.repeats import repeated
from clfarm_workers.drivers.family_toolchain import AssemblingToolchain, FamilyToolchain
from clfarm_workers.drivers.plain import ASSEMBLY
from clfarm_workers.sandbox import messages
from clfarm_workers.sandbox.interface import Outcome

_LIST_SECONDS = 120.0


def with_routes(local: LocalDevice) -> LocalDevice:
    """The device, offering the families that it can build for."""
    driver = local.driver
    if not local.device.family or not isinstance(driver, FamilyToolchain):
        return local
    routes = driver.routes(local.device)
    device = replace(local.device, families={name: one.assembler for name, one in routes.items()})
    named = sorted({route.executable for route in routes.values() if route.executable})
    return replace(local, device=device, routes=routes, files=(*local.files, *named))


def build_variant(
    builder: Builder, job: Job, snapshot: Snapshot, stop: threading.Event, cores: Cores
) -> Product:
    """The driver itself builds, loads and runs it, as another device."""
    assert job.family
    local = builder.local
    family = Family(job.family, local.device.for_family(job.family).fingerprint)
    environment = local.setup.environment | local.routes[job.family].variables
    local = replace(local, setup=replace(local.setup, environment=environment))
    with dataclasses.replace(builder, local=local).runner(job, stop, cores) as runner:
        listed = runner.run(messages.ListDevices(), _LIST_SECONDS).report.devices
    if not (alike := [device for device in listed if not family.obstacle(device.fingerprint)]):
        raise DriverChanged()
    if alike[0].family != family.name:
        return _unbuilt(
            job, f"the worker's driver built for {alike[0].family}, not for {family.name}"
        )
    # It shares the real device's lock, as its kernels run on the same cores.
    local = replace(local, device=replace(alike[0], builder=job.queue))
    return dataclasses.replace(builder, local=local).build(job, snapshot, stop, cores)


def assemble(
    builder: Builder, job: Job, front: Product, stop: threading.Event, cores: Cores
) -> Product:
    """`front` is the real device's build of the program, with the job's trials."""
    assert job.family
    driver, route, theirs = builder.driver, builder.local.routes[job.family], front.build
    assert isinstance(driver, AssemblingToolchain)
    start = job.build(
        theirs.status,
        phase=theirs.phase,
        message=theirs.message,
        diagnostics=theirs.diagnostics,
        finishing=theirs.finishing,
        interface=theirs.interface,
        packed_log=theirs.packed_log,
        macros=theirs.macros,
        source_seconds=theirs.seconds_saved(job.sizes),
    )
    with builder.runner(job, stop, cores) as runner:
        runner.blobs |= front.blobs
        if theirs.status != "ok" or not (theirs.kernels or theirs.intermediate):
            # There is no code to assemble. An object's macros keep it from other compilers.
            return runner.product(replace(start, log=theirs.log, binary=theirs.binary))
        if not theirs.intermediate:
            why = theirs.unfinished or "the driver's cache does not record its assembler's options"
            return _unbuilt(job, f"cannot build for this family: {why}")
        try:
            command, text = driver.assembly(front.blobs[theirs.intermediate], job.family, route)
        except ClfarmError as error:
            return _unbuilt(job, str(error))
        (source := runner.scratch / ASSEMBLY).write_bytes(text)
        device = builder.local.device.for_family(job.family)
        task = messages.Assemble(driver.name, command, str(source), theirs.kernels, device.limits)

        def once(first: bool) -> Build:
            child = runner.run(task, job.terms.timeout, [source, Path(command[0])])
            build = _assembled(runner, child, start)
            if build.status != "ok" or not device.loaded_on:
                return build
            reference = [one for one in theirs.trials if first and one.trial in job.trials]
            loadable = messages.Loadable(str(child.folder), b"", executable=True)
            checked, problem = load_check.check(runner, build, loadable, reference)
            failure = {"status": "crashed", "phase": "load", "binary": None, "macros": None}
            return checked or replace(build, message=problem and problem.text, **failure)

        return runner.product(repeated(once, job.terms.repeat))


def _assembled(runner: ChildRunner, child: Outcome, start: Build) -> Build:
    log = child.read(messages.LOG, messages.MOST_LOG_BYTES)
    # Most of the log is the report of resources, which holds no diagnostic.
    messages_only = runner.local.driver.log_for_applications(log.decode(errors="replace"), b"")
    said = diagnostics.parse(messages_only, ())
    build = replace(
        start,
        log=runner.keep(log),
        timings=child.report.timings,
        diagnostics=tuple(dict.fromkeys((*start.diagnostics, *said))),
    )
    if not child.report.done:
        return runner.died(build, child)
    if child.report.rejected:
        # The user's own driver may well assemble it, so this is never served as a failure.
        return replace(build, status="failed", phase="finish", macros=None)
    return runner.with_binary(replace(build, kernels=tuple(child.report.kernels)), child)


def _unbuilt(job: Job, message: str) -> Product:
    """Not the program's fault, and no reason to stop the device's other builds."""
    return Product(job.build("lost", message=message), {})
