"""The variables that bring the hook, the layer and the proxy driver into an application."""

import contextlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from clfarm.errors import InputError
from clfarm.intercept import loaders
from clfarm.intercept.hook.wire import RECORD_VARIABLE, SOCKET_VARIABLE

_HERE = Path(__file__).resolve().parent
_OWN_LAYER = _HERE / "layer" / "libclfarm_layer.so"
LAYER_VARIABLE = "CLFARM_LAYER"
LAYER_CAN_RUN = sys.platform == "linux"


class EndsWith(NamedTuple):
    variable: str
    suffix: str


class Addition(NamedTuple):
    """A change to one variable. It is data, so that a shell on another machine can make it."""

    variable: str
    value: str
    place: Literal["first", "last", "default"]
    """Where it goes in a list of paths. A default is the value of an unset variable."""
    replaces: str | None = None
    """The file name of entries that it takes the place of."""
    unless: EndsWith | None = None


def layer() -> Path | None:
    """None on Windows, and where clfarm was installed without a C compiler."""
    path = Path(os.environ.get(LAYER_VARIABLE) or _OWN_LAYER)
    return path.absolute() if LAYER_CAN_RUN and path.is_file() else None


def for_application(socket: str, *, launches: bool) -> dict[str, str]:
    """With `launches`, the application also tells `clfarm run` of its launches."""
    environ = _as_given()
    additions = [Addition("PYTHONPATH", str(_HERE / "startup"), "first")]
    if library := layer():
        additions += _layer_additions(library, environ)
    run = {SOCKET_VARIABLE: socket, RECORD_VARIABLE: "1" if launches else ""}
    return with_additions(environ | run, additions)


def for_layer_alone(dest: Path | None) -> list[Addition]:
    """The variables that make the layer serve from `dest`, or the default folder, by itself."""
    from clfarm.binaries.folder import Folder

    if not LAYER_CAN_RUN:
        raise InputError("the layer runs only on Linux", "use clfarm run, or the C library")
    if not (library := layer()):
        if named := os.environ.get(LAYER_VARIABLE):
            raise InputError(
                f"{LAYER_VARIABLE} names {named}, which is not a file",
                f"copy {_OWN_LAYER} there, or unset the variable",
            )
        raise InputError(
            "clfarm was installed without its layer, which needs a C compiler",
            "install a compiler, then install clfarm again",
        )
    # The default folder is named too, since the layer does not read the config file.
    folder = Folder.at(dest) if dest else Folder.default()
    additions = _layer_additions(library, os.environ)
    additions.append(Addition("CLFARM_PATH", str(folder.root), "first" if dest else "last"))
    for one in additions:
        if ":" in one.value:
            raise InputError(
                f"{one.variable} cannot name {one.value}, as a colon separates its entries",
                "use a path with no colon",
            )
    return additions


def with_additions(environ: Mapping[str, str], additions: Iterable[Addition]) -> dict[str, str]:
    made = dict(environ)
    for one in additions:
        if one.place == "default":
            made.setdefault(one.variable, one.value)
            continue
        listed = made.pop(one.variable, "")
        entries = [
            entry
            for entry in (listed.split(os.pathsep) if listed else ())
            if entry != one.value and Path(entry).name != one.replaces
        ]
        if not (one.unless and made.get(one.unless.variable, "").endswith(one.unless.suffix)):
            entries.insert(0 if one.place == "first" else len(entries), one.value)
        # PyOpenCL's loader corrupts the heap if OCL_ICD_FILENAMES is set but empty.
        if entries:
            made[one.variable] = os.pathsep.join(entries)
    return made


def _layer_additions(library: Path, environ: Mapping[str, str]) -> list[Addition]:
    # ocl-icd 2.3.5 finds no platform if it is given both an .icd file and a library.
    icd_file = EndsWith("OCL_ICD_VENDORS", ".icd")
    # Another installation's layer would see builds too, so this one replaces it.
    additions = [
        # The first layer is nearest the driver, so the others still see the application's calls.
        Addition("OPENCL_LAYERS", str(library), "first", replaces=library.name),
        Addition("OCL_ICD_FILENAMES", str(library), "last", replaces=library.name, unless=icd_file),
    ]
    if front := loaders.front_folder(environ):
        additions.append(Addition("LD_LIBRARY_PATH", str(front), "first"))
        # Unlike the loader that it replaces, this one would put GPUs first.
        additions.append(Addition("OCL_ICD_PLATFORM_SORT", "none", "default"))
    return additions


def _as_given() -> dict[str, str]:
    """This process's environment, less the LC_CTYPE that Python adds in the C locale."""
    environ = dict(os.environ)
    with contextlib.suppress(OSError):
        if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
            environ.pop("LC_CTYPE", None)
    return environ
