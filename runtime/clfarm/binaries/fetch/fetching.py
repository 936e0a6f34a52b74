"""The third part of a lookup: what was fetched before, or can be fetched now."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clfarm.binaries import cache_size
from clfarm.binaries.binary_source import UnavailableError
from clfarm.binaries.fetch import named_remotes
from clfarm.binaries.fetch.named_remotes import NamedSource, SourceKind
from clfarm.binaries.fetch.pause import Pause
from clfarm.binaries.fetch.remote import OrderedError, Remote, WithdrawnError
from clfarm.binaries.fetch.wanted import WantedBinary
from clfarm.binaries.fetch.warning import warn_once
from clfarm.binaries.folder import Folder
from clfarm.binaries.lookup_log import Miss
from clfarm.binaries.search import search
from clfarm.binaries.search_result import Search
from clfarm.errors import ClfarmError, InputError
from clfarm.text import without_secrets
from clfarm.units import format_seconds

if TYPE_CHECKING:
    from clfarm.binaries.fetch.launch_report import LaunchReport

# An entry's modification time is when its source last vouched for it. Asking again picks up a
# better binary, drops a withdrawn one, and tells the farm that the build is still in use.
_RENEW_SECONDS = 86400


class Fetched(NamedTuple):
    search: Search = Search()
    origin: SourceKind | None = None
    """Set if it came over the network just now."""
    report: LaunchReport | None = None
    age: float = 0.0
    withdrawn: bool = False


def find_fetched(wanted: WantedBinary, lock: Path | None, *, may_ask: bool) -> Fetched:
    """This raises nothing. Whatever goes wrong is in the search's remark."""
    earlier, path = _earlier(wanted)
    fetched = Fetched(earlier, age=_age(path) if path else 0.0)
    # One that cannot be marked as renewed would be asked about at every start.
    if may_ask and (not path or (fetched.age > _RENEW_SECONDS and os.access(path, os.W_OK))):
        asked = _ask_all(wanted._replace(renewal=earlier.settled), lock, path)
        if asked.search.settled or asked.withdrawn or not earlier.settled:
            found = asked.search.found or (None if asked.withdrawn else earlier.found)
            fetched = asked._replace(search=asked.search._replace(found=found))
    found, built_for = fetched.search[:2]
    if may_ask and found and not isinstance(found, Miss) and found[0].launches is not None:
        report = named_remotes.report_of_hit(wanted, built_for, found[0], fetched.age)
        return fetched._replace(report=report)
    return fetched


def _earlier(wanted: WantedBinary) -> tuple[Search, Path | None]:
    """With its file, if that settles the lookup."""
    with contextlib.suppress(InputError):
        folder = cache_size.fetched_folder()
        found = search(wanted.snapshot.id, wanted.here, [folder], wanted.environ)
        if not found.settled:
            return found, None
        cache_size.note_use(path := folder.path(found.built_for, wanted.snapshot.id))
        return found, path
    return Search(), None


def _age(path: Path) -> float:
    with contextlib.suppress(OSError):
        return abs(time.time() - path.stat().st_mtime)
    return 0.0


def _ask_all(wanted: WantedBinary, lock: Path | None, earlier: Path | None) -> Fetched:
    named: dict[SourceKind, Callable[[], NamedSource | None]] = {
        "release": lambda: named_remotes.release_source(lock, wanted.snapshot.id),
        "server": named_remotes.server_source,
    }
    last, remarks = Fetched(), []
    for origin, find in named.items():
        try:
            if not (source := find()):
                continue
            last = _ask(source, wanted, earlier)
        except Exception as error:
            why = str(error) if isinstance(error, ClfarmError) else repr(error)
            warn_once(f"the {origin} is not used: {why}")
            last = Fetched(Search(remark=why))
        if last.search.settled:
            return last._replace(origin=origin)
        remarks.append(without_secrets(f"{origin}: {last.search.remark}"))
    return last._replace(search=last.search._replace(remark="; ".join(remarks)))


def _ask(source: NamedSource, wanted: WantedBinary, earlier: Path | None) -> Fetched:
    # One bad file must not keep a source's other programs from being fetched.
    whole, part = Pause(*source.identity), Pause(*source.identity, wanted.snapshot.id)
    if reason := whole.reason() or part.reason():
        return Fetched(Search(remark=reason))
    remote = source.open()
    with _destination() as (folder, lasting):
        try:
            fetched = _install(remote, wanted, folder, lasting=lasting)
        except UnavailableError as error:
            if error.fault:
                return _failed(part, str(error))
            report = error.report if isinstance(error, OrderedError) else None
            withdrawn = isinstance(error, WithdrawnError)
            fetched = Fetched(Search(remark=str(error)), report=report, withdrawn=withdrawn)
        except ClfarmError as error:
            return _failed(whole, str(error))
    whole.end()
    with contextlib.suppress(OSError):
        if earlier:
            earlier.unlink() if fetched.withdrawn else os.utime(earlier)
    return fetched


def _failed(pause: Pause, why: str) -> Fetched:
    if seconds := pause.start(without_secrets(why)):
        warn_once(f"{why}. It is not asked again for {format_seconds(seconds)}.")
    return Fetched(Search(remark=why))


def _install(remote: Remote, wanted: WantedBinary, folder: Folder, *, lasting: bool) -> Fetched:
    """The first of its candidates that serves the device."""
    from clfarm.binaries.installation import install_item

    program_id, lack = wanted.snapshot.id, UnavailableError("it has no binary for this device")
    for built_for, item, claim, age in remote.candidates(wanted):
        try:
            install_item(folder, built_for, item, claim)
        except UnavailableError as error:
            if error.fault:
                raise
            lack = error
            continue
        found = search(program_id, wanted.here, [folder], wanted.environ)
        if lasting:
            cache_size.note_written(folder.path(built_for.id, program_id))
        if found.settled:
            return Fetched(found, age=age)
        if isinstance(found.found, Miss):
            lack = UnavailableError(found.found.text)
    raise lack


def _usual_folder() -> Folder | None:
    with contextlib.suppress(InputError):
        return cache_size.fetched_folder() if cache_size.room() else None
    return None


@contextlib.contextmanager
def _destination() -> Iterator[tuple[Folder, bool]]:
    """With no room or no home to keep it in, a binary is still worth fetching for this start."""
    if folder := _usual_folder():
        with contextlib.suppress(OSError):
            folder.root.mkdir(parents=True, exist_ok=True)
        if os.access(folder.root, os.W_OK):
            yield folder, True
            return
    import tempfile

    with tempfile.TemporaryDirectory(prefix="clfarm-", ignore_cleanup_errors=True) as scratch:
        yield Folder(Path(scratch), is_cache=True), False
