"""Loaders that take neither the layer nor the proxy driver, and what to put before them.

ocl-icd before 2.3 is one: it reads neither OPENCL_LAYERS nor OCL_ICD_FILENAMES.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

_NAME = "libOpenCL.so.1"
_SYSTEM_INDEX = Path("/etc/ld.so.cache")


def front_folder(environ: Mapping[str, str]) -> Path | None:
    """A folder to put first on LD_LIBRARY_PATH, if the application would get such a loader."""
    folders = filter(None, environ.get("LD_LIBRARY_PATH", "").split(":"))
    named = [path for folder in folders if os.path.isfile(path := Path(folder, _NAME))]
    system = _system_loaders()
    if all(_reads(one, "OPENCL_LAYERS", "OCL_ICD_FILENAMES") for one in named[:1] or system):
        return None
    known = [*_pyopencl_loaders(), *named, *system]
    better = next((one for one in known if _reads(one, "OPENCL_LAYERS")), None)
    return better and _folder_with(better.resolve())


def _reads(loader: Path, *any_of: str) -> bool:
    try:
        code = loader.read_bytes()
    except OSError:
        return False
    return any(f"{variable}\0".encode() in code for variable in any_of)


def _system_loaders() -> list[Path]:
    """All that the dynamic linker knows. Reading its index is quicker than running `ldconfig`."""
    try:
        pieces = _SYSTEM_INDEX.read_bytes().split(f"/{_NAME}\0".encode())[:-1]
    except OSError:
        return []
    paths = (Path(os.fsdecode(piece.rpartition(b"\0")[2]), _NAME) for piece in pieces)
    return [path for path in paths if _is_native(path)]


def _is_native(library: Path) -> bool:
    """Whether an ELF file has this process's word size; a 32-bit loader often lies beside."""
    with (
        contextlib.suppress(OSError),
        open(library, "rb") as it,
        open("/proc/self/exe", "rb") as me,
    ):
        return it.read(5) == me.read(5)
    return False


def _pyopencl_loaders() -> Iterator[Path]:
    import importlib.util

    if (spec := importlib.util.find_spec("pyopencl")) and spec.origin:
        package = Path(spec.origin).parent
        for folder in (package / ".libs", package.with_name("pyopencl.libs")):
            yield from folder.glob("libOpenCL*")


def _folder_with(loader: Path) -> Path | None:
    """Not in /tmp, where anyone could take its place for processes that outlive the run."""
    from clfarm import settings
    from clfarm.errors import InputError
    from clfarm.hashing import sha256

    try:
        folder = settings.home() / "loaders" / sha256(os.fsencode(loader))[:16]
        folder.mkdir(parents=True, exist_ok=True)
        for name in (_NAME, _NAME.removesuffix(".1")):
            with contextlib.suppress(FileExistsError):
                (folder / name).symlink_to(loader)
    except (OSError, InputError):
        return None
    return folder
