"""One child for several programs of a submission, where a driver's contexts are slow to make."""

import dataclasses
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from clfarm.programs.scan import scan
from clfarm_farm.builds.request import Terms
from clfarm_workers.builder import child_pool, shared_child
from clfarm_workers.builder.child_runner import SharedChildren
from clfarm_workers.builder.cold_build import _compiler_flags
from clfarm_workers.sandbox import messages
from clfarm_workers.sandbox.interface import Abandoned, Outcome
from tests.support.farm import eventually
from tests.support.kernels import live_values, writes
from tests.workers.builder.machine import TRIAL, Recording, build, builder_on

CRASHES = "#pragma clang __debug crash\n"
HANGS = "#pragma clang __debug overflow_stack\n"


@pytest.fixture(scope="module", params=["oclgrind", pytest.param("nvidia", marks=pytest.mark.gpu)])
def machine(request, tmp_path_factory):
    with builder_on(request.param, tmp_path_factory.mktemp("builder"), Recording) as made:
        yield made


@pytest.fixture
def builder(machine, monkeypatch):
    monkeypatch.setattr(type(machine.driver), "slow_contexts", True)
    monkeypatch.setattr(child_pool, "_IDLE_SECONDS", 60)
    machine.sandbox.orders.clear()
    yield (made := dataclasses.replace(machine, shared=SharedChildren()))
    made.shared.close_idle()
    assert not list(made.folder.glob("build-shared-*"))


def compilers(builder):
    """The orders of the children that were started to compile."""
    return [
        order
        for order in builder.sandbox.orders
        if isinstance(order.task, messages.Compile) or getattr(order.task, "compiles", False)
    ]


def built(builder, source, options=(), submission="s", **more):
    return build(builder, scan(source, list(options)), submission=submission, **more)


def test_a_submission_takes_one_child_to_compile_and_one_to_load(builder):
    names = [f"k{number}" for number in range(4)]
    made = [built(builder, writes(1).replace("void k", f"void {n}"), [f"-D{n}_"]) for n in names]
    assert [[kernel.name for kernel in one.build.kernels] for one in made] == [[n] for n in names]
    assert all(one.build.seconds("compile") and one.build.seconds("load") for one in made)
    assert [order.task.compiles for order in builder.sandbox.orders] == [True, False]


@pytest.mark.parametrize(
    "other",
    [
        {"submission": "another"},
        {"options": ["-cl-fast-relaxed-math"]},
        {"terms": Terms(memory=2**31)},
        {"trials": (TRIAL,)},
    ],
    ids=["submission", "flags", "memory", "trial"],
)
def test_a_program_with_other_terms_gets_another_child(builder, other):
    built(builder, writes(1))
    assert built(builder, writes(2), **other).build.status == "ok"
    assert len(compilers(builder)) == 2


def test_a_flag_with_another_value_is_another_key_and_a_macro_is_not():
    def key(options):
        return _compiler_flags(SimpleNamespace(call=SimpleNamespace(options=options)))

    assert key("-cl-nv-maxrregcount 32") != key("-cl-nv-maxrregcount 64")
    assert key("-w -DN=1 -I a") == key("-D N=2 -Ib -w") != key('-DN=1 "-cl-opt-disable"')


def test_two_submissions_that_take_turns_each_keep_their_child(builder):
    for submission in "abab":
        built(builder, writes(1), submission=submission)
    assert len(compilers(builder)) == 2


def test_each_program_is_built_as_it_would_be_alone(builder, tmp_path):
    # The same text with another header, and then the same code twice.
    (source := tmp_path / "k.cl").write_text('#include "k.h"\n')
    snapshots = []
    for text in (live_values(8), live_values(24), live_values(24) + "// again\n"):
        (tmp_path / "k.h").write_text(text)
        snapshots.append(scan(source))
    shared = [build(builder, snapshot, submission="s").build for snapshot in snapshots]
    assert len(compilers(builder)) == 1
    alone = [build(builder, snapshot).build for snapshot in snapshots]
    for ours, theirs in zip(shared, alone, strict=True):
        assert (ours.kernels, ours.unfinished) == (theirs.kernels, None)
        # Oclgrind's binary names its files.
        assert ours.binary == theirs.binary or builder.driver.name == "oclgrind"
    assert shared[0].binary.size < shared[1].binary.size


