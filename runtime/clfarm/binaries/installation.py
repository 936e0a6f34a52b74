"""The one install: from any source into a folder, for one device."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.binary_source import BinarySource, Claim, Item, Offer, UnavailableError
from clfarm.binaries.family_folder import FamilyFolder
from clfarm.binaries.folder import Folder
from clfarm.binaries.manifest_folder import write_manifest
from clfarm.binaries.parallel_fetch import fetch_all
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError, DamagedError, NotPrebuiltError
from clfarm.files import folder_lock

Progress = Callable[[int, int], None]
"""Gets the programs done and their total, from any thread."""
ProgressBar = Callable[[str], contextlib.AbstractContextManager[Progress]]
"""Gets a title."""


@dataclass
class Installation:
    """What an install did for one device."""

    fingerprint: Fingerprint
    folder: Folder
    installed: list[str] = field(default_factory=list)
    """The names of the programs whose binaries were written now."""
    present: list[str] = field(default_factory=list)
    """Those that were there already."""
    built: list[str] = field(default_factory=list)
    """Those of `installed` that this machine compiled."""
    expected_failures: list[str] = field(default_factory=list)
    """Those that do not compile on this device, and are not meant to."""
    missing: dict[str, str] = field(default_factory=dict)
    """Those that an application will still compile, each with the reason."""
    unfinished: dict[str, str] = field(default_factory=dict)
    """Those that will still compile at their first launch, each with the reason."""
    faults: list[str] = field(default_factory=list)
    """Why a binary that should be there is not. Unlike the lack of one, this is an error."""
    seconds_saved: float = 0.0
    family: str | None = None
    """The device's own, if it is on this machine and has one."""
    from_family: dict[str, str] = field(default_factory=dict)
    """Those of `installed` and `present` that were built for a family, each with its name."""
    without_manifest: list[str] = field(default_factory=list)
    """Those that only Python can find: the C library and the layer alone will compile them."""

    def __post_init__(self) -> None:
        self._counting = threading.RLock()
        self._described = False
        self._counted: set[str] = set()
        self._of_families: set[str] = set()

    def has(self, name: str, program_id: str) -> bool:
        """Whether the folder has the program. An earlier install's counts as present."""
        found = self.folder.label(self.fingerprint.id, program_id)
        if found and name not in self._counted:
            self._count(found._replace(name=name), self.present)
        return found is not None or program_id in self._of_families

    def count_from(self, family: str, program_id: str, label: Label, *, new: bool) -> None:
        """A family's binary has passed the check, and serves this device."""
        self._count(label, self.installed if new else self.present)
        self._of_families.add(program_id)
        if not label.failed:
            self.from_family[label.name] = family

    def add_manifests(self, manifests: Mapping[str, str]) -> None:
        """For programs that are there, by their ids. An earlier clfarm installed none."""
        own = set(self.folder.program_ids(self.fingerprint.id))
        for program_id, manifest in manifests.items():
            self._add_manifest(program_id, manifest, was_there=program_id in own)
        if not manifests.keys().isdisjoint(own):
            self._write_rules()

    def _add_manifest(self, program_id: str, manifest: str, *, was_there: bool) -> None:
        with self._writing():
            if was_there:
                with folder_lock(self.folder.root / self.fingerprint.id):
                    self.folder.add_load_steps(self.fingerprint, program_id)
            write_manifest(self.folder, program_id, manifest)

    def _take(self, item: Item) -> None:
        try:
            self._put(item.program_id, item.offer())
        except UnavailableError as error:
            reason = str(error)
            if error.fault:
                self.faults.append(f"{item.name} is not installed: {reason}")
            with self._counting:
                # A name has one id for each kind of device, and any that is here is this one's.
                if not self.has(item.name, item.program_id) and item.name not in self._counted:
                    self.missing[item.name] = reason.partition(";")[0] if error.fault else reason

    def _put(self, program_id: str, offer: Offer) -> None:
        folder, fingerprint, label = self.folder, self.fingerprint, offer.label
        self._describe()
        if not (kept := self._kept(program_id, label)):
            binary = Binary(b"") if label.failed else offer.fetch()
            # Another install may have written a better one meanwhile.
            with self._writing(), folder_lock(folder.root / fingerprint.id):
                if not (kept := self._kept(program_id, label)):
                    folder.write(fingerprint, program_id, label, binary)
        if not folder.is_cache:
            self._add_manifest(program_id, offer.manifest, was_there=kept is not None)
        if not offer.manifest and not label.failed:
            self.without_manifest.append(label.name)
        if offer.note:
            self.unfinished[label.name] = offer.note
        if offer.built_here:
            self.built.append(label.name)
        self._count(kept or label, self.present if kept else self.installed)

    def _claim(self, claim: Claim, *, renew: bool) -> None:
        """Any self-test of this fingerprint's will do, and a new one would cost a new check."""
        with contextlib.suppress(DamagedError):
            if not renew and (part := FamilyFolder.read(self.folder, self.fingerprint.id)):
                part.self_test()
                return
        try:
            self_test = claim.self_test()
        except UnavailableError as error:
            if error.fault:
                self.faults.append(
                    f"the self-test of {claim.family.name} is not installed: {error}"
                )
            return
        with self._writing(), folder_lock(self.folder.root / self.fingerprint.id):
            FamilyFolder.write(self.folder, claim.family, self_test)

    def _write_rules(self) -> None:
        from clfarm.binaries.rules_files import write_rules

        with self._writing(), folder_lock(self.folder.root / self.fingerprint.id):
            write_rules(self.folder, self.fingerprint)

    def _kept(self, program_id: str, offered: Label) -> Label | None:
        """The label of what is installed, if that is the same build or a better one."""
        found = self.folder.label(self.fingerprint.id, program_id)
        if found and found.is_of_same_build(offered):
            # An earlier clfarm installs a label without its macros.
            return None if found.macros is None and offered.macros is not None else offered
        # Two applications may know one program by different names.
        better = found and offered.quality.is_worse_than(found.quality)
        return found._replace(name=offered.name) if found and better else None

    def _describe(self) -> None:
        with self._counting, self._writing():
            if not self._described:
                if not self.folder.is_cache:
                    self.folder.sweep(self.fingerprint.id)
                if self.fingerprint not in self.folder.fingerprints():
                    self.folder.describe(self.fingerprint)
                self._described = True

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            denied = isinstance(error, PermissionError)
            remedy = "change the folder's permissions" if denied else "free some space there"
            raise ClfarmError(
                f"cannot write to {self.folder.root}: {error.strerror}",
                f"{remedy}, or install to another folder",
            ) from error

    def _count(self, label: Label, names: list[str]) -> None:
        with self._counting:
            (self.expected_failures if label.failed else names).append(label.name)
            self._counted.add(label.name)
            self.missing.pop(label.name, None)
            self.seconds_saved += label.seconds
            if label.unfinished:
                self.unfinished[label.name] = label.unfinished


