"""What `install` and `installed` decide: which devices, which source, what to build or prune."""

import contextlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from clfarm.binaries.binary_source import FamilySource
from clfarm.binaries.family_install import all_fingerprints, install_with_families
from clfarm.binaries.folder import Folder
from clfarm.binaries.installation import Installation, ProgressBar, install_from
from clfarm.binaries.inventory import DeviceFolder, device_folders
from clfarm.devices.discovery import Discovered, discover
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DownloadError, FarmError, InputError
from clfarm.system import IS_SUPPORTED
from clfarm.text import count, one_line
from clfarm_farm.builds.request import Requests
from clfarm_farm.projects.project import Project
from clfarm_farm.projects.project_file import FILE_NAME, load_project
from clfarm_workers.local.connect import connect, driver_variables, known_address, named_server

if TYPE_CHECKING:
    from clfarm.binaries.release.reader import Release
    from clfarm_farm.releases.catalog import Catalog


@dataclass(frozen=True)
class Installer:
    folder: Folder
    devices: Sequence[str]
    all_devices: bool
    build_missing: bool
    on_note: Callable[[str], None]
    progress_bar: ProgressBar

    def from_farm(self, project: Project) -> list[Installation]:
        from clfarm_farm.releases.farm_source import FarmSource

        # Connecting comes first, as starting the local farm may download a driver.
        catalog = self._catalog()
        here = self._start_discovery()()
        done = self._choose(here, ())
        try:
            if catalog:
                source = FarmSource(catalog, project.requests, self.on_note)
                self._fetch(source, done := self._choose(here, self._all(source)))
                done = [one for one in done if project.families or not _is_unrelated(one)]
        except FarmError as error:
            if not self._can_build_all:
                raise
            self.on_note(f"warning: {one_line(error.cause)}")
        if not done:
            owner = "the farm" if self.all_devices else "this machine"
            matching = f" that matches {' or '.join(self.devices)}" if self.devices else ""
            raise FarmError(
                f"{owner} has no OpenCL device{matching}", "run clfarm doctor to see why"
            )
        if self.build_missing:
            self._build(
                [one for one in done if one.fingerprint in here.fingerprints], project.requests
            )
        return done

    def from_release(
        self, lock_file: Path, mirror: str | None, project: Project | None
    ) -> list[Installation]:
        discovered = self._start_discovery()
        # This loads while the drivers do.
        from clfarm.binaries.release.reader import Release

        with contextlib.closing(Release(lock_file, mirror)) as release:
            here = discovered()
            try:
                done = self._choose(here, self._all(release))
                self._fetch(release, done)
            except DownloadError as error:
                if not self._can_build_all or not (project := project or _own_project(lock_file)):
                    raise
                self.on_note(f"warning: {one_line(error.cause)}")
                self._build(done := self._choose(here, ()), project.requests)
                return done
            lacking = [one for one in done if one.missing and one.fingerprint in here.fingerprints]
            if self.build_missing and lacking:
                self._complete(lacking, release, lock_file, project)
        return done

    def _catalog(self) -> "Catalog | None":
        """No local farm is started for what can be built here."""
        if server := named_server():
            from clfarm_farm.remote.catalog import RemoteCatalog

            return RemoteCatalog(server)
        from clfarm_farm.releases.index_catalog import IndexCatalog

        return None if self._can_build_all and not known_address() else IndexCatalog(connect())

    @property
    def _can_build_all(self) -> bool:
        return self.build_missing and not self.all_devices

    def _start_discovery(self) -> Callable[[], Discovered]:
        """Start listing this machine's devices, if they matter. The result waits for them."""
        if self.build_missing and not IS_SUPPORTED:
            remedy = "leave out the flag; the application then compiles at its first run"
            raise InputError("--build-missing needs Linux or Windows", remedy)
        if self.all_devices and not self.build_missing:
            return lambda: Discovered([], [], {})
        future = ThreadPoolExecutor(1).submit(_discover)

        def result() -> Discovered:
            for problem in future.result().problems:
                self.on_note(f"warning: {one_line(problem)}")
            return future.result()

        return result

    def _all(self, source: FamilySource) -> list[Fingerprint]:
        return all_fingerprints(source) if self.all_devices else []

    def _choose(self, here: Discovered, offered: Sequence[Fingerprint]) -> list[Installation]:
        found = [*offered, *(one for one in here.fingerprints if one not in offered)]
        chosen = (one for one in found if not self.devices or any(map(one.matches, self.devices)))
        return [Installation(one, self.folder, family=here.families.get(one.id)) for one in chosen]

    def _fetch(self, source: FamilySource, installations: Sequence[Installation]) -> None:
        environ = _driver_environment()
        for one in installations:
            with self.progress_bar(one.fingerprint.device) as progress:
                install_with_families(source, [one], environ, progress)

    def _complete(
        self, lacking: list[Installation], release: "Release", lock: Path, project: Project | None
    ) -> None:
        """Build from the sources that were named, else the release's, else the application's."""
        from clfarm_farm.releases.recipe import Recipe
        from clfarm_farm.releases.sources import read_sources

        if not project and (sources := release.sources()):
            requests, whole = read_sources(sources), True
        elif project := project or _own_project(lock):
            requests = project.requests
            whole = Recipe.of(project)[0].release_id == release.lock.release
        else:
            self.on_note(
                f"Nothing can be built: the release has no sources, and there is no {FILE_NAME}"
                " beside the lock file or in this folder. Ship the project file with its sources,"
                " or publish with --with-sources."
            )
            return
        for one in lacking if whole else ():
            # A lock also names the programs that are only for other devices.
            wanted = {request.name for request in requests(one.fingerprint)}
            one.missing = {name: why for name, why in one.missing.items() if name in wanted}
        self._build(lacking, requests)

    def _build(self, installations: Sequence[Installation], requests: Requests) -> None:
        from clfarm.programs.manifests.making import manifest_text
        from clfarm_workers.builder.local_builds import LocalBuilds

        for one in installations:
            wanted, manifests = [], {}
            for request in requests(one.fingerprint):
                if one.has(request.name, request.snapshot.id):
                    manifests[request.snapshot.id] = manifest_text(request.snapshot)
                else:
                    wanted.append(request)
            one.add_manifests(manifests)
            if wanted:
                programs = count(len(wanted), "program")
                self.on_note(one_line(f"Building {programs} for {one.fingerprint.device}."))
                with (
                    LocalBuilds(wanted, _driver_environment()) as source,
                    self.progress_bar(one.fingerprint.device) as progress,
                ):
                    install_from(source, [one], progress)


