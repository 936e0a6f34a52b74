"""PoCL: each kernel is compiled again for every local size, so the sizes go into the binary."""

import os
import re
from pathlib import Path

from clfarm.devices.drivers.pocl import Pocl
from clfarm_farm.builds.device import Limits
from clfarm_farm.builds.kernel import Kernel
from clfarm_workers.drivers import pocl_unused
from clfarm_workers.drivers.plain import Compiled, Finished, Resources, Toolchain

_VERSIONS = "POCL_BINARY_SPECIALIZE_WG"
_GENERIC = "0-0-0"
# A launch takes one version or the other by its global size, never whichever is there.
_GRIDS = ("-goffs0", "-goffs0-smallgrid")
_OFFSET_GRIDS = ("", "-smallgrid")


class PoclToolchain(Pocl, Toolchain):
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
        # Without specialisation PoCL would launch the generic version, so that must be real.
        skips = compiled.unused and "POCL_WORK_GROUP_SPECIALIZATION" not in os.environ
        empty = pocl_unused.pretend_compiled(compiled, cache, _GENERIC) if skips else []
        if versions:
            stand_ins = _stand_ins(compiled, cache, wanted, versions)
            for grid in _GRIDS + _OFFSET_GRIDS:
                if alike := [v for v in versions if v.lstrip("0123456789-") == grid.lstrip("-")]:
                    _compile(compiled, alike)
            for link in stand_ins:
                link.unlink()
                link.parent.rmdir()
        pocl_unused.keep_out(empty)
        code = compiled.binary()
        made = {(path.parts[-3], path.parts[-2]) for path in cache.glob("*/*/*/*/*.so")}
        if lacking := [k for k, names in wanted.items() if any((k, n) not in made for n in names)]:
            return Finished(code, unfinished=f"PoCL made no machine code for {lacking[0]}")
        if unsized := [k for k, names in wanted.items() if not names and k not in compiled.unused]:
            return Finished(
                code,
                unfinished=f"PoCL compiles each local size at its first launch, and {unsized[0]}"
                " has none that fits; declare them with --local-size or local_sizes",
                unsized=tuple(unsized),
            )
        return Finished(code)

    def log_for_applications(self, log: str, options: bytes) -> str:
        # The headers that a compile is handed go into a temporary folder.
        log = re.sub(r"(?<![\w/.-])/[\w/.-]*/tempdir[_-][\w-]+/+", "", log)
        return re.sub(self.source_names[0], self.unnamed_source, log)

    def corrected(self, kernel: Kernel, limits: Limits) -> Resources:
        # PoCL 3.1 answers 1024 for every kernel, and 7.1 answers 0.
        return {"private_bytes": None}


def _compile(compiled: Compiled, versions: list[str]) -> None:
    """Leave these versions of every kernel in the driver's cache.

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
    if status := os.waitpid(pid, 0)[1]:
        raise ChildProcessError(f"PoCL ended with status {os.waitstatus_to_exitcode(status)}")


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
