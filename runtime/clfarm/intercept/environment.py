"""The variables that bring the hook, the layer and the proxy driver into an application."""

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

    def listed(variable: str) -> list[str]:
        return made[variable].split(":") if made.get(variable) else []

    def put_first(variable: str, path: Path) -> None:
        others = (other for other in listed(variable) if other != str(path))
        made[variable] = ":".join([str(path), *others])

    put_first("PYTHONPATH", _HERE / "startup")
    if library := layer():

        def others(variable: str) -> list[str]:
            # An outer run may have named another installation's layer, which would see builds too.
            return [name for name in listed(variable) if Path(name).name != library.name]

        # The first layer is nearest the driver, so the others still see the application's calls.
        made["OPENCL_LAYERS"] = ":".join([str(library), *others("OPENCL_LAYERS")])
        drivers = others("OCL_ICD_FILENAMES")
        # ocl-icd 2.3.5 finds no platform if it is given both an .icd file and a library.
        if not made.get("OCL_ICD_VENDORS", "").endswith(".icd"):
            drivers.append(str(library))
        if drivers:
            made["OCL_ICD_FILENAMES"] = ":".join(drivers)
        else:
            made.pop("OCL_ICD_FILENAMES", None)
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
