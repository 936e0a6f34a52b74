"""A project, and the requests that it makes of each device."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from clfarm.devices import drivers
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import InputError
from clfarm.programs import limits
from clfarm.programs.scan import scan
from clfarm.programs.sizes import LocalSize, Sizes
from clfarm.programs.snapshot import Snapshot
from clfarm.text import storable
from clfarm_farm.builds.request import Request, Requests
from clfarm_farm.builds.trial import Trial
from clfarm_farm.projects.nightly_rules import NightlyRules

Value = str | bool
"""A define's value. True is a bare `-DNAME`, and False leaves it undefined."""


@dataclass(frozen=True)
class BuildSettings:
    """How sources are built: on every device, or on top of that for some."""

    options: tuple[str, ...] = ()
    defines: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    local_sizes: tuple[LocalSize, ...] | None = None
    expect_failure: bool | None = None
    skip: bool | None = None

    def over(self, base: BuildSettings) -> BuildSettings:
        """Options are added; anything else that is set here replaces the base's."""
        return BuildSettings(
            base.options + self.options,
            {**base.defines, **self.defines},
            base.local_sizes if self.local_sizes is None else self.local_sizes,
            base.expect_failure if self.expect_failure is None else self.expect_failure,
            base.skip if self.skip is None else self.skip,
        )

    def variants(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each combination of the defines: what it adds to the name, and its options."""
        for values in itertools.product(*self.defines.values()):
            chosen = dict(zip(self.defines, values, strict=True))
            varying = [
                f"{name}={str(value).lower() if isinstance(value, bool) else value}"
                for name, value in chosen.items()
                if len(self.defines[name]) > 1
            ]
            words = list(self.options)
            for name, value in chosen.items():
                if value is not False:
                    words += ["-D", name if value is True else f"{name}={value}"]
            yield f"[{','.join(varying)}]" if varying else "", tuple(words)


@dataclass(frozen=True)
class Group:
    """Sources that are built alike: one `[[program]]`, or the files of a command line."""

    sources: tuple[Path, ...]
    settings: BuildSettings
    name: str | None = None
    devices: Mapping[str, BuildSettings] = field(default_factory=dict)
    kernels: Mapping[str, tuple[LocalSize, ...]] = field(default_factory=dict)
    trials: tuple[Trial, ...] = ()

    def settings_for(self, fingerprint: Fingerprint | None) -> BuildSettings:
        settings = self.settings
        for text, special in self.devices.items():
            if fingerprint and fingerprint.matches(text):
                settings = special.over(settings)
        return settings


@dataclass(frozen=True)
class Project:
    name: str
    folder: Path
    """Relative paths start here."""
    groups: tuple[Group, ...]
    offline: tuple[str, ...] = ()
    recordings: tuple[Requests, ...] = ()
    nightly: NightlyRules = field(default_factory=NightlyRules)
    within: Path | None = None
    """For a project that is not trusted: the folder that its files must lie in."""
    families: tuple[str, ...] = ()
    _scanned: dict[tuple[Path, tuple[str, ...]], Snapshot] = field(default_factory=dict, repr=False)

    def requests(self, fingerprint: Fingerprint) -> list[Request]:
        recorded = [request for recording in self.recordings for request in recording(fingerprint)]
        return self._declared(fingerprint) + recorded

    def check(self) -> None:
        """Read every source now, so that a mistake shows before anything is started."""
        self._declared(None)

    def unmatched_tables(self, fingerprints: Sequence[Fingerprint]) -> list[str]:
        """The `device` tables that may be misspelt: they name no driver and match no device."""
        texts = dict.fromkeys(text for group in self.groups for text in group.devices)
        return [
            text
            for text in texts
            if text.lower() not in drivers.NAMES
            and not any(fingerprint.matches(text) for fingerprint in fingerprints)
        ]

    def _declared(self, fingerprint: Fingerprint | None) -> list[Request]:
        tables = [group.settings_for(fingerprint) for group in self.groups]
        total = sum(
            len(group.sources) * math.prod(map(len, settings.defines.values()))
            for group, settings in zip(self.groups, tables, strict=True)
        )
        if total > limits.VARIANTS:
            raise InputError(
                f"{self.name} has {total:,} variants, over the limit of {limits.VARIANTS:,}",
                "shorten the lists of defines, or split the project",
            )
        names = _names(self.groups)
        requests, seen = [], Counter[str]()
        for group, settings in zip(self.groups, tables, strict=True):
            for suffix, options in () if settings.skip else settings.variants():
                snapshots = [self._scan(source, options) for source in group.sources]
                for source, snapshot in zip(group.sources, snapshots, strict=True):
                    name = storable(group.name or names[source]) + suffix
                    seen[name] += 1
                    name += f"#{seen[name]}" if seen[name] > 1 else ""
                    requests.append(_request(name, snapshot, snapshots, group, settings))
        return requests

    def _scan(self, source: Path, options: tuple[str, ...]) -> Snapshot:
        if (source, options) not in self._scanned:
            self._scanned[source, options] = scan(source, options, self.folder, self.within)
        return self._scanned[source, options]


def _request(
    name: str,
    snapshot: Snapshot,
    siblings: Sequence[Snapshot],
    group: Group,
    settings: BuildSettings,
) -> Request:
    def meant(kernel: str) -> bool:
        """Among several sources, a kernel is in those that name it. If none does, all say so."""
        if len(siblings) == 1 or _mentions(snapshot, kernel):
            return True
        return not any(_mentions(other, kernel) for other in siblings)

    kernels = {kernel: sizes for kernel, sizes in group.kernels.items() if meant(kernel)}
    trials = tuple(trial for trial in group.trials if meant(trial.kernel))
    sizes = Sizes(settings.local_sizes or (), kernels)
    return Request(name, snapshot, sizes, trials, bool(settings.expect_failure))


def _mentions(snapshot: Snapshot, kernel: str) -> bool:
    return any(re.search(rf"void\s+{re.escape(kernel)}\s*\(", text) for text in snapshot.texts)


def _names(groups: Sequence[Group]) -> dict[Path, str]:
    """A source goes by its stem, or by its path where two share one."""
    sources = {source for group in groups for source in group.sources}
    stems = Counter(source.stem for source in sources)
    return {s: s.stem if stems[s.stem] < 2 else s.with_suffix("").as_posix() for s in sources}
