"""PoCL's cache during a build, and how a fork is made to compile only some of the kernels.

Asked for a binary, PoCL (3.1 to 7.1) compiles every kernel's file that its cache lacks, one after
another. It has no call that compiles one kernel. So each fork gets a cache of its own, where an
empty library takes the place of every file that the fork should skip.
"""

import ctypes
import os
import tempfile
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from clfarm_workers.drivers import empty_library

VARIABLE = "POCL_CACHE_DIR"
GENERIC = "0-0-0"


class Version(NamedTuple):
    """One file of machine code: a kernel's generic code, or its code for one kind of launch."""

    kernel: str
    name: str = GENERIC


def name_by_descriptor() -> None:
    """PoCL reads the cache's path once. A fork can still make this path lead to another folder."""
    descriptor = os.open(os.environ[VARIABLE], os.O_RDONLY)
    # The linker is given paths under it.
    os.set_inheritable(descriptor, True)
    os.environ[VARIABLE] = f"/proc/self/fd/{descriptor}"


class Cache:
    """Of the program that PoCL built last."""

    def __init__(self, kernels: Sequence[str], scratch: Path) -> None:
        self.root, self._kernels, self._scratch = Path(os.environ[VARIABLE]), kernels, scratch
        self.bitcode = max(self.root.glob("*/*/program.bc"), key=lambda f: f.stat().st_mtime_ns)
        self._program = self.bitcode.parent.relative_to(self.root)

    def lacking(self, versions: Collection[Version]) -> Path:
        """A new cache, in which PoCL finds only these left to compile."""
        root = Path(tempfile.mkdtemp(dir=self._scratch))
        _link(self.bitcode, root / self._program / self.bitcode.name)
        for name in {GENERIC, *(version.name for version in versions)}:
            for kernel in self._kernels:
                if (other := Version(kernel, name)) not in versions:
                    _link(self._empty, self.file(root, other))
        return root

    def switch_to(self, root: Path) -> None:
        """In a fork."""
        os.dup2(os.open(root, os.O_RDONLY), int(self.root.name))

    def take_from(self, root: Path, versions: Iterable[Version]) -> None:
        for version in versions:
            _link(self.file(root, version), self.file(self.root, version))

    def seconds(
        self, root: Path, versions: Iterable[Version], start: float
    ) -> dict[Version, float]:
        """How long each took that is there. One process made them in turn, from `start` on."""
        files = {version: self.file(root, version) for version in versions}
        written = sorted((file.stat().st_mtime, v) for v, file in files.items() if file.exists())
        starts = (start, *(end for end, _ in written))
        return {v: max(end - began, 0.0) for (end, v), began in zip(written, starts, strict=False)}

    def leave_out(self, version: Version) -> None:
        """Have PoCL make a binary without this file.

        PoCL wants the path to exist and to load, and packs only regular files. A library that is
        loaded already is found by its path, without another look at the disk.
        """
        _link(self._empty, file := self.file(self.root, version))
        ctypes.CDLL(str(file))
        file.unlink()
        file.mkdir()

    def file(self, root: Path, version: Version) -> Path:
        return root.joinpath(self._program, *version, f"{version.kernel}.so")

    @cached_property
    def _empty(self) -> Path:
        symbols = [f"_pocl_kernel_{kernel}_workgroup" for kernel in self._kernels]
        (path := self._scratch / "empty.so").write_bytes(empty_library.with_symbols(symbols))
        return path


def _link(file: Path, new: Path) -> None:
    new.parent.mkdir(parents=True, exist_ok=True)
    os.link(file, new)
