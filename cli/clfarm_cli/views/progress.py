"""Progress on stderr: live on a terminal, and a line per event anywhere else."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator

from clfarm.text import one_line
from clfarm.units import format_seconds
from clfarm_cli.views.output import note
from clfarm_farm.builds.result import Result


@contextlib.contextmanager
def counting(title: str) -> Iterator[Callable[..., None]]:
    """Yields a function that takes the count, its total, and any text for beside it."""
    if not sys.stderr.isatty():
        yield lambda *state: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.BarColumn(bar_width=20),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as live:
        task = live.add_task(one_line(title), total=None)
        yield lambda done, total, text="": live.update(
            task, completed=done, total=total, description=one_line(text or title)
        )


@contextlib.contextmanager
def following(first: Result) -> Iterator[Callable[[Result], None]]:
    """Yields a function to call with each newer state of a submission."""
    waiting = {row.entry.build: "queued" for row in first.pending}
    total = len(waiting)
    with counting("queued") as update:
        update(0, total)

        def show(result: Result) -> None:
            for entry, device, build in result.rows:
                if waiting.get(entry.build, build.status) == build.status:
                    continue
                waiting[entry.build] = build.status
                if not build.pending:
                    del waiting[entry.build]
                if not sys.stderr.isatty():
                    took = f" in {format_seconds(build.seconds_to_build)}" if build.binary else ""
                    note(one_line(f"{entry.name} on {device.title}: {build.status}{took}"))
            running = [row.entry.name for row in result.rows if row.build.status == "running"]
            queued = Counter(waiting.values())["queued"]
            text = f"building {', '.join(running[:3])}; " if running else ""
            update(total - len(waiting), total, f"{text}{queued} queued")

        yield show
