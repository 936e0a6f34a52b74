"""Whatever is wrong with a release, the user is told, and nothing unchecked is installed."""

import codecs
import errno
import json
import os

import pytest
from msgspec.structs import replace

import clfarm
from clfarm.binaries.folder import Folder
from clfarm.binaries.release.release_index import ReleaseIndex
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError, InputError, NewerFormatError
from tests.support.release import CARD, new_key


def install(release):
    return clfarm.install(release.lock_file, all_devices=True)[0]


def contents():
    return {path: path.read_bytes() for path in Folder.default().root.rglob("*.bin")}


def resign(release, /, key=None, **changes):
    index = ReleaseIndex(release.lock.release, CARD, tuple(release.entries), {})
    release.index.write_bytes((key or release.key).sign(replace(index, **changes)))


def change_first(release, **changes):
    resign(release, entries=(replace(release.entries[0], **changes), *release.entries[1:]))


def change_first_file(release, **changes):
    change_first(release, file=replace(release.entries[0].file, **changes))


def first_file(release):
    return release.site / release.entries[0].file.name


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


BAD_INDEXES = {
    "is signed with key .* but the lock names key": lambda r: resign(r, new_key()),
    "does not match its signature": lambda r: rewrite(r.index, lambda b: b.replace(b"2.0", b"3.0")),
    "is of release 0000": lambda r: resign(r, release="0" * 32),
    "another fingerprint": lambda r: resign(r, fingerprint=Fingerprint({"device": "Other"})),
    "damaged.*file.sha256": lambda r: change_first_file(r, sha256="../../clfarm.lock"),
    "damaged.*program": lambda r: change_first(r, program="../../../escaped"),
    "which the lock does not name": lambda r: change_first(r, program="f" * 64),
    "damaged.*truncated": lambda r: rewrite(r.index, lambda b: b[:-1]),
    "damaged.*malformed": lambda r: r.index.write_text("<html>Log in to this network</html>"),
    "lists this device, but the server answers 404": lambda r: r.index.unlink(),
}
BAD_FILES = {
    "does not match its hash": lambda r: rewrite(
        first_file(r), lambda b: bytes([b[0] ^ 1]) + b[1:]
    ),
    "is shorter than": lambda r: rewrite(first_file(r), lambda b: b[:-1]),
    "is longer than": lambda r: rewrite(first_file(r), lambda b: b + bytes(2**20)),
    "unpacks past its declared 100 bytes": lambda r: change_first_file(r, unpacked_size=100),
    "unpacks short of": lambda r: change_first_file(r, unpacked_size=10**6),
    "do not fit the binary": lambda r: change_first(r, extras_size=10**6),
    "answers 404": lambda r: first_file(r).unlink(),
}


@pytest.mark.parametrize("message", BAD_INDEXES)
def test_a_bad_index_is_refused_and_changes_nothing(release, tmp_path, message):
    install(release)
    before = contents()
    release.entries[1] = release.put(release.entries[1].program, b"newer code")
    resign(release)
    BAD_INDEXES[message](release)
    with pytest.raises(ClfarmError, match=message):
        install(release)
    assert len(before) == 3
    assert contents() == before
    assert not list(tmp_path.parent.rglob("escaped*"))


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_keeps_the_old_binary_and_costs_no_other_program(release, message):
    install(release)
    folder, (first, second, _) = Folder.default(), (e.program for e in release.entries)
    old = folder.read(CARD.id, first)
    release.entries[:2] = release.put(first, os.urandom(900)), release.put(second, b"newer")
    resign(release)
    BAD_FILES[message](release)
    with pytest.raises(ClfarmError, match=f"p0 is not installed: .*{message}"):
        install(release)
    assert folder.read(CARD.id, first) == old
    assert folder.read(CARD.id, second)[1][:2] == (b"newer", b"extras")


def test_a_full_disk_is_named_and_leaves_the_old_binary_whole(release, monkeypatch):
    install(release)
    before = contents()
    release.sign([release.put(entry.program, b"newer") for entry in release.entries])
    real_open = os.open

    def onto_a_full_disk(path, *arguments):
        os.close(real_open(path, *arguments))
        return real_open("/dev/full", os.O_WRONLY)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", onto_a_full_disk)
        with pytest.raises(ClfarmError, match=f"cannot write to .*{os.strerror(errno.ENOSPC)}"):
            install(release)
    assert contents() == before
    assert not list(Folder.default().root.rglob("*.partial"))


def test_only_a_damaged_binary_is_downloaded_again(release, server):
    install(release)
    before = contents()
    rewrite(Folder.default().path(CARD.id, release.entries[1].program), lambda data: data[:-1])
    server.requests.clear()
    done = install(release)
    assert (done.installed, sorted(done.present), done.seconds_saved) == (["p1"], ["p0", "p2"], 6)
    assert [path for path in server.requests if "files" in path] == [
        f"/{release.entries[1].file.name}"
    ]
    assert contents() == before


@pytest.mark.parametrize("which", ["lock_file", "index"])
def test_a_later_format_asks_for_an_upgrade(release, which):
    path = getattr(release, which)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(NewerFormatError, match="upgrade clfarm"):
        install(release)


def test_a_lock_that_was_saved_on_windows_works(release):
    text = release.lock_file.read_text().replace("\n", "\r\n")
    release.lock_file.write_bytes(codecs.BOM_UTF16_LE + text.encode("utf-16-le"))
    assert len(install(release).installed) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"release": "../" * 10 + "xx"}, "is damaged.*release"),
        ({"url": "ftp://127.0.0.1/x"}, "cannot be read from"),
        ({"url": "http://127.0.0.1:port/"}, "cannot be read from"),
    ],
)
def test_a_bad_lock_is_bad_input(release, change, message):
    replace(release.lock, **change).write(release.lock_file)
    with pytest.raises(InputError, match=message):
        install(release)
