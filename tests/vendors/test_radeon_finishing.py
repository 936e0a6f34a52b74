"""Finishing on a Radeon. A shim over llvmpipe writes a cache entry as radeonsi does."""

import contextlib
import io
import os
import zipfile

import pytest

from clfarm.programs.scan import scan
from clfarm_workers.builder import probe
from clfarm_workers.builder.builder import Builder
from clfarm_workers.sandbox.forkserver import Forkserver
from tests.support.kernels import writes
from tests.support.shim import RADEON, shim
from tests.workers.builder.machine import build


@pytest.mark.parametrize(("kernel", "finished"), [("k", True), ("another", False)])
def test_the_code_that_radeonsi_makes_during_a_build_is_shipped(tmp_path, kernel, finished):
    environ = os.environ | shim(tmp_path, "mesa", **RADEON, ENTRY_FOR=kernel)
    (local,) = probe.find_as_application(environ).local_devices
    with contextlib.closing(Forkserver(environ)) as forkserver:
        product = build(Builder(forkserver, local, tmp_path, 2**32), scan(writes(1)))
    entries = zipfile.ZipFile(io.BytesIO(product.binary.extras)).namelist()
    # The other entry is llvmpipe's own, for the kernel's translation.
    assert (f"ab/{0:038}" in entries, len(entries)) == (finished, 1 + finished)
    assert (product.build.unfinished is None, product.build.fallback) == (finished, None)
