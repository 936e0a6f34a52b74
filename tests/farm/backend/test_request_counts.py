"""What `gc` and `reindex` ask for each build. benchmarks/gc_reindex.py has their times."""

from collections import Counter

from clfarm_farm.backend.garbage_collection import collect
from clfarm_farm.backend.reindexing import reindex
from tests.support.jobs import serve, submit
from tests.support.kernels import writes


def fill(farm, builds):
    """With that many builds, and as many queued jobs."""
    submit(farm, {f"k{number}": writes(number) for number in range(2 * builds)})
    return [serve(farm) for _ in range(builds)]


def record_calls(monkeypatch, target, method):
    """The first argument of each call from now on."""
    calls, real = [], getattr(target, method)

    def recording(first, *more, **options):
        calls.append(first)
        return real(first, *more, **options)

    monkeypatch.setattr(target, method, recording)
    return calls


def by_folder(keys):
    return Counter(key.partition("/")[0] for key in keys)


def test_gc_fetches_each_program_once_and_no_mark_that_the_index_has(any_farm, monkeypatch):
    fill(any_farm, 3)
    fetched = record_calls(monkeypatch, any_farm.store.bucket, "get")
    assert collect(any_farm, keep=3600, grace=0).waiting == []
    assert by_folder(fetched) == {"submissions": 1, "programs": 6, "gc": 2}


def test_reindex_fetches_each_mark_once_and_none_for_a_lost_job(empty_farm, monkeypatch):
    fill(empty_farm, 3)
    empty_farm.redis.flushall()
    fetched = record_calls(monkeypatch, empty_farm.store.bucket, "get")
    done = reindex(empty_farm)
    assert (done.restored, done.jobs) == (3, 3)
    assert by_folder(fetched) == {"submissions": 1, "builds": 3}


def test_each_changes_the_index_in_one_call_for_many_builds(empty_farm, monkeypatch):
    fill(empty_farm, 3)
    empty_farm.redis.flushall()
    scripts = record_calls(monkeypatch, empty_farm.redis, "script")
    assert (reindex(empty_farm).builds, scripts.count("swap")) == (3, 1)
    for _ in range(2):
        collect(empty_farm, keep=-5, grace=0)
    assert (empty_farm.index.total(), scripts.count("swap")) == (0, 2)
