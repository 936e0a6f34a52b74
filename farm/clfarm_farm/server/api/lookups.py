"""An application's lookup: a build that serves its device, or what will be done about the lack."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from clfarm.binaries.binary_source import no_match
from clfarm.binaries.server.messages import LONGEST_WAIT, LookupQuery, LookupReply, Match
from clfarm.binaries.server.token import covers
from clfarm.programs.sizes import Sizes
from clfarm_farm.backend.fetches import note_fetches
from clfarm_farm.backend.orders import RETRY_AFTER_SECONDS, Orders
from clfarm_farm.backend.unserved import note_unserved
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.targets import Target
from clfarm_farm.builds.verdict import Need, Verdict, judge
from clfarm_farm.releases.labels import offer_of
from clfarm_farm.server.context import Caller
from clfarm_farm.server.device_table import DeviceTable
from clfarm_farm.server.routes import Routes

routes = Routes()
_POLL_SECONDS = 0.05
# Each costs the application a compatibility check, should the one before it be refused.
_MOST_FAMILIES = 3
_Builds = Callable[[str], Mapping[str, Build | None]]
"""Gives a fingerprint's builds, by program."""


class _Found(NamedTuple):
    target: Target
    build: Build | None
    verdict: Verdict

    @property
    def buildable(self) -> bool:
        return self.target.expected and self.verdict.grade in ("unbuilt", "outdated")


class _Answer(NamedTuple):
    reply: LookupReply
    offered: Sequence[Build] = ()


_WITHDRAWN = _Answer(LookupReply("withdrawn", "its binary failed a trial"))


@routes.post("/lookups", "fetch", most_bytes=64 * 2**10)
async def look_up(caller: Caller, body: LookupQuery) -> LookupReply:
    """Find a binary of one program for one device, or for its family."""
    server, reply = caller.server, await _shared_answer(caller, body)
    if reply.state == "building" and reply.target and reply.attended and body.wait:
        place = (reply.target, body.program)
        with contextlib.suppress(TimeoutError):
            ending = server.flights.share(place, partial(_ending, caller, *place))
            await asyncio.wait_for(ending, body.wait)
        reply = await _shared_answer(caller, body)
    return reply


async def _shared_answer(caller: Caller, query: LookupQuery) -> LookupReply:
    kind = msgspec.json.encode(replace(query, program="", wait=bool(query.wait)))
    name, work = (caller.token.name, caller.token.scope, kind), partial(_answers, caller, query)
    reply, offered = await caller.server.run_batched(name, query.program, work)
    if offered and (blob := offered[0].binary):
        caller.server.blobs.read_ahead(blob.sha256, partial(caller.farm.read, offered[0], blob))
    return reply


def _answers(caller: Caller, query: LookupQuery, programs: list[str]) -> list[_Answer]:
    """To this query for each of the programs, with all of them counted."""
    askers = Counter(programs)
    index = _index_of(caller, list(askers))
    answers = {
        program: _answer(caller, replace(query, program=program), index, number)
        for program, number in askers.items()
    }
    offered, given = [build for one in answers.values() for build in one.offered], []
    for program in programs:
        given.append(answers[program])
        if (reply := answers[program].reply).state == "send":
            # Only one of them is asked for the program.
            answers[program] = _Answer(replace(reply, state="building"))
    # One who waited has been counted as a miss, and one who renews saves no time.
    counted = [] if query.renewal or query.wait else [one.reply for one in given]
    saved = [one.matches[0].offer.seconds for one in counted if one.state == "built"]
    misses = sum(one.state not in ("built", "name-family") for one in counted)
    if offered or misses:
        note_fetches(caller.farm, offered, hits=len(saved), misses=misses, seconds=sum(saved))
    return given


def _index_of(caller: Caller, programs: Sequence[str]) -> _Builds:
    find = caller.farm.index.find
    return cache(lambda name: dict(zip(programs, find(name, programs), strict=True)))


