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
release = typer.Typer(no_args_is_help=True, help="List or remove published releases.")
app.add_typer(release, name="release")


@app.command()
def publish(
    to: Annotated[
        str,
        typer.Option(
            metavar="DIR_OR_S3_URL",
            help="The folder or s3:// URL to write the release to. For S3, CLFARM_PUBLISH_*"
            " variables override the AWS_* variables.",
        ),
    ],
    files: arguments.Files = None,
    url: Annotated[
        str | None,
        typer.Option(
            metavar="PUBLIC_URL",
            help="The URL or folder from which users download the release. Default: the URL in"
            " the existing lock file.",
        ),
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
            metavar="FILE",
            help=f"The lock file to write. Default: {FILE_NAME} beside the project file.",
        ),
    ] = None,
    with_sources: Annotated[
        bool,
        typer.Option("--with-sources", help="Include the sources, for `install --build-missing`."),
    ] = False,
    allow_incomplete: Annotated[
        bool,
        typer.Option(
            "--allow-incomplete", help="Publish even if some builds failed or are missing."
        ),
    ] = False,
    no_build: Annotated[
        bool, typer.Option("--no-build", help="Publish only the builds that the farm already has.")
    ] = False,
    patience: arguments.Patience = PATIENCE_SECONDS,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Write a signed release as static files, and its lock file.

    Ship the lock file with your application. The release is signed with the key in
    CLFARM_SIGNING_KEY, or else with a key that is created in CLFARM_HOME.
    """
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
        str, typer.Argument(metavar="RELEASE", help="The release's id, or the start of the id.")
    ],
    as_json: arguments.JsonFlag = False,
) -> None:
    """Remove a release from the farm. Its published files stay.

    `clfarm gc` can then delete the release's builds, and the scheduler no longer adds binaries for
    new drivers to the release.
    """
    removed = new_client().remove_release(identifier)
    said = f"Removed release {removed}. Its published files stay, and gc may now free its builds."
    print_result(as_json, {"removed": removed}, said)
