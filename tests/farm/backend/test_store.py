import json
import os

import pytest

from clfarm.errors import DamagedError, FarmError, InputError, NewerFormatError
from clfarm.programs.scan import scan
from clfarm.records import Blob, new_id
from clfarm_farm.backend import outbox
from clfarm_farm.backend.bucket import Bucket
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.backend.stored_program import StoredProgram
from tests.support.jobs import keys
from tests.support.kernels import writes


@pytest.mark.parametrize("size", [0, 1, 9 * 2**20])
def test_a_blob_comes_back_as_it_went(any_farm, size):
    data = os.urandom(size)
    any_farm.store.put_blob(data)
    assert any_farm.store.blob(Blob.of(data)) == data


def test_an_absent_object_is_none_and_deleting_it_is_no_error(any_farm):
    bucket = any_farm.store.bucket
    bucket.delete("nothing")
    assert (bucket.get("nothing"), bucket.size("nothing")) == (None, None)


def test_a_listing_goes_past_one_page_and_stays_in_its_prefix(any_farm):
    bucket = any_farm.store.bucket
    names = {f"many/{number}" for number in range(1010)}
    in_parallel(lambda name: bucket.put(name, b"x"), [*names, "manyother"])
    assert keys(any_farm, "many/") == names


def test_a_damaged_blob_is_refused_and_removed(any_farm):
    blob = Blob.of(b"machine code")
    any_farm.store.bucket.put(f"blobs/{blob.sha256}", b"machine cold")
    with pytest.raises(DamagedError, match="submit the program again"):
        any_farm.store.blob(blob)
    assert keys(any_farm) == set()


def test_one_reading_clears_the_way_to_repair_every_damaged_source(any_farm, tmp_path):
    store = any_farm.store
    for number in range(20):
        (tmp_path / f"{number}.h").write_text(f"#define A{number}\n")
    snapshot = scan("".join(f'#include "{n}.h"\n' for n in range(20)), ["-I", str(tmp_path)])
    store.put_programs([snapshot])
    for listed in list(store.bucket.list("sources/")):
        store.bucket.put(listed.key, b"?" * listed.size)
    with pytest.raises(DamagedError):
        store.snapshot(snapshot.id)
    store.put_programs([snapshot])
    assert store.snapshot(snapshot.id).texts == snapshot.texts


def test_a_program_stored_under_another_id_is_refused(any_farm):
    one, other = scan(writes(1)), scan(writes(2))
    any_farm.store.bucket.put(f"programs/{one.id}.json", StoredProgram(other.program).encode())
    with pytest.raises(DamagedError):
        any_farm.store.program(one.id)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"options": ("-fplugin=plugin.so",)}, InputError),
        ({"options": ("-Xclang", "-load")}, InputError),
        ({"search": {"/outside.h": 0}}, DamagedError),
        ({"search": {"a/../../outside.h": 0}}, DamagedError),
        ({"search": {"a.h": 7}}, DamagedError),
    ],
)
def test_a_stored_program_is_checked_as_strictly_as_a_submitted_one(empty_farm, change, error):
    program = scan(writes(1)).program._replace(**change)
    name = program.identify()
    empty_farm.store.bucket.put(f"programs/{name}.json", StoredProgram(program).encode())
    with pytest.raises(error):
        empty_farm.store.program(name)


def test_a_record_of_a_later_format_is_not_taken_for_damage(any_farm):
    name = new_id("b")
    any_farm.store.mark(name, json.dumps({"format": 99}).encode())
    with pytest.raises(NewerFormatError):
        any_farm.store.build(name)


def test_wrong_credentials_give_an_error_without_the_secret(any_farm):
    aws = any_farm.address.aws | {"AWS_SECRET_ACCESS_KEY": "hunter2hunter2"}
    with pytest.raises(FarmError, match="credentials") as raised:
        Bucket(any_farm.address.s3_url, aws).get("anything")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("size", "asks_first"), [(0, False), (2**20, False), (9 * 2**20, True)])
def test_only_a_large_upload_asks_first_and_a_refused_one_names_the_credentials(
    any_farm, size, asks_first
):
    aws = any_farm.address.aws | {"AWS_ACCESS_KEY_ID": "GK000000000000000000000000"}
    bucket, sent = Bucket(any_farm.address.s3_url, aws), []
    bucket._client.meta.events.register("before-send", lambda request, **_: sent.append(request))
    with pytest.raises(FarmError, match="credentials"):
        bucket.put("anything", bytes(size))
    assert ("Expect" in sent[0].headers) == asks_first


def test_a_missing_bucket_is_not_taken_for_a_missing_object(any_farm):
    with pytest.raises(FarmError, match="bucket exists"):
        Bucket("s3://no-such-bucket", any_farm.address.aws).get("anything")


def test_the_outbox_makes_no_key_of_a_name_that_is_not_an_id(empty_farm):
    empty_farm.redis.hset(outbox.UNMARKED, "../releases/x", "{}")
    outbox.flush(empty_farm)
    assert keys(empty_farm) == set()
    assert not empty_farm.redis.exists(outbox.UNMARKED)
