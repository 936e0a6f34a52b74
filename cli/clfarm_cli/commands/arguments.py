"""The arguments that name programs, which `submit`, `install` and `publish` share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from clfarm.errors import InputError
from clfarm.programs import options as build_options
from clfarm.programs.sizes import parse_size
from clfarm_farm.projects.project import BuildSettings, Group, Project
from clfarm_farm.projects.project_file import FILE_NAME, load_project, recording

Files = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FILE]...",
        show_default=False,
        help="OpenCL sources, or one .toml project. Without any: the clfarm.toml here.",
    ),
]
Includes = Annotated[
    list[str] | None, typer.Option("-I", metavar="DIR", help="Look for headers here. Repeatable.")
]
Defines = Annotated[
    list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro. Repeatable.")
]
BuildOptions = Annotated[
    list[str] | None, typer.Option("--options", metavar="TEXT", help="More build options.")
]
LocalSizes = Annotated[
    list[str] | None,
    typer.Option(
        "--local-size",
        metavar="SIZE",
        help="A local size that will be launched, such as 64 or 16x16. Repeatable.",
    ),
]
Recordings = Annotated[
    list[Path] | None,
    typer.Option("--recording", metavar="DIR", help="The programs that clfarm run recorded here."),
]
Devices = Annotated[
    list[str] | None,
    typer.Option(
        "--device",
        metavar="TEXT",
        help="Only devices whose platform, vendor, name or driver module holds this text, or whose"
        " fingerprint begins with it. Repeatable.",
    ),
]
Patience = Annotated[
    float,
    typer.Option(metavar="SECONDS", min=0, help="How long to wait for a device that is away."),
]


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
        group = Group(tuple(dict.fromkeys(files)), settings)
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


def _folder(name: str) -> str:
    if not os.path.isdir(name):
        raise InputError(f"-I {name} is not a folder", "check the path")
    return name
