"""PoCL: a binary gets each kernel's generic version, and a faster one for each known local size."""

import os
import re
import statistics
import sys
import time

from clfarm.devices.drivers.pocl import Pocl
from clfarm.devices.drivers.pocl_families import CHOICE, VARIANTS
from clfarm.programs.reading import TEXT_NAME
from clfarm_farm.builds.device import Device, Limits
from clfarm_farm.builds.kernel import Kernel
from clfarm_workers.drivers import pocl_cache, pocl_forks
from clfarm_workers.drivers.family_toolchain import FamilyToolchain, Route
from clfarm_workers.drivers.plain import Compiled, Finished, Resources
from clfarm_workers.drivers.pocl_cache import Cache, Version

# With less bitcode than this, half of which is PoCL's own, more cores would be of little use.
_LARGE_BYTES = 64 * 2**10
# A launch takes one version or the other by its global size, never whichever is there.
_GRIDS = ("-goffs0", "-goffs0-smallgrid")
_OFFSET_GRIDS = ("", "-smallgrid")


class PoclToolchain(Pocl, FamilyToolchain):
    setup_variables = ("POCL_DEVICES", "POCL_MAX_WORK_GROUP_SIZE")
    cache_variables = (pocl_cache.VARIABLE,)
    readable = ("/usr/share/pocl", "share/pocl", "/usr/lib/gcc/*/*/*.[ao]", "/usr/lib/gcc/*/*/*.so")
    # PoCL puts the severity first, and adds where a macro was spelled.
    diagnostic_forms = (r"{severity}: {place}(?: <Spelling=.*?>)?: (?P<message>.*)",)
    needs_linker = True
    finishes_in_parallel = True
    unnamed_source = TEXT_NAME

    def prepare_to_finish(self) -> None:
        if sys.platform == "linux":
            pocl_cache.name_by_descriptor()

    def finish(self, compiled: Compiled) -> Finished:
        sized = [
            Version(kernel, "-".join(map(str, size)) + grid)
            for grid in _GRIDS + _OFFSET_GRIDS
            for kernel, sizes in compiled.sizes.items()
            for size in dict.fromkeys(sizes)
            if grid in _GRIDS or kernel in compiled.offset
        ]
        code, made = _compile(compiled, sized)
        if lacking := [version.kernel for version in sized if version not in made]:
            return Finished(code, unfinished=f"PoCL made no machine code for {lacking[0]}")
        wanted = {kernel: [v for v in sized if v.kernel == kernel] for kernel in compiled.sizes}
        seconds = {
            kernel: statistics.mean(made.get(v, 0.0) for v in versions or [Version(kernel)])
            for kernel, versions in wanted.items()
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


def _compile(compiled: Compiled, sized: list[Version]) -> tuple[bytes, dict[Version, float]]:
    """The binary, and the seconds that each version in it took."""
    # It imports PyOpenCL, which only a child has loaded.
    from clfarm.binaries.loading import kernel_names

    kernels = kernel_names(compiled.program)
    cache, generic = Cache(kernels, compiled.caches), list(map(Version, kernels))
    # Without specialisation PoCL would launch the generic version, so that must be real.
    specialises = "POCL_WORK_GROUP_SPECIALIZATION" not in os.environ
    optional = set(map(Version, compiled.unused if specialises else ()))
    divisible = all(len(name) <= pocl_cache.LONGEST_PLAIN_NAME for name in kernels)
    large = cache.bitcode.stat().st_size >= _LARGE_BYTES
    cores = compiled.spare_cores if large and divisible else None
    if sized or optional or (cores and len(kernels) > 1):
        made = pocl_forks.make(compiled, cache, generic + sized, optional, cores)
        return compiled.binary(), made
    start = time.time()
    return compiled.binary(), cache.seconds(cache.root, generic, start)
