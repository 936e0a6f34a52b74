"""Joins the parts of `clfarm install`: this machine's devices, a farm or a release, and builds."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clfarm.binaries.folder import Folder
from clfarm.binaries.installation import Installation
from clfarm.devices.discovery import Discovered, discover
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DownloadError, FarmError, InputError
from clfarm.text import count, one_line
from clfarm_cli.views.output import note
from clfarm_cli.views.progress import bar
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.request import Requests
from clfarm_farm.projects.project import Project
from clfarm_farm.projects.project_file import FILE_NAME, load_project

if TYPE_CHECKING:
    from clfarm.binaries.release.reader import Release


class Choices(NamedTuple):
    folder: Folder
    devices: tuple[str, ...]
    all_devices: bool
    build_missing: bool

    def chosen(
        self, here: Sequence[Fingerprint], offered: Sequence[Fingerprint]
    ) -> list[Fingerprint]:
        found = [*offered] if self.all_devices else []
        if self.build_missing or not self.all_devices:
            found += [one for one in here if one not in found]
        return [one for one in found if not self.devices or any(map(one.matches, self.devices))]


def driver_environment() -> dict[str, str]:
    """This process's environment, with the local farm's downloaded driver if it has one."""
    from clfarm_workers.local.connect import driver_variables

    return os.environ | driver_variables()


def from_farm(project: Project, choices: Choices) -> list[Installation]:
    from clfarm_farm.releases.farm_source import farm_fingerprints, install_from_farm
    from clfarm_workers.local.connect import connect

    # Connecting comes first, as starting the local farm may download a driver.
    farm = connect()
    here = _awaited(_look(choices))
    fingerprints = choices.chosen(here, farm_fingerprints(farm))
    if not fingerprints:
        owner = "the farm" if choices.all_devices else "this machine"
        matching = f" that matches {' or '.join(choices.devices)}" if choices.devices else ""
        raise FarmError(f"{owner} has no OpenCL device{matching}", "run clfarm doctor to see why")
    done = []
    for fingerprint in fingerprints:
        requests = project.requests(fingerprint)
        with bar(fingerprint.device, len(requests)) as update:
            done.append(
                install_from_farm(
                    farm, requests, fingerprint, choices.folder, lambda: update(1, "")
                )
            )
    for one in _buildable(done, here, choices):
        _build(one, project.requests)
    return done


def from_release(
    lock_file: Path, mirror: str | None, project: Project | None, choices: Choices
) -> list[Installation]:
    looking = _look(choices)
    # These load while the drivers do.
    from clfarm.api.install import install_from_release, program_count
    from clfarm.binaries.release.reader import Release

    with contextlib.closing(Release(lock_file, mirror)) as release:
        here, done = _awaited(looking), []
        try:
            offered = release.fingerprints if choices.all_devices else ()
            for fingerprint in choices.chosen(here, offered):
                with bar(fingerprint.device, program_count(release, fingerprint)) as update:
                    advance = functools.partial(update, 1, "")
                    done.append(install_from_release(release, fingerprint, choices.folder, advance))
        except DownloadError as error:
            can_build = choices.build_missing and not choices.all_devices
            if not can_build or not (project := project or _own_project(lock_file)):
                raise
            note(f"warning: {one_line(error.cause)}")
            return [_build_all(one, choices.folder, project) for one in choices.chosen(here, ())]
        if lacking := _buildable(done, here, choices):
            _complete(lacking, release, lock_file, project)
    return done


def _look(choices: Choices) -> Future[Discovered] | None:
    """Start listing this machine's devices, if they matter."""
    if choices.build_missing and sys.platform != "linux":
        raise InputError("--build-missing needs Linux", "leave it out; the first run compiles")
    if choices.all_devices and not choices.build_missing:
        return None
    return ThreadPoolExecutor(1).submit(lambda: discover(driver_environment()))


def _awaited(looking: Future[Discovered] | None) -> list[Fingerprint]:
    fingerprints, problems = looking.result() if looking else ([], [])
    for problem in problems:
        note(f"warning: {one_line(problem)}")
    return fingerprints


def _buildable(
    done: Sequence[Installation], here: Sequence[Fingerprint], choices: Choices
) -> list[Installation]:
    return [
        one for one in done if choices.build_missing and one.missing and one.fingerprint in here
    ]


def _complete(
    lacking: Sequence[Installation], release: Release, lock_file: Path, project: Project | None
) -> None:
    """Build from the sources that were named, else the release's, else the application's."""
    from clfarm_farm.releases.recipe import Recipe

    requests = None if project else release.sources()
    whole = requests is not None
    if requests is None:
        if not (project := project or _own_project(lock_file)):
            note(
                f"Nothing can be built: the release has no sources, and there is no {FILE_NAME}"
                " beside the lock or here. Ship one, or publish with --with-sources."
            )
            return
        requests = project.requests
        whole = Recipe.of(project)[0].release_id == release.lock.release
    for one in lacking:
        if whole:
            # A lock also names the programs that are only for other devices.
            wanted = {request.name for request in requests(one.fingerprint)}
            one.missing = {name: why for name, why in one.missing.items() if name in wanted}
        _build(one, requests)


def _own_project(lock_file: Path) -> Project | None:
    files = filter(Path.is_file, (lock_file.with_name(FILE_NAME), Path(FILE_NAME)))
    return next(map(load_project, files), None)


def _build_all(fingerprint: Fingerprint, folder: Folder, project: Project) -> Installation:
    done = Installation(fingerprint, folder)
    for request in project.requests(fingerprint):
        done.lack(request.name, request.snapshot.id, "the release cannot be reached")
    _build(done, project.requests)
    return done


def _build(done: Installation, requests: Requests) -> None:
    from clfarm_workers.builder.local_builds import build_missing, still_missing

    device = done.fingerprint.device
    if not (wanted := still_missing(done, requests(done.fingerprint))):
        return
    note(one_line(f"Building {count(len(wanted), 'program')} for {device}."))
    with bar(device, len(wanted)) as update:

        def on_end(build: Build) -> None:
            update(1, build.name)

        build_missing(done, wanted, driver_environment(), on_end)
