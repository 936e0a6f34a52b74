"""`clfarm.build` under `clfarm run`: it serves itself, and says what it did."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from contextlib import closing

import pyopencl as cl

from clfarm.programs.snapshot import Snapshot
from clfarm.run.hook import describe
from clfarm.run.hook.builds import install
from clfarm.run.hook.wire import RECORD_VARIABLE, Line
from clfarm.runtime.lookup import Lookup

Witness = Callable[[Snapshot | None, Sequence[Lookup]], None]


def witnessed(
    devices: Sequence[cl.Device], obtain: Callable[[Witness], cl._cl._Program]
) -> cl._cl._Program:
    """Run a build, which the layer leaves alone meanwhile, and have it counted and recorded."""
    outcome, handle, described = b"", b"", b""
    lookups: list[Lookup] = []

    def witness(snapshot: Snapshot | None, made: Sequence[Lookup]) -> None:
        nonlocal described
        lookups.extend(made)
        if snapshot and os.environ.get(RECORD_VARIABLE):
            described = json.dumps(snapshot).encode()

    with closing(Line()) as line:
        line.ask([b"library", describe.thread()])
        try:
            program = obtain(witness)
            outcome, handle = b"built", describe.text(program.int_ptr)
            install(cl).launches.built(program.int_ptr)
            return program
        except cl.Error as error:
            outcome = describe.failure(cl, error)
            raise
        finally:
            told = [describe.environment(), json.dumps(lookups).encode(), described]
            line.ask([outcome, handle, *told, *describe.devices(devices)])
