"""The one client of a farm: all that a command can ask of it, and every decision on the way.

Start-up time is part of each command, so a method imports what only it needs.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from clfarm.errors import DamagedError, FarmError, InputError
from clfarm.text import one_line, without_secrets
from clfarm_farm.backend import outbox, results, submitting, waiting
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.fleet import Member
from clfarm_farm.backend.status import Status, read_status
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Terms
from clfarm_farm.builds.result import Disagreement, Result, Row
from clfarm_farm.builds.wording import log_text
from clfarm_farm.projects.selection import Selection

if TYPE_CHECKING:
    from clfarm.binaries.installation import ProgressBar
    from clfarm_farm.backend.garbage_collection import Collection
    from clfarm_farm.backend.reindexing import Reindexed
    from clfarm_farm.nightly.schedule_client import ScheduleClient
    from clfarm_farm.projects.project import Project
    from clfarm_farm.releases.publishing import Publication
    from clfarm_farm.releases.release_record import ReleaseRecord
    from clfarm_farm.reports.report import Report


class Client:
    """It connects on first use, so that bad input is refused before a local farm is started."""

    def __init__(
        self,
        connect: Callable[[], Farm],
        on_note: Callable[[str], None],
        prepare: Callable[[Sequence[Device]], None] = lambda devices: None,
    ) -> None:
        """`prepare` sees the devices before anything is queued for them."""
        self._connect, self._note, self._prepare = connect, on_note, prepare

    @cached_property
    def _farm(self) -> Farm:
        return self._connect()

    def devices(self) -> list[Member]:
        return self._farm.fleet.members()

    def retire(self, start: str) -> None:
        """Stop building for the one fingerprint that begins so."""
        matching = [m for m in self.devices() if m.device.queue.startswith(start.lower())]
        if len(matching) != 1:
            cause = f"{len(matching)} fingerprints begin with {start!r}"
            raise FarmError(cause, "copy one from clfarm devices")
        if matching[0].workers:
            raise InputError(
                f"{matching[0].device.title} still has a worker", "stop that worker first"
            )
        self._farm.fleet.retire(matching[0].device)

    def select(self, selection: Selection) -> list[Device]:
        return self._farm.fleet.select(selection.wanted, selection.offline, selection.families)

    def submit(
        self,
        project: Project,
        terms: Terms,
        wanted: Sequence[str] = (),
        offline: Sequence[str] = (),
        families: Sequence[str] = (),
    ) -> submitting.Submitted:
        selection = Selection.of(project, wanted, offline, families)
        self._prepare(devices := self.select(selection))
        for warning in selection.warnings(project, devices):
            self._note(warning)
        return submitting.submit(self._farm, project.name, project.requests, devices, terms)

    def wait(
        self, submitted: submitting.Submitted, patience: float, on_change: Callable[[Result], None]
    ) -> Result:
        return waiting.wait(
            self._farm, *submitted, patience=patience, on_change=on_change, on_note=self._note
        )

    def away(self, result: Result) -> dict[str, str]:
        return waiting.away(self._farm, result) if result.pending else {}

    def result(self, submission_id: str) -> Result:
        submission_id = results.check_id(submission_id, "s")
        return results.find_result(self._farm, submission_id)

    def row(self, build_id: str) -> Row:
        build_id = results.check_id(build_id, "b")
        return results.find_row(self._farm, build_id)

    def binary(self, build: Build) -> bytes:
        return self._farm.binary(build).code

    def log(self, build: Build) -> tuple[bytes, str]:
        """The compiler's own bytes, and the text in the submitter's paths."""
        data = self._farm.read(build, build.log) if build.log else b""
        return data, log_text(data, build.paths)

    def disagreements(self, result: Result) -> list[Disagreement]:
        try:
            return list(result.disagreements(lambda blob: self._farm.store.blob(blob)))
        except DamagedError as error:
            self._note(f"The trials' outputs cannot be compared: {error.cause}; use --rebuild.")
            return []

    def cancel(self, identifier: str) -> dict[str, list[str]]:
        """The builds that were `cancelled`, are `wanted` by another submission, or had `ended`."""
        if results.check_id(identifier).startswith("b"):
            outcomes = self._farm.jobs.cancel(None, [self.row(identifier).build.id])
        else:
            entries = results.find_submission(self._farm, identifier).entries
            outcomes = self._farm.jobs.cancel(identifier, list({e.build: 0 for e in entries}))
        with contextlib.suppress(FarmError):
            outbox.flush(self._farm)
        kinds = ("cancelled", "wanted", "ended")
        return {kind: [build for build in outcomes if outcomes[build] == kind] for kind in kinds}

    def publish(
        self,
        project: Project,
        *,
        to: str,
        url: str | None,
        lock_file: Path,
        wanted: Sequence[str],
        families: Sequence[str] = (),
        with_sources: bool,
        allow_incomplete: bool,
        wait: Callable[[submitting.Submitted], Result] | None,
        progress_bar: ProgressBar,
    ) -> tuple[Publication, bool]:
        """Write a release and its lock; also whether the lock changed. With `wait`, build first."""
        from clfarm.binaries.release.lock_file import LockFile
        from clfarm_farm.releases import destination, publishing
        from clfarm_farm.releases.reach import family_shortfall
        from clfarm_farm.releases.signing_key import SigningKey

        families = Selection.of(project, wanted, families=families).families
        earlier = LockFile.read(lock_file) if os.path.lexists(lock_file) else None
        if not (url := url or (earlier.url if earlier else None)):
            raise InputError(
                "--url is missing", "say at which URL or folder users will find the files"
            )
        # A lock that has shipped must still be extended, whatever it holds.
        if not earlier or url != earlier.url:
            destination.check_public_url(url)
        if without_secrets(url) != url:
            self._note(
                f"warning: the URL in {lock_file} contains credentials, which everyone who gets"
                " that file can read; give a --url without them"
            )
        to = destination.open_destination(to).url
        key = SigningKey.for_lock(earlier, lock_file, self._note)
        farm = self._farm
        devices = farm.fleet.select(wanted, families=families)
        if wait and (unbuilt := publishing.unbuilt(farm, project.requests, devices)):
            self._prepare(unbuilt)
            result = wait(submitting.submit(farm, project.name, project.requests, unbuilt, Terms()))
            if result.failed:
                self._note(f"Some builds did not succeed. See: clfarm show {result.submission.id}")
        with progress_bar("publishing") as progress:
            published = publishing.publish(
                *(farm, project, devices),
                to=to,
                url=url,
                key=key,
                with_sources=with_sources,
                allow_incomplete=allow_incomplete,
                progress=progress,
            )
        claiming = {device.fingerprint.id for device in devices if device.family}
        for index in published.indexes:
            if index.fingerprint.id in claiming and (shortfall := family_shortfall(index)):
                self._note(one_line(f"warning: {shortfall}"))
        if published.lock != earlier:
            published.lock.write(lock_file)
        return published, published.lock != earlier

    def releases(self) -> list[ReleaseRecord]:
        from clfarm_farm.releases.release_record import kept_releases

        return kept_releases(self._farm)

    def remove_release(self, start: str) -> str:
        from clfarm_farm.releases.release_record import remove

        return remove(self._farm, start)

    def compare(self, old: str, new: str, threshold: float, *, repeat: bool) -> Report:
        """With `repeat`, whatever seems slower is built again."""
        from clfarm_farm.nightly import confirmation, reporting
        from clfarm_farm.projects.nightly_rules import check_threshold
        from clfarm_farm.reports import comparison, history, readings

        check_threshold(threshold)
        before, after = map(self.result, [results.check_id(text, "s") for text in (old, new)])
        if after.pending:
            raise InputError(f"{new} is still building", f"run clfarm show {new} --wait first")
        both = history.History([readings.read_result(before)], readings.read_result(after))
        if repeat:
            wait = confirmation.wait_or_cancel(self._farm, waiting.PATIENCE_SECONDS, self._note)
            found = confirmation.compare_and_confirm(self._farm, after, both, threshold, wait)[0]
        else:
            found = comparison.compare(both, threshold)
        report = reporting.of_result(self._farm, after)
        return dataclasses.replace(report, comparison=found, history=both)

    def report(self, identifier: str) -> Report:
        from clfarm_farm.nightly.reporting import find_report

        return find_report(self._farm, identifier)

    @property
    def schedules(self) -> ScheduleClient:
        from clfarm_farm.nightly.schedule_client import ScheduleClient

        return ScheduleClient(self._farm, self._note)

    def status(self) -> Status:
        return read_status(self._farm)

    def reindex(self) -> Reindexed:
        from clfarm_farm.backend.reindexing import reindex

        return reindex(self._farm)

    def collect_garbage(self, *, keep: float, grace: float, dry_run: bool) -> Collection:
        from clfarm_farm.backend.garbage_collection import collect

        return collect(self._farm, keep=keep, grace=grace, dry_run=dry_run)
