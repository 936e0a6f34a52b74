"""A request that never ends by itself, against its deadline."""

import os
import threading

import pytest

from clfarm import deadline
from clfarm.deadline import Deadline


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Sets how many threads want each core."""
    monkeypatch.setattr(deadline, "LOAD_FILE", path := tmp_path / "loadavg")
    monkeypatch.setattr(deadline, "_overload", deadline._Overload())
    return lambda threads: path.write_text(f"9.00 9.00 9.00 {threads * os.cpu_count()}/900 1\n")


@pytest.mark.parametrize(("threads", "renewable"), [(2, True), (50, False)])
def test_a_silent_request_is_given_up_and_told_so(load, threads, renewable):
    load(threads)
    limit, release = Deadline(0.3, renewable=renewable), threading.Event()
    with pytest.raises(TimeoutError):
        limit.run(lambda: release.wait(20))
    release.set()
    with pytest.raises(TimeoutError):
        limit.progress(1)


def test_a_silence_does_not_count_while_this_machine_is_overloaded(load):
    load(50)
    assert Deadline(0.3, renewable=True).run(lambda: threading.Event().wait(0.8)) is False


def test_a_silence_does_not_count_while_this_process_is_held_up(load):
    load(0)
    limit = Deadline(0.45, renewable=True)
    threading.Event().wait(0.5)
    assert limit.run(lambda: threading.Event().wait(0.01)) is False
