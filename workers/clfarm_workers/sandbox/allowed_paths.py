"""The paths that a worker's owner adds to what a confined child may reach."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

VARIABLE = "CLFARM_ALLOW_PATH"


class AllowedPaths(NamedTuple):
    readable: tuple[str, ...] = ()
    device_files: tuple[str, ...] = ()
    """A driver opens these for writing too."""

    @classmethod
    def of(cls, paths: Iterable[str | os.PathLike[str]]) -> Self:
        real = sorted(set(map(os.path.realpath, paths)))
        devices = tuple(path for path in real if path.startswith("/dev/"))
        return cls(tuple(path for path in real if path not in devices), devices)

    @classmethod
    def named_in(cls, environ: Mapping[str, str]) -> Self:
        return cls.of(filter(None, environ.get(VARIABLE, "").split(os.pathsep)))
