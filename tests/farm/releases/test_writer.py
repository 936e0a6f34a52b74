"""Keys, and publishers that run at once."""

import dataclasses
import stat
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

import clfarm
from clfarm.binaries.release.release_index import MOST_DOCUMENT_BYTES
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import InputError
from clfarm_farm.backend.address import Address
from clfarm_farm.releases.signing_key import SigningKey, key_file
from tests.support.release import new_key


def test_first_uses_at_once_share_one_private_key():
    with ThreadPoolExecutor(8) as pool:
        keys = {key.public for key in pool.map(lambda _: SigningKey.make(), range(8))}
    assert keys == {SigningKey.find().public}
    assert stat.S_IMODE(key_file().stat().st_mode) == 0o600


def test_the_variable_holds_the_line_of_the_key_file_and_wins(monkeypatch):
    first, line = SigningKey.make(), key_file().read_text()
    key_file().unlink()
    assert SigningKey.make().public != first.public
    monkeypatch.setenv("CLFARM_SIGNING_KEY", line)
    assert SigningKey.find().public == first.public
    assert "CLFARM_SIGNING_KEY" not in Address("redis://x", "s3://x").environment()


def test_a_mistyped_key_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("CLFARM_SIGNING_KEY", "clfarm-key-1:" + "ab" * 31)
    with pytest.raises(InputError, match="does not hold a signing key") as raised:
        SigningKey.find()
    assert "abab" not in str(raised.value)


def test_a_published_release_cannot_be_signed_anew_with_another_key(release):
    release.writer.check_owner()
    with pytest.raises(InputError, match="already, signed with key"):
        dataclasses.replace(release.writer, key=new_key()).check_owner()


def test_a_listing_that_overwrites_a_rivals_still_ends_with_every_device(release):
    writer, put = release.writer, release.writer.destination.put

    def add(name):
        writer.put_index(Fingerprint({"device": name}), release.entries, {})

    def after_a_rival(name, data):
        writer.destination.put = put
        add("rival")
        writer.put_listing()
        put(name, data)

    add("ours")
    writer.destination.put = after_a_rival
    writer.put_listing()
    done = clfarm.install(release.lock_file, all_devices=True)
    assert {one.fingerprint.device for one in done} == {"Card", "ours", "rival"}


def test_manifests_never_make_an_index_too_long_to_install(release):
    long = " " * (MOST_DOCUMENT_BYTES // len(release.entries))
    release.sign([msgspec.structs.replace(one, manifest=long) for one in release.entries])
    (done,) = clfarm.install(release.lock_file, all_devices=True)
    assert sorted(done.installed) == sorted(done.without_manifest) == ["p0", "p1", "p2"]