def test_a_child_is_left_no_file_of_the_program_before(builder, tmp_path):
    (tmp_path / "private.h").write_text("kernel void private_name(global int *o) { *o = 1; }\n")
    warns = '#warning private_name\n#include "private.h"\n'
    assert built(builder, warns, [f"-I{tmp_path}"]).build.status == "ok"
    for order in builder.sandbox.orders:
        files = [path for path in Path(order.folder).parent.rglob("*") if path.is_file()]
        assert [path.name for path in files if path.read_bytes()] == []
        assert not [path for path in order.readable if Path(builder.folder).is_relative_to(path)]


@pytest.mark.parametrize(
    ("start", "status"), [("#error no\n", "failed"), (CRASHES, "crashed"), (HANGS, "timeout")]
)
def test_a_failure_is_charged_to_its_own_program_alone(builder, start, status):
    terms = Terms(timeout=1.5 if start == HANGS else 60)
    statuses = [
        built(builder, writes(1), terms=Terms(timeout=60)).build.status,
        built(builder, writes(2, start), terms=terms).build.status,
        built(builder, writes(3), terms=Terms(timeout=60)).build.status,
    ]
    assert statuses == ["ok", status, "ok"]
    kinds = [type(order.task) for order in compilers(builder)]
    assert kinds == [messages.Open, messages.Compile, messages.Open]


def test_a_failure_in_a_new_child_is_not_repeated(builder):
    made = built(builder, writes(1, HANGS), terms=Terms(timeout=0.3)).build
    assert (made.status, len(compilers(builder))) == ("timeout", 1)


@pytest.mark.parametrize("monitor", [False, True])
def test_the_death_of_a_used_child_is_not_charged_to_the_next_program(builder, monitor):
    built(builder, writes(1))
    folders = {f"{order.folder}/cwd" for order in builder.sandbox.orders}
    children = [p for p in psutil.Process().children(recursive=True) if works_in(p, folders)]
    assert len(children) == 2
    for child in children:
        os.kill(child.ppid() if monitor else child.pid, signal.SIGKILL)
    made = built(builder, writes(2)).build
    assert (made.status, made.unfinished) == ("ok", None)


def works_in(process, folders):
    try:
        return process.cwd() in folders
    except psutil.Error:
        return False


def test_a_card_that_allows_one_process_gets_that_from_the_idle_children(builder, monkeypatch):
    run, running = builder.sandbox.run, threading.Lock()

    def alone(order, stop):
        if not running.acquire(blocking=False):
            return Outcome.of(order, messages.ExitStatus("exit", 1))
        try:
            return run(order, stop)
        finally:
            running.release()

    monkeypatch.setattr(builder.sandbox, "run", alone)
    made = [built(builder, writes(value)).build for value in (1, 2)]
    assert [(one.status, one.unfinished) for one in made] == [("ok", None)] * 2


def test_a_child_whose_memory_has_grown_is_not_used_again(builder, monkeypatch):
    monkeypatch.setattr(shared_child, "_MOST_GROWTH", 0.5)
    built(builder, writes(1))
    built(builder, writes(2))
    assert len(compilers(builder)) == 2


def test_idle_children_end_and_leave_nothing(builder, monkeypatch):
    monkeypatch.setattr(child_pool, "_IDLE_SECONDS", 0.1)
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda value: built(builder, writes(value)), range(8)))
    assert {one.build.status for one in made} == {"ok"}
    eventually(lambda: not list(builder.folder.glob("build-shared-*")))


def test_stopping_a_build_ends_its_shared_child(builder):
    threading.Timer(0.5, (stop := threading.Event()).set).start()
    with pytest.raises(Abandoned):
        built(builder, writes(1, HANGS), stop=stop)
    eventually(lambda: not list(builder.folder.glob("build-shared-*")))
