"""What a finished binary holds, and how much of the farm's work counts as an application's wait."""

import re

import pytest

from clfarm.programs.scan import scan
from clfarm.programs.sizes import Sizes
from clfarm_farm.builds.request import Request, Terms
from clfarm_farm.builds.verdict import Need, judge
from clfarm_farm.releases.labels import label_of
from tests.support.kernels import live_values, writes
from tests.workers.builder.machine import LARGE, Offering, build, builder_on

OTHER = "kernel void other(global int *o) { o[1] = 1; }\n"
FIXED = "__attribute__((reqd_work_group_size(2, 1, 1))) kernel void fixed(global int *o) {}\n"
IMAGE = "kernel void image(write_only image2d_t o) { write_imagef(o, (int2)0, (float4)1); }\n"
FOUR, EIGHT = (4, 1, 1), (8, 1, 1)


def recorded(**kernels):
    return Sizes(kernels=kernels, observed=True)


@pytest.fixture(scope="module")
def pocl(tmp_path_factory):
    with builder_on("pocl", tmp_path_factory.mktemp("builder")) as made:
        yield made


@pytest.fixture(scope="module")
def mesa(tmp_path_factory):
    with builder_on("mesa", tmp_path_factory.mktemp("builder")) as made:
        yield made


def label(builder, snapshot, made, sizes):
    request = Request("k", snapshot, sizes)
    return label_of(request, made, judge(made, Need.of(request, builder.local.device)))


def test_pocl_has_generic_code_for_every_kernel_and_more_only_for_known_sizes(pocl):
    snapshot, sizes = scan(writes(1, OTHER + FIXED)), recorded(k=(FOUR,))
    product = build(pocl, snapshot, sizes=sizes)
    versions = set(re.findall(rb"/(\w+)/(\d+-\d+-\d+)[\w-]*/\w+\.so", product.binary.code))
    assert versions == {(b"k", b"4-1-1"), *((k, b"0-0-0") for k in (b"k", b"other", b"fixed"))}
    assert pocl.driver.with_generic_code(product.binary.code, {})
    found = label(pocl, snapshot, product.build, sizes)
    assert (found.launches, found.unfinished) == (["fixed", "k", "k 4", "other"], None)


def test_pocl_leaves_out_a_kernel_that_is_never_launched_if_it_takes_too_long(pocl):
    # PoCL 3.1 doubles its work with each barrier that lies under a condition.
    steps = (f"if (o[{n}]) {{ o[{n + 1}] = 1; barrier(CLK_GLOBAL_MEM_FENCE); }}" for n in range(30))
    snapshot = scan(writes(1, f"{LARGE}kernel void slow(global int *o) {{ {''.join(steps)} }}\n"))
    sizes = recorded(k=(FOUR,))
    product = build(pocl, snapshot, sizes=sizes, cores=Offering(2), terms=Terms(timeout=50))
    assert (product.build.status, product.build.fallback) == ("ok", None)
    assert set(re.findall(rb"/(\w+)\.so", product.binary.code)) == {b"k", b"large"}
    assert pocl.driver.with_generic_code(product.binary.code, {}) is None
    found = label(pocl, snapshot, product.build, sizes)
    assert "k 4" in found.launches
    assert found.unfinished is None
    device = pocl.local.device
    assert not judge(product.build, Need.of(Request("k", snapshot, Sizes()), device)).reusable


def test_on_pocl_the_time_saved_counts_one_version_for_each_launch(pocl):
    snapshot, sizes = scan(OTHER + live_values(40)), recorded(k=(FOUR, EIGHT))
    made = build(pocl, snapshot, sizes=sizes).build
    compiling, finishing = made.seconds("compile"), made.seconds("finish")
    one, two, none = (
        label(pocl, snapshot, made, asked).seconds - compiling
        for asked in (recorded(k=(FOUR,)), sizes, recorded())
    )
    # The farm made six versions: two for each size, and both kernels' generic ones.
    assert finishing / 20 < one <= finishing / 4 + 0.001
    assert (two, none) == pytest.approx((2 * one, 0), abs=1e-5)


def test_on_mesa_only_the_kernels_that_are_launched_count(mesa):
    snapshot = scan(writes(1, IMAGE + OTHER))
    made = build(mesa, snapshot, sizes=recorded(k=())).build
    unused, used, everything = (
        label(mesa, snapshot, made, sizes)
        for sizes in (recorded(k=()), recorded(k=(), image=()), Sizes())
    )
    assert unused.unfinished is None
    assert "Mesa compiles image" in used.unfinished == everything.unfinished
    assert made.seconds("compile") < unused.seconds == used.seconds < everything.seconds
    assert everything.seconds < made.seconds_to_build


@pytest.mark.parametrize("driver", ["oclgrind", "intel"])
def test_a_driver_with_nothing_to_finish_saves_its_compile_even_with_no_kernel(driver, tmp_path):
    snapshot = scan("int twice(int x) { return 2 * x; }\n")
    with builder_on(driver, tmp_path) as builder:
        made = build(builder, snapshot).build
    assert label(builder, snapshot, made, Sizes()).seconds == made.seconds("compile") > 0
