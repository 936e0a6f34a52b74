"""PoCL, which compiles each kernel again for every local size."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from clfarm.devices import conditions
from clfarm.devices.drivers import pocl_binary
from clfarm.devices.drivers.plain import Driver, LocalSizes

_KEEPS = "POCL_KERNEL_CACHE"
# With fewer, a first start gains too little to pay for comparing the files at every later one.
_MANY_KERNELS = 8


class Pocl(Driver):
    name = "pocl"
    platforms = ("Portable Computing Language",)
    named_in_fingerprint = True
    code_variables = (
        "POCL_EXTRA_BUILD_FLAGS",
        "POCL_WORK_GROUP_*",
        "POCL_LLVM_*",
        "POCL_KERNELLIB_NAME",
        "POCL_VECTORIZER_*",
        "POCL_FULL_REPLICATION_THRESHOLD",
        "POCL_WILOOPS_MAX_UNROLL_COUNT",
        "POCL_FORCE_PARALLEL_OUTER_LOOP",
        "POCL_CUDA_GPU_ARCH",
    )
    keeps_cache = True
    specialises = True
    searches_working_folder = True
    reads_system_headers = False
    splits_at_line_feeds = True
    source_names = (r"""(?<![^\s'"<(:=])[^\s'"<(:=]*/tempfile[_-][\w-]+\.cl""",)

    def model(self, device: str) -> str:
        # 3.1 says "pthread-haswell-AMD EPYC" and 7.1 "cpu-haswell-AMD EPYC". The middle part is
        # LLVM's name for the CPU, which changes when a later LLVM knows it better.
        return re.sub(r"^(?:pthread|basic|cpu)-(?:[a-z0-9_]+-)*", "", device)

    def with_generic_code(self, code: bytes, environ: Mapping[str, str]) -> bytes | None:
        # With its cache off, PoCL deletes a program's folder at its release, whoever else uses it.
        mark = "" if _keeps_files(environ) else os.urandom(8).hex()
        return pocl_binary.without_bitcode(code, mark)

    def unpacked(self, generic_code: bytes, environ: Mapping[str, str]) -> bytes:
        if not generic_code or pocl_binary.kernel_count(generic_code) < _MANY_KERNELS:
            return generic_code
        # Under `clfarm run`, a relative path starts in another process's folder.
        if _keeps_files(environ) and (cache := _cache(environ)).is_absolute() and cache.is_dir():
            from clfarm.devices.drivers import pocl_unpacking

            return pocl_unpacking.unpacked(generic_code, cache)
        return generic_code

    def load_steps(self, code: bytes, extras: bytes) -> dict[str, Any]:
        patches = pocl_binary.bitcode_patches(code)
        return {"generic": patches, "mark": pocl_binary.MARK_START} if patches else {}

    def load_rules(self) -> dict[str, Any]:
        turned_off = conditions.variables([_KEEPS], but=[f"{_KEEPS}=1*"])
        return {"keeps_files": [conditions.are(turned_off, [])]}

    def compiled_at_launch(
        self, code: bytes, environ: Mapping[str, str], since: float
    ) -> Iterator[str]:
        from clfarm.programs.launch_names import short_size

        own = pocl_binary.versions(code)
        if own and not _keeps_files(environ):
            yield "a launch may have compiled; clfarm cannot tell while POCL_KERNEL_CACHE is off"
        for library in sorted((_cache(environ) / pocl_binary.folder(code)).glob("*/*/*.so")):
            kernel, version = library.parts[-3:-1]
            with contextlib.suppress(OSError):
                if (kernel, version) not in own and library.stat().st_mtime >= since:
                    size = short_size("x".join(version.split("-")[:3]))
                    yield f"{kernel} was compiled at its launch with local size {size}"

    def launched_sizes(self, environ: Mapping[str, str], since: float) -> LocalSizes:
        found: LocalSizes = {}
        for program in _cache(environ).glob("*/*"):
            # Every build touches this file, also when the cache has the program.
            with contextlib.suppress(OSError):
                if (program / "last_accessed").stat().st_mtime < since:
                    continue
            for version in program.glob("*/*"):
                if size := re.match(r"([1-9]\d*)-(\d+)-(\d+)", version.name):
                    x, y, z = map(int, size.groups())
                    found.setdefault(version.parent.name, set()).add((x, y, z))
        return found


def _cache(environ: Mapping[str, str]) -> Path:
    caches = environ.get("XDG_CACHE_HOME") or f"{environ.get('HOME', '/tmp')}/.cache"
    return Path(environ.get("POCL_CACHE_DIR") or f"{caches}/pocl/kcache")


def _keeps_files(environ: Mapping[str, str]) -> bool:
    return environ.get(_KEEPS, "1").startswith("1")
