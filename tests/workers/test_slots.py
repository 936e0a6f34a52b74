import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from clfarm.files import FileLock
from clfarm_workers.sandbox.interface import Abandoned
from clfarm_workers.worker.slots import Rank, Slot
from tests.support.farm import eventually


def taken(folder, count):
    slot = Slot(folder, count, threading.Event())
    assert slot.take(lambda: Rank.INTERACTIVE)
    return slot


def in_line(folder):
    return sorted(path.name[0] for path in (folder / "line").glob("[0-9]*"))


def test_slots_go_by_rank_and_then_by_arrival_and_a_rank_can_change(tmp_path):
    ranks = {"raised": Rank.NIGHTLY, "night": Rank.NIGHTLY}
    ranks |= {"first": Rank.INTERACTIVE, "second": Rank.INTERACTIVE}
    holder, order = taken(tmp_path, 1), []

    def build(name):
        slot = Slot(tmp_path, 1, threading.Event())
        slot.take(lambda: ranks[name])
        order.append(name)
        slot.give_back()

    with ThreadPoolExecutor(4) as pool:
        for waiting, name in enumerate(ranks, 1):
            pool.submit(build, name)
            eventually(lambda: len(in_line(tmp_path)) == waiting)  # noqa: B023
        ranks["raised"] = Rank.INTERACTIVE
        eventually(lambda: in_line(tmp_path) == ["1", "1", "1", "2"])
        holder.give_back()
    assert order == ["raised", "first", "second", "night"]


def test_two_builds_that_each_want_the_machine_alone_both_get_it(tmp_path):
    def alone(slot):
        with slot.held(), slot.alone():
            return slot.others()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(alone, [taken(tmp_path, 2), taken(tmp_path, 2)])) == [0, 0]


def test_a_build_holds_idle_slots_only_until_another_waits(tmp_path):
    first, second = taken(tmp_path, 4), taken(tmp_path, 4)
    assert (first.resize(2), first.resize(9), second.resize(2)) == (2, 3, 1)
    with ThreadPoolExecutor(1) as pool:
        third = pool.submit(taken, tmp_path, 4)
        eventually(lambda: in_line(tmp_path))
        assert first.resize(9) == 1
        assert third.result().others() == 2
    assert first.resize(9) == 2


def test_a_slot_that_another_process_has_locked_is_counted_and_not_taken(tmp_path):
    with FileLock(tmp_path / "slot-0"):
        first, second = taken(tmp_path, 3), taken(tmp_path, 3)
        assert (first.others(), first.resize(3)) == (2, 1)
        second.give_back()
        assert (first.others(), first.resize(3)) == (1, 2)
    assert (first.others(), first.resize(3)) == (0, 3)


def test_a_dead_process_keeps_no_place_in_line(tmp_path):
    (tmp_path / "line").mkdir()
    (tmp_path / "line" / "0-0-0").touch()
    taken(tmp_path, 1).give_back()
    assert in_line(tmp_path) == []


def test_a_wait_ends_when_the_queue_is_empty_or_the_worker_stops(tmp_path):
    holder, stop = taken(tmp_path, 1), threading.Event()
    assert not Slot(tmp_path, 1, stop).take(iter([Rank.NIGHTLY, None]).__next__)
    stop.set()
    with pytest.raises(Abandoned):
        Slot(tmp_path, 1, stop).take(lambda: Rank.NIGHTLY)
    holder.give_back()
