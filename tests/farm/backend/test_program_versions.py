"""Programs of each version, in the bucket, in jobs and in a release's sources."""

import dataclasses
import json

import pytest
from msgspec.structs import replace

from clfarm.errors import DamagedError
from clfarm.intercept.recorded_program import Recorded, Use
from clfarm.intercept.recording import Recording
from clfarm.programs.call import Directory
from clfarm.programs.call_scan import linked, scan_call
from clfarm.programs.scan import scan
from clfarm.records import decode
from clfarm_farm.backend import waiting
from clfarm_farm.backend.jobs import Job
from clfarm_farm.backend.stored_program import StoredProgram
from clfarm_farm.projects.project import Project
from clfarm_farm.projects.recorded_requests import recorded_requests
from clfarm_farm.releases.recipe import Recipe
from clfarm_farm.releases.sources import Sources, read_sources
from tests.support.jobs import CARD, announce, card, submit
from tests.support.kernels import writes

LATIN = b'constant char s[] = "\xb5";\n' + writes("s[0]").encode()


@pytest.fixture
def snapshots(tmp_path):
    (tmp_path / "v.h").write_bytes(b"// \xff\r\n")
    part = scan_call("compile", b'#include "v.h"\n', b"-DA=\xb5", str(tmp_path))
    return {
        "plain": scan(writes(1)),
        "latin": scan(LATIN),
        "probe": scan_call("build", LATIN, b"-x clc++", str(tmp_path)),
        "object": part,
        "link": linked(b"", [part]),
    }


def recording_of(snapshots, folder):
    for name, snapshot in snapshots.items():
        Recording(folder).add(Recorded(name, snapshot, (Use.on(CARD.fingerprint),)))
    return recorded_requests(folder)


def test_each_program_comes_back_whole_and_is_stored_in_its_own_format(any_farm, snapshots):
    store = any_farm.store
    store.put_programs(snapshots.values())
    for name, snapshot in snapshots.items():
        assert store.snapshot(snapshot.id)[:3] == snapshot[:3]
        stored = json.loads(store.bucket.get(f"programs/{snapshot.id}.json"))
        assert (stored["format"], len(stored["program"])) == ((1, 4) if name == "plain" else (2, 7))


@pytest.mark.parametrize(
    "change",
    [
        {"files": ("0" * 64,)},
        {"directories": (Directory({"../outside.h": 0}, {}),)},
        {"directories": (Directory({}, {"inc": 7}),)},
        {"headers": (("v.h", 7),)},
        {"root": 7},
    ],
    ids=str,
)
def test_a_call_that_is_out_of_bounds_is_damage_even_inside_a_link(snapshots, change):
    program = snapshots["link"].program
    part = dataclasses.replace(program.call.inputs[0], **change)
    program = program._replace(call=dataclasses.replace(program.call, inputs=(part,)))
    with pytest.raises(DamagedError):
        StoredProgram.of(program).checked(program.identify())


@pytest.mark.parametrize("change", [{"names": ("a",)}, {"names": ("a", "b"), "version": 2}])
def test_names_that_the_id_does_not_cover_or_no_file_has_are_damage(snapshots, change):
    program = snapshots["plain"].program._replace(**change)
    with pytest.raises(DamagedError):
        StoredProgram.of(program).checked(program.identify())


@pytest.mark.parametrize(("names", "version"), [(["plain"], 1), (["plain", "latin", "link"], 2)])
def test_a_releases_sources_hold_every_byte(snapshots, tmp_path, names, version):
    requests = recording_of({name: snapshots[name] for name in names}, tmp_path / "recording")
    data = Sources.of(*Recipe.of(Project("p", tmp_path, (), recordings=(requests,)))).encode()
    found = {one.name: one.snapshot[:3] for one in read_sources(data)(CARD.fingerprint)}
    assert found == {name: snapshots[name][:3] for name in names}
    stored = json.loads(data)
    assert (stored["format"], "other_texts" in stored) == (version, version == 2)


def test_an_offline_compiler_is_asked_for_no_object_and_no_link(snapshots, tmp_path):
    requests = recording_of(snapshots, tmp_path / "recording")
    assert len(requests(CARD.fingerprint)) == len(snapshots)
    names = {request.name for request in requests(card(type="offline").fingerprint)}
    assert names == {"plain", "latin", "probe"}


def test_a_job_needs_a_worker_that_reads_its_format(empty_farm):
    earlier = announce(empty_farm)
    assert waiting.away(empty_farm, submit(empty_farm, {"plain": writes(1)})) == {}
    result, notes = submit(empty_farm, {"latin": LATIN}), []
    assert waiting.wait(empty_farm, result, patience=0, on_note=notes.append).pending
    assert "only workers of an earlier clfarm" in notes[0]
    empty_farm.fleet.announce([(CARD, replace(earlier, job_format=Job.newest))])
    assert waiting.away(empty_farm, result) == {}


def test_jobs_of_all_formats_keep_their_order_and_can_be_handed_back(empty_farm):
    jobs = empty_farm.jobs
    submit(empty_farm, {"night": LATIN + b"// night"}, nightly=True)
    for name, source in (("a", writes(1)), ("b", LATIN), ("c", writes(2))):
        submit(empty_farm, {name: source})
    assert (jobs.backlog(CARD.queue), jobs.queued(CARD.queue)) == ((3, 1), 4)
    leases = [jobs.claim(CARD.queue, "here:1") for _ in range(4)]
    taken = [decode(Job, lease.record) for lease in leases]
    assert [(job.name, job.format) for job in taken] == [("a", 1), ("b", 2), ("c", 1), ("night", 2)]
    assert {one.queue for one in jobs.running()} == {CARD.queue}
    jobs.release(leases[1])
    assert jobs.queued(CARD.queue) == 1
    assert jobs.cancel(None, [taken[1].id]) == {taken[1].id: "cancelled"}
    assert jobs.claim(CARD.queue, "here:1") is None
