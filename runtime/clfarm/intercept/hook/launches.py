"""Telling the shape of each launch once, for a recording, the stats or a farm."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ...pyopencl_private import program_handle_of, wrap_launches
from .describe import text


class Launches:
    def __init__(self, tell: Callable[[int, Sequence[bytes]], bool], *, wanted: bool) -> None:
        """`tell` gets a program's handle and a launch, and says whether it wants any more."""
        self._tell = tell
        self._seen: dict[int, set[tuple[bytes, ...]]] = {}
        self._wrapped = wanted
        if self._wrapped:
            wrap_launches(self._wrap)

    def built(self, handle: int) -> None:
        """Start afresh, as the handle may have been another program's."""
        if self._wrapped:
            self._seen[handle] = set()

    def _wrap(self, original: Any) -> Any:
        @functools.wraps(original)
        def enqueue(*arguments: Any, **named: Any) -> Any:
            event = original(*arguments, **named)
            self._note(*arguments, **named)
            return event

        return enqueue

    def _note(
        self,
        queue: Any,
        kernel: Any,
        global_work_size: Iterable[int],
        local_work_size: Iterable[int] | None,
        global_work_offset: Iterable[int] | None = None,
        *others: Any,
        **named: Any,
    ) -> None:
        handle = program_handle_of(kernel)
        if (seen := self._seen.get(handle)) is None:
            return
        launch = (
            text(kernel.function_name),
            _extents(local_work_size),
            _extents(global_work_size if local_work_size is None else None),
            b"offset" if global_work_offset is not None and any(global_work_offset) else b"",
        )
        if launch not in seen:
            seen.add(launch)
            if not self._tell(handle, launch):
                self._seen.pop(handle, None)


def _extents(size: Iterable[int] | None) -> bytes:
    return b"" if size is None else b"x".join(text(int(extent)) for extent in size)