async def _ending(caller: Caller, fingerprint_id: str, program_id: str) -> None:
    state = partial(Orders(caller.farm).state, fingerprint_id, program_id)
    for _ in range(int(LONGEST_WAIT / _POLL_SECONDS)):
        await asyncio.sleep(_POLL_SECONDS)
        if await caller.server.run_redis(state) != "building":
            return


def _answer(
    caller: Caller, query: LookupQuery, index: _Builds, askers: int, *, again: bool = False
) -> _Answer:
    here = query.fingerprint
    table, family = caller.server.devices.current(here.id), query.family
    found = []
    if own := table.own(here):
        found.append(first := _find(caller, index, own, query.program))
        if first.verdict.servable:
            return _built(caller, query, found)
        if first.verdict.in_doubt:
            return _WITHDRAWN
        family = own.device.family or "" if family is None else family
    others = table.families(here, family)
    if others and family is None:
        return _Answer(LookupReply("name-family"))
    theirs = [_find(caller, index, target, query.program) for target in others]
    if any(one.verdict.in_doubt for one in theirs):
        return _WITHDRAWN
    if served := [
        f for f in theirs if f.verdict.servable and f.build and f.build.macros is not None
    ]:
        return _built(caller, query, served[:_MOST_FAMILIES])
    buildable = [one.target for one in (*found, *theirs) if one.buildable]
    if not buildable:
        return _Answer(_unbuildable(caller, query, table, askers))
    # Or applications would send programs that cannot be stored, and wait for them.
    caller.server.storage.check()
    reply = _order(caller, query, min(buildable, key=lambda target: not target.has_workers))
    if reply is None and not again:
        # The job may have ended since the index was read.
        return _answer(caller, query, _index_of(caller, [query.program]), askers, again=True)
    ended = (
        f"its build gave no binary, and is not tried again for {RETRY_AFTER_SECONDS // 60} minutes"
    )
    return _Answer(reply or LookupReply("unavailable", ended))


def _find(caller: Caller, index: _Builds, target: Target, program_id: str) -> _Found:
    build = index(target.device.fingerprint.id)[program_id]
    mismatch = build and caller.server.mismatches().get((build.fingerprint, program_id))
    if build and mismatch and mismatch.concerns(build):
        return _Found(target, build, Verdict("untried"))
    # The application gets a compile error from its own driver, and needs only to know of it.
    need = Need(Sizes(), (), target.device.finishing, may_fail=True)
    return _Found(target, build, judge(build, need))


def _built(caller: Caller, query: LookupQuery, found: Sequence[_Found]) -> _Answer:
    matches, builds = [], []
    for (device, *_), build, verdict in found:
        assert build, "only a build is servable"
        family = None if device.fingerprint == query.fingerprint else device.family
        offer, age = offer_of(build, verdict, Sizes()), max(caller.now - build.ended, 0.0)
        matches.append(Match(device.fingerprint, family, offer, age))
        builds.append(build)
    return _Answer(LookupReply("built", matches=matches), builds)


def _unbuildable(
    caller: Caller, query: LookupQuery, table: DeviceTable, askers: int
) -> LookupReply:
    here = query.fingerprint
    if table.can_build(here, query.family):
        return LookupReply("unavailable", "the farm cannot build it for this device's family")
    note_unserved(caller.farm, here, query.family, caller.token.name, askers)
    real = [t.device.fingerprint for t in table.targets.values() if t.expected]
    why = no_match(here, [one for one in real if not one.is_family])
    return LookupReply("unavailable", f"the farm does not build for this device: {why}")


def _order(caller: Caller, query: LookupQuery, target: Target) -> LookupReply | None:
    """None if an earlier job for it has ended."""
    name, submits = target.device.fingerprint.id, covers(caller.token.scope, "submit")
    state = Orders(caller.farm).state(name, query.program, may_send=query.may_send and submits)
    if state == "ended":
        return None
    if state == "none":
        why = "" if submits else f", and a {caller.token.scope} token cannot ask for it"
        return LookupReply("unavailable", f"the farm has not built it{why}")
    away = "" if target.has_workers else ", when a worker for this device returns"
    return LookupReply(state, f"the farm will build it{away}", (), name, target.has_workers)
