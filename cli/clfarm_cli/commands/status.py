"""`clfarm status`."""

import contextlib
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated

import typer

from clfarm.errors import FarmError, InputError
from clfarm.text import count, one_line
from clfarm.units import format_seconds
from clfarm_cli.commands import arguments
from clfarm_cli.commands.farm_client import any_client
from clfarm_cli.views.output import Cell, note, print_json, print_table, say
from clfarm_farm.backend.status import Queue, Status
from clfarm_farm.client_protocol import FarmClient

app = typer.Typer()

_WATCH_SECONDS = 2.0


@app.command()
def status(
    watch: Annotated[
        bool, typer.Option("--watch", help="Refresh every two seconds, until Ctrl-C.")
    ] = False,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="Print metrics in Prometheus's text format.")
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Show the queues, workers, running builds and time saved."""
    if prometheus and (as_json or watch):
        raise InputError(
            "--prometheus cannot be combined with --json or --watch", "use --prometheus alone"
        )
    client = any_client()
    show = _print_metrics if prometheus else _print_document if as_json else _print_tables
    if not watch:
        return show(client.status())
    with contextlib.suppress(KeyboardInterrupt):
        _watch(client, show, clear=sys.stdout.isatty() and not as_json)
    return None


def _watch(client: FarmClient, show: Callable[[Status], None], *, clear: bool) -> None:
    """A farm that cannot be reached at first is an error; later, it is something to watch."""
    from rich.console import Console

    current: Status | None = client.status()
    while True:
        if current:
            if clear:
                Console().clear()
            show(current)
            sys.stdout.flush()
        time.sleep(_WATCH_SECONDS)
        try:
            current = client.status()
        except FarmError as error:
            if current:
                note(f"{one_line(error.cause)}; still trying")
            current = None


def _print_metrics(status: Status) -> None:
    from clfarm_farm.reports.metrics import as_prometheus

    say(as_prometheus(status).removesuffix("\n"))


def _print_document(status: Status) -> None:
    print_json(asdict(status) | {"running": [build._asdict() for build in status.running]})


def _print_tables(status: Status) -> None:
    titles = {queue.fingerprint: queue.device for queue in status.queues}
    if status.queues:
        header = ("fingerprint", "device", "state", "workers", "running", "queued", "nightly")
        print_table(header, map(_queue_cells, status.queues))
        say()
    if status.workers:
        workers = (
            (w.name, f"{w.running} of {w.jobs}", " ".join(queue[:8] for queue in w.queues))
            for w in status.workers
        )
        print_table(("worker", "running", "serves"), workers)
    else:
        say("The farm has no worker; start clfarm worker on a machine with a device.")
    say()
    if status.running:
        rows = []
        for b in status.running:
            device = titles.get(b.queue, b.queue[:8])
            rows.append((b.id, b.name, device, b.worker, format_seconds(b.seconds), str(b.attempt)))
        print_table(("build", "program", "device", "worker", "for", "attempt"), rows)
        say()
    _print_totals(status)


def _queue_cells(queue: Queue) -> list[Cell]:
    state = (queue.state, "green" if queue.workers else "yellow")
    numbers = (queue.workers, queue.running, queue.interactive, queue.nightly)
    return [queue.fingerprint[:8], queue.device, state, *(f"{n:,}" for n in numbers)]


def _print_totals(status: Status) -> None:
    hits = _hit_counts(status.hits, status.misses, status.seconds_saved)
    say(f"{count(status.indexed, 'build')} indexed; {hits}.")
    if status.fetch_hits or status.fetch_misses:
        hits = _hit_counts(status.fetch_hits, status.fetch_misses, status.fetch_seconds_saved)
        say(f"Applications' lookups: {hits}.")
    if ended := [f"{number:,} {name}" for name, number in status.outcomes.items() if number]:
        say(f"Jobs ended: {', '.join(ended)}.")
    if status.unstored:
        say(f"{count(status.unstored, 'record')} not yet in S3.")


def _hit_counts(hits: int, misses: int, seconds_saved: float) -> str:
    text = f"{count(hits, 'hit')}, {count(misses, 'miss', 'misses')}"
    return f"{text}; {format_seconds(seconds_saved)} of compile time saved" if hits else text
