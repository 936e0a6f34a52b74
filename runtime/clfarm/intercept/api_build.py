"""`clfarm.build` under `clfarm run`: it does its own lookups, and reports them."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import closing

import pyopencl as cl

from clfarm.binaries.lookup_log import Lookup
from clfarm.intercept.hook import describe
from clfarm.intercept.hook.program_build import install
from clfarm.intercept.hook.wire import RECORD_VARIABLE, Channel
from clfarm.programs.snapshot import Snapshot

OnLookups = Callable[[Snapshot | None, Sequence[Lookup]], None]


def reported(devices: Sequence[cl.Device], obtain: Callable[[OnLookups], cl.Program]) -> cl.Program:
    """Run a build, which the layer leaves alone meanwhile, and have it counted and recorded."""
    outcome, handle, described = b"", b"", b""
    lookups: list[Lookup] = []

    def on_lookups(snapshot: Snapshot | None, made: Sequence[Lookup]) -> None:
        nonlocal described
        lookups.extend(made)
        if snapshot and os.environ.get(RECORD_VARIABLE):
            described = json.dumps(snapshot).encode()

    with closing(Channel()) as channel:
        channel.ask([b"library", describe.thread()])
        try:
            program = obtain(on_lookups)
            outcome, handle = b"built", describe.text(program.int_ptr)
            install().launches.built(program.int_ptr)
            return program
        except cl.Error as error:
            outcome = describe.failure(error)
            raise
        finally:
            listed = json.dumps([[*lookup, *lookup.details.values()] for lookup in lookups])
            fields = [describe.environment(), listed.encode(), described]
            channel.ask([outcome, handle, *fields, *describe.devices(devices)])
