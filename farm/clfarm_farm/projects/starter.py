"""A first clfarm.toml, from the `.cl` files in a folder."""

import glob
import json
import os
from collections import defaultdict
from pathlib import Path

from clfarm.errors import InputError
from clfarm.programs import directives
from clfarm.programs.reading import read_source

_NOT_SOURCES = ("node_modules", "site-packages", "__pycache__")
_HEADER_SUFFIXES = (".cl", ".h", ".clh", ".hpp", ".inc")


def starter(folder: Path) -> tuple[str, list[str]]:
    """The file's text and the sources that it names: those with kernels that none includes."""
    files = _files(folder)
    texts = {name: _text(folder, name) for name in files if name.endswith(".cl")}
    included, folders = set(), defaultdict[str, list[str]](list)
    for source in texts:
        reached = [source]
        for name in reached:
            text = texts.get(name) or _text(folder, name)
            for include in directives.find(text).includes:
                header, search = _locate(include, name, files)
                if search is not None and search not in folders[os.path.dirname(source)]:
                    folders[os.path.dirname(source)].append(search)
                if header and header not in reached:
                    reached.append(header)
        included.update(reached[1:])
    sources = [n for n, text in texts.items() if n not in included and _has_kernel(text)]
    if not sources:
        raise InputError(f"no .cl file under {folder} has a kernel", "run this in your project")
    lines = [f"name = {_quoted(folder.name)}"]
    for parent in dict.fromkeys(map(os.path.dirname, sources)):
        own = [name for name in sources if os.path.dirname(name) == parent]
        whole = len(own) > 1 and own == [name for name in texts if os.path.dirname(name) == parent]
        pattern = os.path.join(glob.escape(parent), "*.cl")
        lines += [
            "",
            "[[program]]",
            f"source = {_quoted(pattern if whole else (own[1:] and own) or own[0])}",
        ]
        lines += [f"include = {_quoted(folders[parent])}"] if folders[parent] else []
        lines += [
            '# options = "-cl-fast-relaxed-math"',
            "# defines = { TILE = [8, 16] }   # a list builds one variant for each value",
            '# local_sizes = ["64", "16x16"]  # the sizes that your application launches with',
        ]
    return "\n".join(lines) + "\n", sources


def _text(folder: Path, name: str) -> str:
    """A file that is not source, or a link to nothing, has neither kernels nor includes."""
    try:
        return read_source(str(folder / name), name)
    except InputError:
        return ""


def _has_kernel(text: str) -> bool:
    # Macros such as KERNEL_FQ stand for the keyword in many projects.
    return "kernel" in directives.code(text).lower()


def _files(folder: Path) -> list[str]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and name not in _NOT_SOURCES
            if not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        ]
        wanted = (n for n in names if n.endswith(_HEADER_SUFFIXES) and not n.startswith("."))
        found += [Path(parent, name).relative_to(folder).as_posix() for name in wanted]
    return sorted(found)


def _locate(
    include: directives.Include, includer: str, files: list[str]
) -> tuple[str | None, str | None]:
    """The header that an include most likely means, and the `-I` folder that it then needs."""
    beside = os.path.normpath(os.path.join(os.path.dirname(includer), include.name))
    if include.quoted and beside in files:
        return beside, None
    matching = [name for name in files if f"/{name}".endswith(f"/{include.name}")]
    if not matching:
        return None, None
    header = max(matching, key=lambda name: len(os.path.commonpath([name, includer])))
    return header, header.removesuffix(include.name).rstrip("/") or "."


def _quoted(value: str | list[str]) -> str:
    # JSON's strings and arrays are valid TOML.
    return json.dumps(value, ensure_ascii=False)
