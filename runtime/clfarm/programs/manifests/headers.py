"""What the manifests of portable programs and of calls both say about headers."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from clfarm.programs import directives, driver_reading
from clfarm.programs.manifests.manifest import FileEntry, Manifest
from clfarm.programs.nodes import is_read_once

# A project's variants and devices share their texts.
found_in = lru_cache(4096)(directives.find)


def mark_read_once(entries: Iterable[tuple[FileEntry, str]], texts: Iterable[str]) -> None:
    """`entries` come with their texts, and `texts` are all that could include one."""
    imports = any(
        "import" in {*found.by_macro, *(include.keyword for include in found.includes)}
        for found in map(found_in, texts)
    )
    for entry, text in entries:
        if imports or _differs_from_a_copy(text):
            entry["once"] = True


def mark_named_by_macro(manifest: Manifest) -> None:
    """It has only the headers that the program's own macros could name."""
    manifest["unless"]["adds_options"] = "a driver's variable could change what a macro includes"


def add_system_probes(manifest: Manifest, names: Iterable[str]) -> None:
    """For names that `__has_include` is given and the program lacks, which a driver may have."""
    for name in dict.fromkeys(name for name in names if not name.startswith("/")):
        if re.fullmatch(driver_reading.COMPILER_HEADER, name):
            manifest["unless"]["reads_system_headers"] = driver_reading.system_probe(name)
            continue
        paths = (posixpath.join(folder, name) for folder in driver_reading.SYSTEM_FOLDERS)
        manifest["files"][0]["probes"] += [(path, "working", None) for path in paths]


def probed_names(text: str) -> Iterator[str]:
    return (one.name for one in found_in(text).includes if one.keyword in directives.PROBES)


@lru_cache(4096)
def _differs_from_a_copy(text: str) -> bool:
    return is_read_once(text) or directives.differs_from_a_copy(text)
