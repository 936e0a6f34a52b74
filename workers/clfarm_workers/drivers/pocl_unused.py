"""Keeping PoCL from compiling the kernels that a recorded application never launches.

Asked for a binary, PoCL first compiles every kernel that its cache lacks, and one of pyFAI's takes
over five minutes. So it is shown an empty kernel of the same name, which is then kept out of the
binary. A kernel that is launched after all compiles then, as it would from source.
"""

from pathlib import Path

from clfarm_workers.drivers.plain import Compiled


def pretend_compiled(compiled: Compiled, cache: Path, version: str) -> list[Path]:
    """Put the empty kernels in the program's cache folder, and return their files."""
    from clfarm import pyopencl_private

    program = _latest_program(cache)
    source = "".join(f"kernel void {name}() {{}}\n" for name in compiled.unused)
    empty = pyopencl_private.from_source(compiled.context, source)
    pyopencl_private.build(empty, b"", [compiled.device])
    _ = empty.binaries
    placed = []
    for library in list(_latest_program(cache).glob(f"*/{version}/*.so")):
        placed.append(program.joinpath(*library.parts[-3:]))
        placed[-1].parent.mkdir(parents=True, exist_ok=True)
        library.rename(placed[-1])
    return placed


def keep_out(placed: list[Path]) -> None:
    """PoCL wants each path to exist and to load, and packs only regular files (3.1 and 7.1).

    A library that is loaded already is found by its path, without another look at the disk.
    """
    import ctypes

    for library in placed:
        ctypes.CDLL(str(library))
        library.unlink()
        library.mkdir()


def _latest_program(cache: Path) -> Path:
    return max(cache.glob("*/*/program.bc"), key=lambda path: path.stat().st_mtime_ns).parent
