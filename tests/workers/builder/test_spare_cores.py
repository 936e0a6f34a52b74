"""Finishing a PoCL program on the cores that no other build wants."""

import itertools
import struct

import pytest

from clfarm.devices.drivers import pocl_binary
from clfarm.programs.scan import scan
from clfarm.programs.sizes import Sizes
from clfarm.records import Blob
from clfarm_farm.builds.request import Terms
from clfarm_farm.builds.trial import Buffer, Trial
from clfarm_workers.builder.cores import OneCore
from tests.workers.builder.machine import build, builder_on

NAMES = [f"k{number}" for number in range(5)]
# The table makes the program large enough to be divided, and costs no time.
SOURCE = f"constant int table[] = {{{','.join(map(str, range(12000)))}}};\n" + "".join(
    f"kernel void {name}(global int *o) {{ *o = table[*o + {name[1:]}]; }}\n" for name in NAMES
)
GENERIC = {(name, "0-0-0") for name in NAMES}


class Offering(OneCore):
    """Grants these numbers of cores in turn, each for a few answers."""

    def __init__(self, *counts):
        self.counts = itertools.cycle(count for count in counts for _ in range(4))
        self.asked = []

    def resize(self, count):
        self.asked.append(count)
        return min(count, next(self.counts))


@pytest.fixture(scope="module")
def pocl(tmp_path_factory):
    with builder_on("pocl", tmp_path_factory.mktemp("builder")) as made:
        yield made


def test_every_kernel_gets_its_own_code_while_cores_come_and_go(pocl):
    cores, sizes = Offering(4, 1), Sizes(kernels={"k3": ((2, 1, 1),)})
    trials = tuple(Trial(name, (1,), arguments=(Buffer("int", 1),)) for name in NAMES)
    made, _ = product = build(pocl, scan(SOURCE), trials, sizes, cores=cores)
    assert (made.status, made.unfinished, made.generic) == ("ok", None, True)
    sized = {("k3", "2-1-1-goffs0"), ("k3", "2-1-1-goffs0-smallgrid")}
    assert pocl_binary.versions(product.binary.code) == GENERIC | sized
    outputs = [result.outputs[0].blob for result in made.trials]
    assert outputs == [Blob.of(struct.pack("i", number)) for number in range(5)]
    assert all(made.launch_seconds[name] > 0 for name in NAMES)
    assert (max(cores.asked), cores.asked[-1]) == (7, 1)


def test_a_build_that_runs_out_of_memory_on_several_cores_is_done_on_one(pocl):
    cores = Offering(5)
    alone = build(pocl, scan(SOURCE), cores=cores, terms=Terms(nightly=True)).build
    assert not cores.asked
    terms = Terms(memory=alone.timings["finish"].peak_bytes)
    made, _ = product = build(pocl, scan(SOURCE), cores=cores, terms=terms)
    assert (made.status, made.fallback, max(cores.asked)) == ("ok", None, 5)
    assert pocl_binary.versions(product.binary.code) == GENERIC
