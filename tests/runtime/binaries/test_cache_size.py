"""The one limit on what was fetched and what misses compiled."""

import os

import pytest

from clfarm.binaries import cache_size


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("CLFARM_HOME", str(tmp_path))
    monkeypatch.setenv("CLFARM_KEPT_SIZE", "100000")


def add(number):
    folder = cache_size.fetched_folder() if number % 2 else cache_size.kept_folder()
    (path := folder.path("device", str(number))).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(100))
    os.utime(path, (number + 1, number + 1))
    cache_size.note_written(path)
    return path


def test_both_folders_stay_within_it_and_are_listed_ever_more_rarely(tmp_path, monkeypatch):
    walks, walk = [], os.walk
    monkeypatch.setattr(os, "walk", lambda root: walks.append(root) or walk(root))
    cache_size.note_use(used := add(0))
    paths = [add(number) for number in range(1, 1500)]
    left = set(tmp_path.glob("*/*/*.bin"))
    assert 900 <= len(left) <= 1000
    assert left == {used, *paths[1 - len(left) :]}
    assert 0 < len(walks) <= 2 * 6


@pytest.mark.parametrize("total", [b"", b"\xff", b"clfarm-size 1 -900000\n", b"clfarm-size 2 0\n"])
def test_a_total_that_cannot_be_right_is_counted_again(tmp_path, total):
    for number in range(3):
        add(number)
    (tmp_path / "kept-size").write_bytes(total)
    add(3)
    assert (tmp_path / "kept-size").read_bytes().split() == [b"clfarm-size", b"1", b"400"]