def install_from(
    source: BinarySource, installations: Sequence[Installation], progress: Progress | None = None
) -> None:
    """Fill these. A bad file costs only its own program; a bad index, server or disk raises."""
    work = [(done, source.items(done.fingerprint)) for done in installations]
    install_items(source, work, progress)


def install_items(
    source: BinarySource,
    work: Sequence[tuple[Installation, Sequence[Item]]],
    progress: Progress | None,
    *,
    renew_self_test: bool = False,
) -> None:
    total, steps = sum(len(items) for _, items in work), itertools.count(1)

    def take(done: Installation, item: Item) -> None:
        done._take(item)
        if progress:
            progress(next(steps), total)

    for done, items in work:
        fetch_all(partial(take, done), items, source.parallel, source.close)
        if done._described and (claim := source.claim(done.fingerprint)):
            done._claim(claim, renew=renew_self_test)
        if done._described:
            done._write_rules()


def install_item(folder: Folder, built_for: Fingerprint, item: Item, claim: Claim | None) -> None:
    """One program by itself. Its lack raises `UnavailableError`."""
    done = Installation(built_for, folder)
    done._put(item.program_id, item.offer())
    if claim:
        done._claim(claim, renew=False)
    if done.faults:
        raise UnavailableError(done.faults[0], fault=True)


def check(done: Sequence[Installation], *, require: bool) -> None:
    """Raise for any fault; with `require`, also for whatever an application will still compile."""
    if faults := sorted(fault for one in done for fault in one.faults):
        raise ClfarmError(faults[0] + (f" (and {len(faults) - 1} more)" if faults[1:] else ""))
    if not require:
        return
    if not done:
        raise NotPrebuiltError("there is no OpenCL device to install for", "install its driver")
    for one in done:
        for name, reason in sorted(one.missing.items()):
            raise NotPrebuiltError(
                f"{name} is not prebuilt for {one.fingerprint.device}: {reason}",
                "run clfarm install --build-missing to compile it on this machine",
            )
        for name, reason in sorted(one.unfinished.items()):
            raise NotPrebuiltError(f"{name} is not finished for {one.fingerprint.device}: {reason}")
