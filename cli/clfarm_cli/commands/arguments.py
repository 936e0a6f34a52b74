"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="FILE",
        show_default=False,
        help="OpenCL source files, or one .toml project file. Default: clfarm.toml in the"
        " current folder.",
    ),
]
Includes = Annotated[
    list[str] | None,
    typer.Option("-I", metavar="DIR", help="Search this folder for headers. Repeatable."),
]
Defines = Annotated[
    list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro. Repeatable.")
]
BuildOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--options",
        metavar="TEXT",
        help="Other options for the OpenCL compiler, such as -Werror. Repeatable.",
    ),
]
LocalSizes = Annotated[
    list[str] | None,
    typer.Option(
        "--local-size",
        metavar="SIZE",
        help="A local work size that the application launches with, such as 64 or 16x16."
        " Repeatable.",
    ),
]
Recordings = Annotated[
    list[Path] | None,
    typer.Option(
        "--recording",
        metavar="DIR",
        help="Use the programs that `clfarm run --record` saved in this folder. Repeatable.",
    ),
]
Devices = Annotated[
    list[str] | None,
    typer.Option(
        "--device",
        metavar="TEXT",
        help="Use only devices whose platform, vendor, name or driver module contains this"
        " text, or whose fingerprint starts with it. Repeatable.",
    ),
]
Families = Annotated[
    list[str] | None,
    typer.Option(
        "--family",
        metavar="TEXT",
        help="Also build for a family of devices, even if the farm has no such device:"
        " nvidia, nvidia:sm_86, pocl or pocl:sse2. Repeatable.",
    ),
]
Patience = Annotated[
    float,
    typer.Option(
        metavar="SECONDS", min=0, help="How long to wait for a device that has no worker running."
    ),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Html = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write the report as a self-contained HTML page."),
]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report as JUnit XML.")]
Markdown = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write a Markdown summary, for example for a CI job."),
]
