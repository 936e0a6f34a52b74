"""Installing pinned packages into a folder with py-rattler, behind a progress bar."""

import asyncio
import sys
from pathlib import Path

import rattler
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

from clfarm.errors import FarmError
from clfarm.units import format_bytes
from clfarm_workers.local.pins import CHANNEL, Pin


class _Reporter(rattler.InstallerReporter):
    def __init__(self, progress: Progress, title: str, size: int) -> None:
        self._progress = progress
        self._task = progress.add_task(title, total=size)
        self._received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        self._progress.update(self._task, completed=sum(list(self._received.values())))


def download(title: str, pins: list[Pin], prefix: Path, cache: Path) -> None:
    """Each package is checked against its hash, and none of its link scripts is run."""
    size = sum(pin.size for pin in pins)
    print(f"Downloading {title} from {CHANNEL} ({format_bytes(size)}), once", file=sys.stderr)
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn(True)
    progress = Progress(
        *columns,
        TransferSpeedColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    # The protocol's other methods do nothing, which mypy takes to mean that they are missing.
    reporter = _Reporter(progress, title, size)  # type: ignore[abstract]
    try:
        with progress:
            asyncio.run(
                rattler.install(
                    [_record(pin) for pin in pins],
                    prefix,
                    cache_dir=cache,
                    platform=rattler.Subdir(next(p.subdir for p in pins if p.subdir != "noarch")),
                    execute_link_scripts=False,
                    client=rattler.Client.default_client(timeout=1800),
                    reporter=reporter,
                )
            )
    except Exception as error:  # rattler's errors have no common base.
        raise FarmError(
            f"could not download {title} from {CHANNEL}: {' '.join(str(error).split())}",
            f"check the network and the free disk space, or install {title} with a package manager",
        ) from error


def _record(pin: Pin) -> rattler.RepoDataRecord:
    stem = pin.file_name.removesuffix(".conda").removesuffix(".tar.bz2")
    name, version, build = stem.rsplit("-", 2)
    package = rattler.PackageRecord(
        name,
        version,
        rattler.BuildString(build),
        build_number=0,
        subdir=pin.subdir,
        sha256=bytes.fromhex(pin.sha256),
        size=pin.size,
    )
    channel = rattler.Channel(CHANNEL).base_url.rstrip("/")
    return rattler.RepoDataRecord(
        package, pin.file_name, f"{channel}/{pin.subdir}/{pin.file_name}", channel
    )
