"""Watching this process's launches for a farm, after `clfarm.build` or `clfarm.enable()`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from clfarm.intercept.hook.launches import Launches

if TYPE_CHECKING:
    from clfarm.binaries.fetch.launch_report import LaunchReport

_reports: dict[int, Sequence[LaunchReport]] = {}


def watch(handle: int, reports: Sequence[LaunchReport]) -> None:
    _reports[handle] = reports
    _launches().built(handle)


@cache
def _launches() -> Launches:
    return Launches(_tell, wanted=True)


def _tell(handle: int, launch: Sequence[bytes]) -> bool:
    texts = [field.decode() for field in launch]
    wanted = [report.launched(*texts) for report in _reports.get(handle, ())]
    if not any(wanted):
        _reports.pop(handle, None)
    return any(wanted)
