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
    """Restore the index, schedules, tokens and jobs from S3.

    Run this after Redis has lost its data.
    """
    done = new_client().reindex()
    for key in done.skipped:
        note(
            f"warning: skipped {one_line(key)}: the record, or an object that it names, is damaged"
        )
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
        typer.Option(
            metavar="DURATION",
            help="Keep builds that were submitted, published or fetched within this time.",
        ),
    ] = "30d",
    grace: Annotated[
        str,
        typer.Option(
            metavar="DURATION",
            help="Delete an object only if a gc at least this long ago also found it unneeded.",
        ),
    ] = "1d",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be deleted, and change nothing.")
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Delete builds and sources that are no longer needed.

    Releases, nightly runs and recent submissions keep their builds. Deleting takes two runs of gc:
    the first marks an object as waiting, and a run after --grace deletes it.
    """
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
        say("\nThis was a dry run: nothing was deleted or marked for deletion.")
    elif found.waiting:
        say(f"\nTo delete the waiting objects, run gc again after {grace}.")


def _sum(objects: Sequence["Stored"]) -> dict[str, Any]:
    return {"objects": len(objects), "bytes": sum(stored.size for stored in objects)}


def _cell(objects: Sequence["Stored"]) -> str:
    return f"{len(objects):,} ({format_bytes(_sum(objects)['bytes'])})" if objects else "-"
