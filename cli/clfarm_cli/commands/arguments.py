"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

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
Families = Annotated[
    list[str] | None,
    typer.Option(
        "--family",
        metavar="TEXT",
        help="Also build for families that the farm has no device of: nvidia, nvidia:sm_86, pocl,"
        " pocl:sse2. Repeatable.",
    ),
]
Patience = Annotated[
    float,
    typer.Option(metavar="SECONDS", min=0, help="How long to wait for a device that is away."),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Write one self-contained page.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")]
Markdown = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a summary for CI.")]
