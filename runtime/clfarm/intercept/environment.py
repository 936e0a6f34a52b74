"""The variables that bring the hook and the layer into an application."""

import contextlib
import os
from pathlib import Path

from clfarm.intercept import loaders
from clfarm.intercept.hook.wire import RECORD_VARIABLE, SOCKET_VARIABLE

_HERE = Path(__file__).resolve().parent
LAYER_VARIABLE = "CLFARM_LAYER"


def layer() -> Path | None:
    """None where clfarm was installed without a C compiler."""
    path = Path(os.environ.get(LAYER_VARIABLE) or _HERE / "layer" / "libclfarm_layer.so")
    return path.absolute() if path.is_file() else None


def for_application(socket: str, *, recording: bool) -> dict[str, str]:
    environ = _as_given()
    made = {**environ, SOCKET_VARIABLE: socket, RECORD_VARIABLE: "1" if recording else ""}

    def put_first(variable: str, path: Path) -> None:
        others = made[variable].split(":") if made.get(variable) else []
        made[variable] = ":".join([str(path), *(other for other in others if other != str(path))])

    put_first("PYTHONPATH", _HERE / "startup")
    if library := layer():
        # The first layer is nearest the driver, so the others still see the application's calls.
        put_first("OPENCL_LAYERS", library)
        if front := loaders.front_folder(environ):
            put_first("LD_LIBRARY_PATH", front)
            # Unlike the loader that it replaces, this one would put GPUs first.
            made.setdefault("OCL_ICD_PLATFORM_SORT", "none")
    return made


def _as_given() -> dict[str, str]:
    """This process's environment, less the LC_CTYPE that Python adds in the C locale."""
    environ = dict(os.environ)
    with contextlib.suppress(OSError):
        if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
            environ.pop("LC_CTYPE", None)
    return environ
