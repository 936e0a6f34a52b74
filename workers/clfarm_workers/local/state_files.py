"""The local farm's small JSON files: versioned, and readable by their owner alone."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from clfarm.errors import DamagedError, NewerFormatError
from clfarm.files import write_atomically

VERSION = 1
T = TypeVar("T")


def save(path: Path, fields: dict[str, Any]) -> None:
    data = json.dumps({"version": VERSION, **fields}).encode()
    write_atomically(path, data, mode=0o600, durable=True)


def load(path: Path, make: Callable[..., T]) -> T | None:
    """`make` called with the file's fields, or None if there is no such file."""
    try:
        fields = json.loads(path.read_bytes())
        if fields.pop("version") > VERSION:
            raise NewerFormatError(f"{path} was written by a later clfarm", "upgrade clfarm")
        return make(**fields)
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise DamagedError(f"{path} is damaged", "delete the file; no build is lost") from error
