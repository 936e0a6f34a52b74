"""PoCL, which compiles each kernel again for every local size."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path

from clfarm.devices.drivers import pocl_binary
from clfarm.devices.drivers.plain import Driver, LocalSizes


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

    def with_generic_code(self, code: bytes) -> bytes | None:
        return pocl_binary.without_bitcode(code)

    def is_finished(self, code: bytes) -> bool:
        return not pocl_binary.has_bitcode(code)

    def launched_sizes(self, environ: Mapping[str, str], since: float) -> LocalSizes:
        caches = environ.get("XDG_CACHE_HOME") or f"{environ.get('HOME', '/tmp')}/.cache"
        cache = Path(environ.get("POCL_CACHE_DIR") or f"{caches}/pocl/kcache")
        found: LocalSizes = {}
        for program in cache.glob("*/*"):
            # Every build touches this file, also when the cache has the program.
            with contextlib.suppress(OSError):
                if (program / "last_accessed").stat().st_mtime < since:
                    continue
            for version in program.glob("*/*"):
                if size := re.match(r"([1-9]\d*)-(\d+)-(\d+)", version.name):
                    x, y, z = map(int, size.groups())
                    found.setdefault(version.parent.name, set()).add((x, y, z))
        return found
