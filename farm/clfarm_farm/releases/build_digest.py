"""What the C library's CMakeLists.txt asks, to learn whether its binaries are out of date."""

from pathlib import Path

import msgspec

from clfarm.binaries.release.lock_file import LockFile
from clfarm.errors import InputError
from clfarm.hashing import sha256
from clfarm_farm.projects.project import Project
from clfarm_farm.projects.project_file import load_project
from clfarm_farm.releases.recipe import Recipe


def project_digest(project: Project) -> str:
    """A hash of all that `submit` would ask for."""
    asked = (Recipe.of(project)[0], project.families)
    return sha256(msgspec.json.encode(asked, order="deterministic"))


def programs_not_in(lock: LockFile, project_file: Path) -> list[str]:
    """The names of the project's programs that are new or have changed since the release."""
    try:
        programs = (
            Recipe.of(load_project(project_file))[0].programs if project_file.is_file() else {}
        )
    except InputError:
        # A source package may have the lock but not all that its project file names.
        return []
    return sorted({name for key, name in programs.items() if key not in lock.programs})
