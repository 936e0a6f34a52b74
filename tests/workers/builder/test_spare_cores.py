"""Finishing a PoCL program on the cores that no other build wants."""

import struct

import pytest

from clfarm.devices.drivers import pocl_binary
from clfarm.programs.scan import scan
from clfarm.records import Blob
from clfarm_farm.builds.request import Terms
from clfarm_farm.builds.trial import Buffer, Trial
from tests.workers.builder.machine import TABLE, Offering, Recording, build, builder_on

NAMES = [f"k{number}" for number in range(5)]
SOURCE = TABLE + "".join(
    f"kernel void {name}(global int *o) {{ *o = table[*o + {name[1:]}]; }}\n" for name in NAMES
)
GENERIC = {(name, "0-0-0") for name in NAMES}


@pytest.fixture(scope="module")
def pocl(tmp_path_factory):
    with builder_on("pocl", tmp_path_factory.mktemp("builder"), Recording) as made:
        yield made


def test_every_kernel_gets_its_own_code_while_cores_come_and_go(pocl):
    cores = Offering(4, 1)
    trials = tuple(Trial(name, (1,), arguments=(Buffer("int", 1),)) for name in NAMES)
    trials += (Trial("k3", (1,), local_size=(1, 1, 1), arguments=(Buffer("int", 1),)),)
    made, _ = product = build(pocl, scan(SOURCE), trials, cores=cores)
    assert (made.status, made.unfinished, made.generic) == ("ok", None, True)
    sized = {("k3", "1-1-1-goffs0"), ("k3", "1-1-1-goffs0-smallgrid")}
    assert pocl_binary.versions(product.binary.code) == GENERIC | sized
    outputs = [result.outputs[0].blob for result in made.trials]
    assert outputs == [Blob.of(struct.pack("i", number)) for number in (0, 1, 2, 3, 4, 3)]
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
    assert [order.task.spare_cores for order in pocl.sandbox.orders[-3:-1]] == [True, False]
