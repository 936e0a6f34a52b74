"""From a lookup's hits to the application's program."""

import os
from collections.abc import Sequence

import pyopencl as cl

from clfarm import served_program
from clfarm.binaries.binary import prepare
from clfarm.binaries.lookup import Answer
from clfarm.devices.drivers import Driver
from clfarm.programs.options import for_loading
from clfarm.text import storable


def serve(
    context: cl.Context,
    devices: Sequence[cl.Device],
    hits: Sequence[Answer],
    driver: Driver,
    text: str,
    arguments: Sequence[str],
) -> cl.Program:
    """With a hit for each device. The program answers as if it had been built from `text`."""
    codes = prepare([hit.binary for hit in hits if hit.binary], driver)
    generic_codes = [driver.unpacked(hit.generic_code, os.environ) for hit in hits]
    logs, options = [hit.log for hit in hits], for_loading(arguments)
    built = served_program.SourceBuild(storable(text), options, logs, hits[0].interface)
    return served_program.serve(context, devices, codes, generic_codes, built)
