"""A binary that a clean child cannot vouch for is never kept as it is."""

from pathlib import Path

import pytest

from clfarm.programs.scan import scan
from clfarm_workers.sandbox import messages
from clfarm_workers.sandbox.forkserver import Forkserver
from tests.support.kernels import writes
from tests.workers.builder.machine import TRIAL, build, builder_on

DOUBTS = {
    "a clean process cannot load the binary": None,
    "the binary and the source have different kernels": "kernel void other() {}",
    "the binary's output is not the source build's": writes(2),
}


class Swapping(Forkserver):
    """Stands in for a driver that hands out a bad binary, so many times."""

    code, times = b"", 0

    def run(self, order, stop):
        outcome = super().run(order, stop)
        if isinstance(order.task, messages.Compile) and self.times:
            self.times -= 1
            Path(order.folder, messages.CODE).write_bytes(self.code)
        return outcome


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    with builder_on("oclgrind", tmp_path_factory.mktemp("builder"), Swapping) as made:
        yield made


def build_with_bad_binaries(builder, doubt, times):
    code = build(builder, scan(DOUBTS[doubt])).binary.code if DOUBTS[doubt] else b"no bitcode"
    builder.sandbox.code, builder.sandbox.times = code, times
    return build(builder, scan(writes(1)), (TRIAL,)), code


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_finished_binary_that_fails_its_check_gives_way_to_the_plain_one(builder, doubt):
    product, bad = build_with_bad_binaries(builder, doubt, times=1)
    assert (product.build.status, product.build.trials[0].problem) == ("ok", None)
    assert product.build.unfinished.startswith(f"finishing failed, as {doubt}")
    assert product.binary.code != bad


@pytest.mark.parametrize("doubt", list(DOUBTS)[:2])
def test_a_build_whose_plain_binary_does_not_load_either_has_crashed(builder, doubt):
    made = build_with_bad_binaries(builder, doubt, times=2)[0].build
    assert (made.status, made.phase, made.binary) == ("crashed", "load", None)
    assert made.message.startswith(doubt)


def test_a_plain_binary_with_other_output_fails_its_trial(builder):
    doubt = list(DOUBTS)[2]
    (result,) = build_with_bad_binaries(builder, doubt, times=2)[0].build.trials
    assert (result.problem, result.cause) == (
        f"{doubt}: argument 0 has different integer values",
        "mismatch",
    )
