"""`clfarm up` and `clfarm down`."""

from typing import Annotated

import typer

from clfarm import settings
from clfarm_cli.commands import arguments
from clfarm_cli.views.output import note, print_result
from clfarm_workers.local.connect import local_farm, local_folder

app = typer.Typer()


@app.command()
def up(
    no_worker: Annotated[
        bool,
        typer.Option(
            "--no-worker", help="Start only Redis and S3, if you run `clfarm worker` yourself."
        ),
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Start the local farm, and keep it running until `clfarm down`.

    The farm keeps its data in CLFARM_HOME. Other commands start the local farm when they need it,
    and it then stops after CLFARM_IDLE_SECONDS without work.
    """
    folder = local_folder()
    from clfarm_workers.local.state import Mode

    named = settings.find("redis_url")
    state = local_farm(Mode(stays=True, worker=not no_worker))
    if named and named.value != state.address.redis_url:
        note(f'{named.origin} names another farm; to use the local farm, run: eval "$(clfarm env)"')
    pids = {name: one.pid for name, one in state.processes.items() if one.alive()}
    document = {"folder": str(folder.path), "worker": not no_worker, "processes": pids}
    said = f"The local farm is up{', with no worker' if no_worker else ''}: {folder.path}"
    print_result(as_json, document, said)


@app.command()
def down(as_json: arguments.JsonFlag = False) -> None:
    """Stop the local farm. Its builds and queued jobs are kept."""
    folder = local_folder()
    from clfarm_workers.local import control

    stopped = control.stop(folder)
    said = "The local farm is stopped." if stopped else "The local farm was not running."
    print_result(as_json, {"stopped": stopped}, said)
