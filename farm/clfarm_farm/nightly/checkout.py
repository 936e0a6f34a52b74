"""The project in a fetched repository. Nothing outside the checkout is read on its word."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError, InputError
from clfarm.programs.paths import slashed
from clfarm.text import one_line
from clfarm_farm.builds.request import Request
from clfarm_farm.nightly.repository import Commit, Repository
from clfarm_farm.projects.project import Project
from clfarm_farm.projects.project_file import load_project


class Checkout(NamedTuple):
    root: Path
    commit: Commit
    notes: tuple[str, ...]

    def project(self, file: str, name: str) -> Project:
        path = self.root / file
        if not path.is_file():
            raise InputError(f"the repository has no {file}", "commit one, or name it with --file")

        def check_path(pattern: str) -> None:
            """Loading a project lists these folders, before any scan can refuse their files."""
            # `**` may stand for no folder at all.
            if "\0" in pattern or not _inside(
                path.parent / pattern.replace("**/", "./"), self.root
            ):
                raise InputError(
                    f"{path}: {pattern!r} lies outside the repository",
                    "commit a copy to the repository",
                )

        project = _Fetched(**vars(load_project(path, check_path)))
        return dataclasses.replace(project, name=name, within=self.root)


class _Fetched(Project):
    """Its files go by names that are the same every night, wherever the checkout lay."""

    def requests(self, fingerprint: Fingerprint) -> list[Request]:
        return list(map(self._renamed, super().requests(fingerprint)))

    def _renamed(self, request: Request) -> Request:
        snapshot = request.snapshot
        paths = tuple(map(self._label, snapshot.paths))
        notes = tuple(note.replace(slashed(f"{self.within}/"), "") for note in snapshot.notes)
        return dataclasses.replace(request, snapshot=snapshot._replace(paths=paths, notes=notes))

    def _label(self, path: str) -> str:
        if not os.path.isabs(path):
            return path
        if self.within and Path(path).is_relative_to(self.within):
            return slashed(os.path.relpath(path, self.folder))
        return os.path.basename(path)


@contextlib.contextmanager
def checked_out(repository: Repository) -> Iterator[Checkout]:
    """Errors raised inside name files by their place in the repository."""
    with tempfile.TemporaryDirectory(prefix="clfarm-night-", ignore_cleanup_errors=True) as scratch:
        root = Path(scratch).resolve() / "repository"
        root.mkdir()
        try:
            commit = repository.fetch(root)
            yield Checkout(root, commit, _drop_links(root))
        except ClfarmError as error:
            cause, remedy = (
                text.replace(f"{root}{os.sep}", "").replace(str(root), "the repository's root")
                for text in (error.cause, error.remedy)
            )
            raise type(error)(cause, remedy) from error


def _drop_links(root: Path) -> tuple[str, ...]:
    """Remove the links that lead outside, and those that could send a glob round in circles."""
    links = [
        path
        for parent, folders, files in os.walk(root)
        for name in sorted(folders + files)
        if (path := Path(parent, name)).is_symlink()
    ]
    reasons = {link: "leads outside the repository" for link in links if not _inside(link, root)}
    to_folders = [link for link in links if link not in reasons and os.path.isdir(link)]
    holding = {parent for link in to_folders for parent in link.parents}
    for link in to_folders:
        if Path(os.path.realpath(link)) in holding:
            reasons[link] = "leads to a folder that has links to folders"
    for link in reasons:
        link.unlink()
    return tuple(
        f"the link {one_line(str(link.relative_to(root)))} was left out, as it {reason}"
        for link, reason in reasons.items()
    )


def _inside(path: Path, root: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(root)