def take_inventory(
    dest: Path | None, *, prune: bool
) -> tuple[list[DeviceFolder], Discovered, list[DeviceFolder]]:
    """What is installed, this machine's devices, and what was pruned."""
    if dest and not os.path.isdir(dest):
        raise InputError(f"--dest {dest} is not a folder", "check the path")
    own, here = Folder.at(dest) if dest else Folder.default(), _discover()
    if prune and here.problems:
        raise InputError(here.problems[0], "nothing was pruned; repair or remove that driver first")
    found = device_folders([own] if dest else Folder.searched())
    # The folders of CLFARM_PATH belong to packages, or to other machines too.
    pruned = [one for one in found if prune and one.folder.root == own.root and one.gone(here)]
    for one in pruned:
        one.remove()
    return found, here, pruned


def _is_unrelated(one: Installation) -> bool:
    """Whether this is a family that the farm has built only other projects for."""
    found = one.installed or one.present or one.expected_failures or one.faults
    return one.fingerprint.is_family and not found


def _driver_environment() -> dict[str, str]:
    """With the local farm's downloaded driver, if it has one."""
    return os.environ | driver_variables()


def _discover() -> Discovered:
    return discover(_driver_environment())


def _own_project(lock_file: Path) -> Project | None:
    files = filter(Path.is_file, (lock_file.with_name(FILE_NAME), Path(FILE_NAME)))
    return next(map(load_project, files), None)
