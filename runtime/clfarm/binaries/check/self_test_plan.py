"""The self-test's launches and their right answers, as data for Python and for the C library."""

import struct
from collections.abc import Iterable
from typing import Any

from clfarm.devices import conditions

Launch = dict[str, Any]
"""Bytes are in hexadecimal. A launch or an answer with `needs` is only for a device with that."""

_ITEMS, _GROUP, _OFFSET, _ROWS = 32, 16, 48, 8
_PRINTING_FACTOR, _QUIET_FACTOR = 3, 2
_TABLE, _PRIMES = (11, 13, 17, 19), (2, 3, 5, 7)
_WRITE_ONLY, _READ_ONLY = 2, 4
_CLAMP_TO_EDGE, _NEAREST = 0x1131, 0x1140

PRINTED = f"self-test printed {_TABLE[1]} and {5 * _PRINTING_FACTOR}"
"""The process that starts a check looks for it in the output."""
NEEDS = {
    "doubles": [
        conditions.are(conditions.among(conditions.EXTENSIONS, ["cl_khr_fp64"]), ["cl_khr_fp64"])
    ],
    "images": [conditions.equals(conditions.fact("image support", "number", 0x1016), 1)],
}


def launches() -> list[Launch]:
    return [_memory(_PRINTING_FACTOR), _images()]


def quiet_launches() -> list[Launch]:
    """For a check inside an application, whose output must stay its own.

    An earlier clfarm's self-test always prints, in work-item 5. The first launch finds that out.
    """
    old = "an earlier clfarm built it; run clfarm submit --rebuild, and install into a new folder"
    first = {"global": 4, "local": 4, "answers": [_row("its version", 7, [1])], "problem": old}
    return [_memory(_QUIET_FACTOR) | first, _memory(_QUIET_FACTOR), _images()]


def _memory(factor: int) -> Launch:
    items = range(_ITEMS)

    def local(item: int) -> int:
        first, place = item - item % _GROUP, item % _GROUP
        return first + _GROUP - 1 - place + 100 * factor * (first + (place + 1) % _GROUP)

    offsets = (item + _OFFSET + 100 * (item // _GROUP) + 1000 * _ITEMS for item in items)
    given = [{"buffer": _ints(_TABLE)}, {"local": 4 * _GROUP}, {"value": _ints([factor])}]
    return {
        "kernel": "memory",
        "global": _ITEMS,
        "local": _GROUP,
        "offset": _OFFSET,
        "arguments": [_out(), *given],
        "answers": [
            _row("offsets", 0, offsets),
            _row("local memory", 1, map(local, items)),
            _row("constant memory", 2, (_TABLE[item % 4] * _PRIMES[item // 8] for item in items)),
            _row("atomics", 3, (sum(items) * _GROUP // 2 * (item < 2) for item in items)),
            _row("private memory", 4, (_TABLE[item % 4] % _GROUP * item for item in items)),
            _row("doubles", 5, items) | {"needs": "doubles"},
        ],
    }


def _images() -> Launch:
    pixels = [bytes(range(4 * item, 4 * item + 4)) for item in range(_ITEMS)]
    beyond = (min(item + 4, _ITEMS - 1) for item in range(_ITEMS))
    read = (pixels[at][1] + 1000 * pixels[at][2] * (at == n + 4) for n, at in enumerate(beyond))
    written = {"feature": "images", "argument": 2, "at": 0, "bytes": b"".join(pixels[::-1]).hex()}
    return {
        "kernel": "images",
        "needs": "images",
        "global": _ITEMS,
        "local": _GROUP,
        "offset": 0,
        "arguments": [
            _out(),
            {"image": b"".join(pixels).hex(), "access": _READ_ONLY},
            {"image": bytes(4 * _ITEMS).hex(), "access": _WRITE_ONLY},
            {"sampler": [_CLAMP_TO_EDGE, _NEAREST]},
        ],
        "answers": [_row("samplers", 6, read), written],
    }


def _out() -> dict[str, str]:
    return {"buffer": _ints([0] * _ROWS * _ITEMS)}


def _row(feature: str, row: int, values: Iterable[int]) -> dict[str, Any]:
    return {"feature": feature, "argument": 0, "at": 4 * _ITEMS * row, "bytes": _ints(values)}


def _ints(values: Iterable[int]) -> str:
    return b"".join(struct.pack("<i", value) for value in values).hex()
