"""`clfarm publish` and `clfarm release`."""

from pathlib import Path
from typing import Annotated

import typer

from clfarm.binaries.release.lock_file import FILE_NAME
from clfarm.text import one_line
from clfarm_cli.commands import arguments
from clfarm_cli.commands.farm_client import new_client
from clfarm_cli.commands.submission_outcome import await_result
from clfarm_cli.views.output import print_result, say
from clfarm_cli.views.progress import counting
from clfarm_cli.views.publications import print_publication, print_reach, print_releases
from clfarm_farm.backend.waiting import PATIENCE_SECONDS
from clfarm_farm.projects.command_line import name_programs

app = typer.Typer()
release = typer.Typer(no_args_is_help=True, help="List or remove the releases that the farm keeps.")
app.add_typer(release, name="release")


@app.command()
def publish(
    to: Annotated[
        str, typer.Option(metavar="DIR_OR_S3_URL", help="Write the release's files here.")
    ],
    files: arguments.Files = None,
    url: Annotated[
        str | None,
        typer.Option(metavar="PUBLIC_URL", help="Where users will find them. Default: the lock's."),
    ] = None,
    include: arguments.Includes = None,
    define: arguments.Defines = None,
    options: arguments.BuildOptions = None,
    local_size: arguments.LocalSizes = None,
    recording: arguments.Recordings = None,
    device: arguments.Devices = None,
    family: arguments.Families = None,
    lock: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help=f"The lock to write. Default: the project's {FILE_NAME}."
        ),
    ] = None,
    with_sources: Annotated[
        bool, typer.Option("--with-sources", help="Publish the sources too, for --build-missing.")
    ] = False,
    allow_incomplete: Annotated[
        bool, typer.Option("--allow-incomplete", help="Publish even if some build is lacking.")
    ] = False,
    no_build: Annotated[
        bool, typer.Option("--no-build", help="Do not submit what the farm has yet to build.")
    ] = False,
    patience: arguments.Patience = PATIENCE_SECONDS,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Write a signed release as static files, and its lock."""
    project = name_programs(files, include, define, options, local_size, recording)
    lock = lock or project.folder / FILE_NAME
    client = new_client()
    published, changed = client.publish(
        project,
        to=to,
        url=url,
        lock_file=lock,
        wanted=device or (),
        families=family or (),
        with_sources=with_sources,
        allow_incomplete=allow_incomplete,
        wait=None if no_build else lambda submitted: await_result(client, submitted, patience),
        progress_bar=counting,
    )
    print_publication(published, lock, as_json=as_json)
    if not as_json:
        say(one_line(f"Ship {lock}." if changed else f"{lock} is unchanged."))
        print_reach(published)


@release.command("list")
def list_(as_json: arguments.JsonFlag = False) -> None:
    """List the releases whose builds the farm keeps, newest first."""
    print_releases(new_client().releases(), as_json=as_json)


@release.command()
def remove(
    identifier: Annotated[
        str, typer.Argument(metavar="RELEASE", help="Its id, or the start of that.")
    ],
    as_json: arguments.JsonFlag = False,
) -> None:
    """Stop keeping a release's builds, and extending it to new drivers."""
    removed = new_client().remove_release(identifier)
    said = f"Removed release {removed}. Its published files stay, and gc may now free its builds."
    print_result(as_json, {"removed": removed}, said)
