"""The one lookup, which `clfarm.build`, the hook and the layer all make. It loads no driver."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from clfarm import settings
from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.folder import Folder
from clfarm.binaries.lookup_log import Lookup, Miss
from clfarm.binaries.search import search
from clfarm.binaries.search_result import Search
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import InputError
from clfarm.programs.options import FORCED
from clfarm.programs.reading import TEXT_NAME

if TYPE_CHECKING:
    from clfarm.binaries.fetch.launch_report import LaunchReport
    from clfarm.binaries.kernel_interface import Interface
    from clfarm.binaries.manifest_lookup import MatchedProgram
    from clfarm.programs.snapshot import Snapshot


class Answer(NamedTuple):
    lookup: Lookup
    binary: Binary | None = None
    log: str = ""
    interface: Interface = ()
    generic_code: bytes = b""
    """What the driver loads in place of the binary's code, if that differs."""
    report: LaunchReport | None = None
    """Where the program's launches go, if a farm wants to know of them."""

    @classmethod
    def missed(cls, name: str, device: str, miss: Miss, program_id: str | None = None) -> Self:
        expected = miss.kind == "expected-failure"
        lookup = Lookup(name, False, miss.text, device, program_id, 0.0, expected)
        return cls(lookup.of_kind(miss.kind))

    def withheld(self, miss: Miss) -> Self:
        """A miss in place of a hit. One that had missed already keeps its own reason."""
        name, hit, _, device, program_id, *_ = self.lookup
        return self.missed(name, device, miss, program_id) if hit else self

    def rejected(self, error: str) -> Self:
        first_line = error.partition("\n")[0]
        return self.withheld(
            Miss("rejected", f"the driver refused the installed binary: {first_line}")
        )


def look_up(
    name: str,
    snapshot: Snapshot,
    fingerprint: Fingerprint,
    environ: Mapping[str, str],
    *,
    lock: Path | None = None,
    may_fetch: bool = True,
) -> Answer:
    """An installed binary, else a fetched one, else one that an earlier miss kept.

    `environ` is the application's. The network is used only for a lock or a server that is named.
    """
    try:
        folders = Folder.searched()
    except InputError as error:
        folders, installed = [], Search(Miss("bad-settings", str(error)))
    else:
        installed = search(snapshot.id, fingerprint, folders, environ)
    if installed.settled:
        return _answer(name, snapshot, fingerprint, environ, installed, None)
    from clfarm.binaries.fetch.fetching import find_fetched
    from clfarm.binaries.fetch.wanted import WantedBinary

    fetched = find_fetched(
        WantedBinary(name, snapshot, fingerprint, environ), lock, may_ask=may_fetch
    )
    if fetched.search.settled:
        answer = _answer(name, snapshot, fingerprint, environ, fetched.search, fetched.origin)
        return answer._replace(report=fetched.report)
    miss = installed.found or fetched.search.found
    if not isinstance(miss, Miss):
        from clfarm.binaries.miss_reason import explain

        miss = explain(snapshot, fingerprint, folders)
    remarks = filter(None, (miss.text, installed.remark, fetched.search.remark))
    miss = miss._replace(text="; ".join(remarks))
    return _kept(name, snapshot, fingerprint, environ, miss)._replace(report=fetched.report)


def look_up_installed(
    name: str | None,
    program: Snapshot | MatchedProgram,
    fingerprint: Fingerprint,
    environ: Mapping[str, str],
) -> Answer | None:
    """The first part of `look_up`, which needs no more of a program than a manifest finds.

    A program with no name is called after its first kernel.
    """
    installed = search(program.id, fingerprint, Folder.searched(), environ)
    if not installed.found or isinstance(installed.found, Miss):
        return None
    name = name or installed.found[0].summary.kernel or TEXT_NAME
    return _hit(name, program, fingerprint, environ, installed, None)


def _answer(
    name: str,
    snapshot: Snapshot,
    fingerprint: Fingerprint,
    environ: Mapping[str, str],
    settled: Search,
    origin: str | None,
) -> Answer:
    if isinstance(settled.found, Miss):
        return _kept(name, snapshot, fingerprint, environ, settled.found)
    return _hit(name, snapshot, fingerprint, environ, settled, origin)


def _hit(
    name: str,
    program: Snapshot | MatchedProgram,
    fingerprint: Fingerprint,
    environ: Mapping[str, str],
    settled: Search,
    origin: str | None,
) -> Answer:
    assert settled.found
    assert not isinstance(settled.found, Miss)
    label, binary = settled.found
    specialize = settings.enabled("specialize") and not settings.enabled("require_prebuilt")
    generic = None if specialize else fingerprint.driver.with_generic_code(binary.code, environ)
    lookup = Lookup(name, True, None, fingerprint.device, program.id, label.seconds).with_details(
        unfinished=None if generic else label.unfinished,
        generic=bool(generic),
        launches=label.launches,
        family=settled.family,
        fetched_from=origin,
    )
    return Answer(lookup, binary, _log(label, program), label.interface, generic or b"")


def _kept(
    name: str, snapshot: Snapshot, fingerprint: Fingerprint, environ: Mapping[str, str], miss: Miss
) -> Answer:
    from clfarm.binaries import miss_cache

    if environ.get(FORCED, "").strip():
        miss = miss._replace(text=f"{miss.text} ({FORCED} is set)")
    if not settings.enabled("require_prebuilt") and (
        kept := miss_cache.recall(snapshot, fingerprint)
    ):
        label, binary = kept
        reason = f"kept from an earlier miss ({miss.text})"
        lookup = Lookup(name, True, reason, fingerprint.device, snapshot.id, label.seconds)
        return Answer(lookup.of_kind(miss.kind), binary, label.log, label.interface)
    return Answer.missed(name, fingerprint.device, miss, snapshot.id)


def _log(label: Label, program: Snapshot | MatchedProgram) -> str:
    if "clfarm" not in label.log:
        return label.log
    from clfarm.devices.build_logs import for_application

    return for_application(label.log, program)
