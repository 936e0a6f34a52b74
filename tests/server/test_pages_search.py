"""Listing and searching many submissions, and the excerpts of source."""

import os

import pytest
from msgspec.structs import replace

from clfarm_farm.backend import outbox
from clfarm_farm.backend.address import Address
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.backend.submission_ids import SubmissionIds
from clfarm_farm.builds.build import Diagnostic
from clfarm_farm.server.pages.source_lines import excerpts
from clfarm_farm.server.pages.submission_search import PAGE_SIZE, SubmissionSearch
from tests.support import jobs, results
from tests.support.kernels import writes


@pytest.fixture
def bare(idle_server):
    """An empty Redis, and an empty prefix of the bucket."""
    servers = idle_server.cluster.servers
    return Farm(
        Address(servers.redis.url, f"s3://clfarm/{os.urandom(4).hex()}", servers.garage.aws)
    )


def store(farm, ages):
    """A submission for each age in seconds, whose program is named after its place in the list."""
    now, records = int(farm.now()), {}
    for number, age in enumerate(ages):
        name = f"s-{now - age:08x}{os.urandom(5).hex()}"
        made = results.result(results.row(f"program{number:03}"), created=now - age).submission
        records[name] = replace(made, id=name, submitter=f"token{number % 2}").encode()
    in_parallel(lambda name: farm.store.put_submission(name, records[name]), records)
    return list(records)


def test_ids_come_newest_first_from_crowded_spans_and_the_outbox(bare):
    ids = store(bare, [-3600, *[5] * 12, *range(10, 300, 20), 10**5, 10**7, 10**9])
    bare.store.bucket.put("submissions/s-6-not-ours.txt", b"")
    bare.redis.call("HSET", outbox.UNARCHIVED, ids[3], "", unstored := ids[4][:-1] + "0", "")
    expected = sorted({*ids, unstored}, reverse=True)
    listing = SubmissionIds(bare, most_listed=8)
    assert list(listing.newest_first()) == expected
    assert list(listing.newest_first(expected[6])) == expected[7:]
    late = store(bare, [0])
    assert list(listing.newest_first())[:2] == [ids[0], *late]


def test_pages_miss_nothing_and_a_search_goes_back_in_steps(bare):
    ids = store(bare, range(3 * PAGE_SIZE))
    search, steps, before = SubmissionSearch(bare, most_read=PAGE_SIZE), [], ""
    while before is not None:
        found, looked_at, before = search.find("h100 PROGRAM070", before)
        steps.append(([one.id for one in found], looked_at))
    assert steps == [([], PAGE_SIZE), ([], PAGE_SIZE), ([ids[70]], PAGE_SIZE)]
    # What is cached does not count against the bound.
    assert [one.id for one in search.find("program070").summaries] == [ids[70]]
    first = search.find("token0")
    second = search.find("token0", first.older)
    assert [one.id for one in first.summaries + second.summaries] == ids[::2]
    assert second.older is None


def test_an_outcome_follows_the_builds_and_a_damaged_record_is_listed(bare):
    (damaged,) = store(bare, [100])
    bare.store.put_submission(damaged, b"{")
    jobs.announce(bare)
    jobs.submit(bare, {"a": writes(1), "b": writes(2)})
    search = SubmissionSearch(bare)
    assert [one.outcome for one in search.find("").summaries] == [(2, 0), None]
    jobs.serve(bare)
    jobs.serve(bare, status="failed")
    assert [one.outcome for one in search.find("").summaries] == [(0, 1), None]


def test_an_excerpt_marks_the_compilers_byte_in_any_line():
    lines = ["\f", "é = ü + bad;", "x" * 5000 + "bad" + "y" * 5000]
    said = [("warning", 1, 1), ("error", 2, 11), ("error", 3, 5001)]
    diagnostics = tuple(Diagnostic(kind, 0, *place, "m", "own") for kind, *place in said)
    row = results.row()
    row = row._replace(build=replace(row.build, diagnostics=diagnostics))
    found = excerpts(row, ["\r\n".join(lines)], most=2)
    marked = [line for one in found for line in one.lines if line.column is not None]
    assert [(n, text[at : at + 3]) for n, text, at in marked] == [(2, "bad"), (3, "bad")]
    assert max(len(line.text) for line in found[1].lines) < 300
    assert [line.text for line in excerpts(row, [], most=1)[0].lines] == ["own"]
