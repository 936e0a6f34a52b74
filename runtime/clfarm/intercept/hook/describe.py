"""PyOpenCL's objects and this process, as the fields of a message."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from ...devices.gpu_details import gpu_details
from ...pyopencl_private import REJECTIONS

_identity = attrgetter(
    "platform.name", "platform.version", "vendor", "name", "version", "driver_version", "type"
)


def text(value: object) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode(errors="replace")


def thread() -> bytes:
    """The number that `pthread_self` gives the layer."""
    return text(threading.get_ident())


def folder() -> bytes:
    try:
        return os.getcwdb()
    except OSError:
        return b""


def environment() -> bytes:
    return b"\0".join(os.fsencode(f"{name}={value}") for name, value in os.environ.copy().items())


def devices(listed: Sequence[Any]) -> list[bytes]:
    fields = []
    for device in listed:
        usual = _identity(device)
        fields += [text(value) for value in (*usual, *gpu_details(device, usual[0]))]
    return fields


def failure(error: Any) -> bytes:
    return b"failed" if error.code in REJECTIONS else b""
