"""`clfarm devices`."""

from typing import Annotated, Any

import typer

from clfarm_cli.commands import arguments
from clfarm_cli.commands.farm_client import any_client
from clfarm_cli.views.output import Cell, note, print_json, print_table
from clfarm_farm.backend.fleet import Member

app = typer.Typer()


@app.command()
def devices(
    retire: Annotated[
        str | None,
        typer.Option(
            metavar="FINGERPRINT",
            help="Stop building for a device that is gone for good. Give the start of its"
            " fingerprint.",
        ),
    ] = None,
    as_json: arguments.JsonFlag = False,
) -> None:
    """List the farm's devices and the workers that build for them."""
    client = any_client()
    if retire is not None:
        client.retire(retire)
    members = client.devices()
    if as_json:
        real = [_document(m) for m in members if not m.device.fingerprint.offline]
        offline = [_document(m) for m in members if m.device.fingerprint.offline]
        print_json({"devices": real, "offline": offline})
    elif members:
        header = ("fingerprint", "device", "module", "driver", "state", "workers", "confined")
        print_table(header, map(_cells, members))
    else:
        note("The farm has no devices yet; start clfarm worker on a machine with an OpenCL device.")


def _cells(member: Member) -> list[Cell]:
    device, workers, _ = member
    fields = device.fingerprint.fields
    variables = [f"{name}={value}" for name, value in device.fingerprint.variables.items()]
    open_hosts = [worker.host for worker in workers if not worker.confined]
    return [
        device.queue[:8],
        device.title + " (offline)" * device.fingerprint.offline,
        device.fingerprint.driver.name,
        " ".join([fields["driver"], *variables]),
        (member.state, "green" if workers else "yellow"),
        ", ".join(f"{worker.host} x{worker.slots}" for worker in workers) or "-",
        (f"not on {', '.join(open_hosts)}", "red") if open_hosts else "yes" if workers else "-",
    ]


def _document(member: Member) -> dict[str, Any]:
    fingerprint = member.device.fingerprint
    return {
        "fingerprint": fingerprint.id,
        "platform": fingerprint.platform,
        "device": member.device.title,
        "state": member.state,
        "fields": fingerprint.fields,
        "targets": member.device.targets,
        "family": member.device.family,
        "families": list(member.device.families),
        "workers": [
            {"host": w.host, "pid": w.pid, "jobs": w.slots, "confined": w.confined}
            for w in member.workers
        ],
    }
