"""`clfarm publish`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from clfarm.binaries.release.lock_file import FILE_NAME, LockFile
from clfarm.binaries.release.origin import check_url
from clfarm.binaries.release.release_index import ReleaseIndex
from clfarm.errors import InputError
from clfarm.settings import SIGNING_KEY
from clfarm.text import count, one_line
from clfarm.units import format_bytes
from clfarm_cli.commands import arguments
from clfarm_cli.views.installations import print_reasons
from clfarm_cli.views.outcome import await_result
from clfarm_cli.views.output import JsonFlag, note, print_json, say
from clfarm_cli.views.progress import bar
from clfarm_farm.backend import submitting
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.waiting import PATIENCE_SECONDS
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Terms
from clfarm_farm.projects.project import Project
from clfarm_farm.releases import publishing
from clfarm_farm.releases.destination import open_destination
from clfarm_farm.releases.signing_key import SigningKey
from clfarm_workers.local.connect import connect

app = typer.Typer()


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
    as_json: JsonFlag = False,
) -> None:
    """Write a signed release as static files, and its lock."""
    project = arguments.name_programs(files, include, define, options, local_size, recording)
    lock = lock or project.folder / FILE_NAME
    earlier = LockFile.read(lock) if os.path.lexists(lock) else None
    if not (url := url or (earlier.url if earlier else None)):
        raise InputError("--url is missing", "say at which URL or folder users will find the files")
    check_url(url)
    to = open_destination(to).url
    key = _key(earlier, lock)
    farm = connect()
    devices = farm.fleet.select(device or ())
    if not no_build:
        _build(farm, project, devices, patience)
    with bar("publishing", sum(len(project.requests(d.fingerprint)) for d in devices)) as update:
        published = publishing.publish(
            *(farm, project, devices),
            to=to,
            url=url,
            key=key,
            with_sources=with_sources,
            allow_incomplete=allow_incomplete,
            advance=lambda: update(1, ""),
        )
    if published.lock != earlier:
        published.lock.write(lock)
    _print(published, to, lock, as_json=as_json)
    if not as_json:
        say(one_line(f"{lock} is unchanged." if published.lock == earlier else f"Ship {lock}."))


def _key(earlier: LockFile | None, lock: Path) -> SigningKey:
    if earlier:
        return SigningKey.matching(
            earlier.public_key, str(lock), "remove the lock to publish under a new key"
        )
    if key := SigningKey.find():
        return key
    key = SigningKey.make()
    note(f"Made a signing key in {key.origin}. Back it up; in CI, put its line in {SIGNING_KEY}.")
    return key


def _build(farm: Farm, project: Project, devices: Sequence[Device], patience: float) -> None:
    """Whatever still lacks after this, publishing names."""
    if devices := publishing.unbuilt(farm, project.requests, devices):
        result, jobs = submitting.submit(farm, project.name, project.requests, devices, Terms())
        if await_result(farm, result, jobs, patience).failed:
            note(f"Some builds did not succeed. See: clfarm show {result.submission.id}")


def _print(published: publishing.Publication, to: str, lock: Path, *, as_json: bool) -> None:
    names = published.lock.programs
    if as_json:
        print_json(
            {
                "release": published.lock.release,
                "to": to,
                "url": published.lock.url,
                "public_key": published.lock.public_key,
                "lock": str(lock),
                "devices": [
                    {
                        "fingerprint": index.fingerprint.id,
                        "device": index.fingerprint.device,
                        "programs": [entry.name for entry in index.entries],
                        "size": _size(index),
                        "lacking": {names[i]: why for i, why in index.lacking.items()},
                        "unfinished": _unfinished(index),
                    }
                    for index in published.indexes
                ],
                "fingerprints": [fingerprint.id for fingerprint in published.fingerprints],
            }
        )
        return
    for index in published.indexes:
        programs = count(len(index.entries), "program")
        say(one_line(f"{index.fingerprint.device}: {programs}, {format_bytes(_size(index))}"))
        print_reasons("lacking", {names[i]: why for i, why in index.lacking.items()})
        print_reasons("unfinished", _unfinished(index))
    covered = count(len(published.fingerprints), "fingerprint")
    say(one_line(f"Release {published.lock.release} is in {to}, for {covered}."))


def _size(index: ReleaseIndex) -> int:
    return sum(entry.file.size for entry in index.entries if entry.file)


def _unfinished(index: ReleaseIndex) -> dict[str, str]:
    return {e.name: e.unfinished for e in index.entries if e.unfinished}
