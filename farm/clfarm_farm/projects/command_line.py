"""The project that a command's arguments name."""

import glob
import os
from pathlib import Path

from clfarm.errors import InputError
from clfarm.programs import options as build_options
from clfarm.programs.sizes import parse_size
from clfarm_farm.projects.project import BuildSettings, Group, Project
from clfarm_farm.projects.project_file import FILE_NAME, load_project, recording


def name_programs(
    files: list[Path] | None,
    includes: list[str] | None,
    defines: list[str] | None,
    options: list[str] | None,
    local_sizes: list[str] | None,
    recordings: list[Path] | None,
) -> Project:
    """The project that the arguments name, with every source read and checked."""
    words = [word for folder in includes or () for word in ("-I", _folder(folder))]
    words += [word for define in defines or () for word in ("-D", define)]
    words += [word for text in options or () for word in build_options.split(text)]
    settings = BuildSettings(
        tuple(words), local_sizes=tuple(sorted(set(map(parse_size, local_sizes or ()))))
    )
    recorded = tuple(map(recording, recordings or ()))
    here = Path.cwd()
    if files and not (len(files) == 1 and files[0].suffix.lower() == ".toml"):
        group = Group(tuple(dict.fromkeys(p for file in files for p in _expanded(file))), settings)
        project = Project(here.name, here, (group,), recordings=recorded)
    elif words or local_sizes:
        raise InputError(
            "-I, -D, --options and --local-size go with source files",
            f"name the files, or put these in {FILE_NAME}",
        )
    elif recorded:
        if files:
            raise InputError("--recording does not go with a project file", "name it in that file")
        project = Project(here.name, here, (), recordings=recorded)
    elif files or os.path.lexists(FILE_NAME):
        project = load_project(files[0] if files else Path(FILE_NAME))
    else:
        raise InputError(
            f"no file is named, and there is no {FILE_NAME} here",
            "name a .cl file, or run clfarm init",
        )
    project.check()
    return project


def _expanded(file: Path) -> list[Path]:
    """The shells of Windows leave a pattern to the command."""
    found = [] if os.path.lexists(file) else sorted(glob.glob(str(file)))
    return list(map(Path, found)) or [file]


def _folder(name: str) -> str:
    if not os.path.isdir(name):
        raise InputError(f"-I {name} is not a folder", "check the path")
    return name
