"""`clfarm reindex` and `gc`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clfarm.text import count, one_line
from clfarm.units import format_bytes, parse_seconds
from clfarm_cli.commands import arguments
from clfarm_cli.commands.farm_client import new_client
from clfarm_cli.views.output import note, print_json, print_table, say

if TYPE_CHECKING:
    from clfarm_farm.backend.stored_objects import Stored

app = typer.Typer()


@app.command()
def reindex(as_json: arguments.JsonFlag = False) -> None:
    """Rebuild the index, schedules, tokens and jobs from S3."""
    done = new_client().reindex()
    for key in done.skipped:
        note(f"warning: skipped {one_line(key)}, as it or an object that it names is damaged")
    if as_json:
        print_json(asdict(done))
        return
    say(f"The index has {count(done.builds, 'build')}, {done.restored:,} of them restored.")
    say(f"Read {count(done.devices, 'device')} and {count(done.schedules, 'schedule')}.")
    if done.tokens:
        say(f"Restored {count(done.tokens, 'token')}.")
    if done.jobs:
        say(f"Queued {count(done.jobs, 'job')} again.")


@app.command()
def gc(
    keep: Annotated[
        str,
        typer.Option(metavar="DURATION", help="Keep what was submitted or fetched this lately."),
    ] = "30d",
    grace: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="Delete only what a pass this long ago also found unneeded."
        ),
    ] = "1d",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be deleted, and change nothing.")
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Remove what no release, night or recent submission needs."""
    # This loads boto3, which the help page can do without.
    from clfarm_farm.backend.garbage_collection import KINDS

    keep_seconds, grace_seconds = parse_seconds(keep), parse_seconds(grace)
    found = new_client().collect_garbage(keep=keep_seconds, grace=grace_seconds, dry_run=dry_run)
    if as_json:
        groups = {"waiting": found.waiting, "deleted": found.deleted}
        listed = {name: _sum(g) | {"keys": [s.key for s in g]} for name, g in groups.items()}
        print_json({"dry_run": dry_run, "needed": _sum(found.needed), **listed})
        return
    print_table(
        ("kind", "needed", "waiting", "to delete" if dry_run else "deleted"),
        ([kind, *(_cell([s for s in g if s.kind == kind]) for g in found)] for kind in KINDS),
    )
    if dry_run:
        say("\nThis was a dry run: nothing was changed, and it does not count as a pass.")
    elif found.waiting:
        say(f"\nWhat waits is deleted by a gc after {grace}, if nothing needs it by then.")


def _sum(objects: Sequence["Stored"]) -> dict[str, Any]:
    return {"objects": len(objects), "bytes": sum(stored.size for stored in objects)}


def _cell(objects: Sequence["Stored"]) -> str:
    return f"{len(objects):,} ({format_bytes(_sum(objects)['bytes'])})" if objects else "-"
