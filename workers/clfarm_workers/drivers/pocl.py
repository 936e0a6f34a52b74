"""PoCL: a binary gets each kernel's generic version, and a faster one for each known local size."""

import os
import re
import statistics
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from clfarm.devices.drivers.pocl import Pocl
from clfarm.devices.drivers.pocl_families import CHOICE, VARIANTS
from clfarm_farm.builds.device import Device, Limits
from clfarm_farm.builds.kernel import Kernel
from clfarm_workers.drivers import pocl_slow_kernels
from clfarm_workers.drivers.family_toolchain import FamilyToolchain, Route
from clfarm_workers.drivers.plain import Compiled, Finished, Resources

_VERSIONS = "POCL_BINARY_SPECIALIZE_WG"
_GENERIC = "0-0-0"
# A launch takes one version or the other by its global size, never whichever is there.
_GRIDS = ("-goffs0", "-goffs0-smallgrid")
_OFFSET_GRIDS = ("", "-smallgrid")


class PoclToolchain(Pocl, FamilyToolchain):
    setup_variables = ("POCL_DEVICES", "POCL_MAX_WORK_GROUP_SIZE")
    cache_variables = ("POCL_CACHE_DIR",)
    readable = ("/usr/share/pocl", "share/pocl", "/usr/lib/gcc/*/*/*.[ao]", "/usr/lib/gcc/*/*/*.so")
    # PoCL puts the severity first, and adds where a macro was spelled.
    diagnostic_forms = (r"{severity}: {place}(?: <Spelling=.*?>)?: (?P<message>.*)",)
    needs_linker = True
    unnamed_source = "<source>"

    def finish(self, compiled: Compiled) -> Finished:
        wanted = {
            kernel: {
                "-".join(map(str, size)) + grid
                for size in sizes
                for grid in _GRIDS + _OFFSET_GRIDS * (kernel in compiled.offset)
            }
            for kernel, sizes in compiled.sizes.items()
        }
        versions = sorted(set().union(*wanted.values()))
        cache = compiled.caches / "POCL_CACHE_DIR"
        starts, empty = [time.time()], []
        # Without specialisation PoCL would launch the generic version, so that must be real.
        if compiled.unused and "POCL_WORK_GROUP_SPECIALIZATION" not in os.environ:
            start = partial(_fork, compiled, [])
            empty = pocl_slow_kernels.compile_generic(compiled, cache, _GENERIC, start)
        if versions:
            stand_ins = _stand_ins(compiled, cache, wanted, versions)
            for grid in _GRIDS + _OFFSET_GRIDS:
                if alike := [v for v in versions if v.lstrip("0123456789-") == grid.lstrip("-")]:
                    starts.append(time.time())
                    _compile(compiled, alike)
            for link in stand_ins:
                link.unlink()
                link.parent.rmdir()
        pocl_slow_kernels.keep_out(empty)
        code = compiled.binary()
        made = _seconds_of_versions(cache, starts)
        if lacking := [k for k, names in wanted.items() if not names <= made[k].keys()]:
            return Finished(code, unfinished=f"PoCL made no machine code for {lacking[0]}")
        seconds = {
            kernel: statistics.mean(made[kernel].get(name, 0.0) for name in names or [_GENERIC])
            for kernel, names in wanted.items()
        }
        unsized = [k for k, names in wanted.items() if not names and k not in compiled.unused]
        reason = None
        if unsized and not self.with_generic_code(code, {}):
            reason = (
                f"this binary cannot be made to run generic code, so {unsized[0]} compiles"
                " at its first launch; declare its sizes with --local-size or local_sizes"
            )
        return Finished(code, unfinished=reason, launch_seconds=seconds)

    def routes(self, device: Device) -> dict[str, Route]:
        flags = set(device.fingerprint.fields.get("instruction_set", "").split())
        return {
            f"pocl:{name}": Route({CHOICE: name})
            for name, variant in VARIANTS.items()
            if flags.issuperset(variant.flags.split()) and f"pocl:{name}" != device.family
        }

    def log_for_applications(self, log: str, options: bytes) -> str:
        # The headers that a compile is handed go into a temporary folder.
        log = re.sub(r"(?<![\w/.-])/[\w/.-]*/tempdir[_-][\w-]+/+", "", log)
        return re.sub(self.source_names[0], self.unnamed_source, log)

    def corrected(self, kernel: Kernel, limits: Limits) -> Resources:
        # PoCL 3.1 answers 1024 for every kernel, and 7.1 answers 0.
        return {"private_bytes": None}


def _compile(compiled: Compiled, versions: list[str]) -> None:
    if status := os.waitpid(_fork(compiled, versions), 0)[1]:
        raise ChildProcessError(f"PoCL ended with status {os.waitstatus_to_exitcode(status)}")


def _fork(compiled: Compiled, versions: list[str]) -> int:
    """Start a process that leaves these versions of every kernel in the driver's cache.

    Within one process PoCL (3.1 and 7.1) takes the two grid versions of a size for the same one
    and skips the second, so each set is made in a fork. The driver's threads are idle by now.
    """
    if (pid := os.fork()) == 0:
        status = 1
        try:
            os.environ[_VERSIONS] = ",".join(versions)
            compiled.binary()
            status = 0
        finally:
            os._exit(status)
    return pid


def _stand_ins(
    compiled: Compiled, cache: Path, wanted: dict[str, set[str]], versions: list[str]
) -> list[Path]:
    """Links that make PoCL skip the sizes that belong to other kernels.

    It would otherwise compile every kernel for every size.
    """
    if all(len(names) == len(versions) for names in wanted.values()):
        return []
    _compile(compiled, [])
    links = []
    for generic in list(cache.glob(f"*/*/*/{_GENERIC}/*.so")):
        kernel = generic.parent.parent
        for version in set(versions) - wanted.get(kernel.name, set(versions)):
            (kernel / version).mkdir()
            links.append(kernel / version / generic.name)
            os.link(generic, links[-1])
    return links


def _seconds_of_versions(cache: Path, starts: list[float]) -> defaultdict[str, dict[str, float]]:
    """By kernel, the versions in the cache and how long each took.

    PoCL makes one after another, so each began when the last was written, or at one of `starts`.
    """
    written = sorted((path.stat().st_mtime, path) for path in cache.glob("*/*/*/*/*.so"))
    seconds: defaultdict[str, dict[str, float]] = defaultdict(dict)
    last = starts[0]
    for end, path in written:
        start = max([last, *(start for start in starts if start < end)])
        seconds[path.parts[-3]][path.parts[-2]], last = max(end - start, 0.0), end
    return seconds
