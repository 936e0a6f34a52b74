"""What any OpenCL driver does, and the points where a driver's module knows better."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from clfarm.system import host

if TYPE_CHECKING:
    from clfarm.devices.conditions import Condition

LocalSizes = dict[str, set[tuple[int, int, int]]]


class Driver:
    name = "plain"
    platforms: tuple[str, ...] = ("",)
    """How the platform's name begins."""
    named_in_fingerprint = False
    """A new module leaves this False, so that its devices keep the fingerprints that they had."""

    code_variables: tuple[str, ...] = ()
    """Variables that change the generated code; a final `*` stands for any ending."""
    gpu_variables: tuple[str, ...] = ()
    """More of those, which only its GPUs read."""
    other_variables: tuple[str, ...] = ()
    """Those among them that change no code."""
    keeps_cache = False
    """Whether the driver itself saves an application its second compile."""
    specialises = False
    """Whether a binary has code of its own for each local size that it was made with."""
    searches_working_folder = False
    """Whether every include is known to be looked for there, before the `-I` folders."""
    spells_working_folder = False
    """Whether a header that is found there is named by its absolute path."""
    reads_system_headers = True
    splits_at_line_feeds = False
    """Whether a line feed or a tab is known to separate `-D` and `-I` options, as a space does."""

    source_names: tuple[str, ...] = ()
    """Patterns for what its log calls the source text."""
    memory_errors: Mapping[str, str] = {}
    """For `local` and `constant`, the pattern of its error that gives the bytes needed."""
    offline_tool = offline_example = ""
    """What a worker must install in order to build with no card, and one such target."""

    def variables(self, *, gpu: bool = True, any_case: bool = False) -> tuple[str, ...]:
        """With `any_case` they are in capitals, as a process on Windows lists its own."""
        names = self.code_variables + self.gpu_variables if gpu else self.code_variables
        return tuple(map(str.upper, names)) if any_case else names

    def heeds(self, variable: str, *, gpu: bool = True) -> bool:
        named = is_among(variable, self.variables(gpu=gpu, any_case=host.IGNORES_CASE))
        return named and not is_among(variable, self.other_variables)

    def device_name(self, reported: str, driver_version: str) -> str:
        """The device's name without whatever differs between like machines."""
        return reported

    def names(self, device: str, driver_version: str) -> list[list[str]]:
        """The reverse of `device_name`, as patterns for `conditions.matches`."""
        return [[device]]

    def details(self, ip_version: str, extensions: str, compiler: str) -> dict[str, str]:
        """More fields for a GPU's fingerprint, from what `gpu_details` has found."""
        return {}

    def detail_conditions(self, fields: Mapping[str, str]) -> dict[str, Condition]:
        """The reverse of `details`, for each field that it can give."""
        return {}

    def model(self, device: str) -> str:
        """The part of a device's name that an upgrade of the driver leaves alone."""
        return re.sub(r" ?\b\d+(?:\.\d+)+\b", "", device)

    def with_generic_code(self, code: bytes, environ: Mapping[str, str]) -> bytes | None:
        """The binary, changed so that a local size which it lacks runs generic code.

        None if there is no such thing for this driver or this binary. The result is for one load,
        and is never handed to an application.
        """
        return None

    def unpacked(self, generic_code: bytes, environ: Mapping[str, str]) -> bytes:
        """Take over a slow part of the driver's load, and return what to load straight away."""
        return generic_code

    def load_steps(self, code: bytes, extras: bytes) -> dict[str, Any]:
        """What `with_generic_code` and `prepare` do with one binary, for the C library."""
        return {}

    def load_rules(self) -> dict[str, Any]:
        """What those steps need to know of a process."""
        return {}

    def compiled_at_launch(
        self, code: bytes, environ: Mapping[str, str], since: float
    ) -> Iterable[str]:
        """What the driver has had to add to this binary since then, as sentences."""
        return ()

    def is_finished(self, code: bytes) -> bool:
        """Whether a binary's bytes alone show that it leaves nothing to compile."""
        return False

    def prepare(self, extras: bytes, environ: Mapping[str, str]) -> None:
        """Put a binary's extras where a process with this environment will find them."""

    def launched_sizes(self, environ: Mapping[str, str], since: float) -> LocalSizes:
        """By kernel, the local sizes that the driver has code for in programs used since then.

        It is how a recording learns the sizes that an application left to the driver.
        """
        return {}


def is_among(name: str, names: tuple[str, ...]) -> bool:
    """A final `*` stands for any ending."""
    return name in names or name.startswith(_prefixes(names))


@cache
def _prefixes(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name[:-1] for name in names if name.endswith("*"))
