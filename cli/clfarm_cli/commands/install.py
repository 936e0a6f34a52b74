"""`clfarm install`."""

import os

import typer

from clfarm.errors import FarmError
from clfarm.runtime.folder import Folder
from clfarm_cli import naming
from clfarm_cli.installations import print_installations
from clfarm_cli.output import JsonFlag, note
from clfarm_cli.progress import bar

app = typer.Typer()


@app.command()
def install(
    files: naming.Files = None,
    include: naming.Includes = None,
    define: naming.Defines = None,
    options: naming.BuildOptions = None,
    local_size: naming.LocalSizes = None,
    recording: naming.Recordings = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch this machine's binaries, so that applications compile nothing."""
    from clfarm.farm.install import install_from_farm
    from clfarm_cli.connect import connect, driver_variables
    from clfarm_workers.probe import local_stations

    project = naming.name_programs(files, include, define, options, local_size, recording)
    farm, folder = connect(), Folder.default()
    survey = local_stations(os.environ | driver_variables())
    for problem in survey.problems:
        note(f"warning: {problem}")
    if not survey.devices:
        raise FarmError("this machine has no OpenCL device", "run clfarm doctor to see why")
    done = []
    for fingerprint in (device.fingerprint for device in survey.devices):
        requests = project.requests(fingerprint)
        with bar(fingerprint.device, len(requests)) as update:
            done.append(
                install_from_farm(farm, requests, fingerprint, folder, lambda: update(1, ""))
            )
    print_installations(done, folder.root, as_json=as_json)
