"""The one lookup, which `clfarm.build`, the hook and the layer all make. It loads no driver."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from clfarm import settings
from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.folder import Folder
from clfarm.binaries.interface import Interface
from clfarm.binaries.lookup_log import Lookup, Miss
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError, InputError, NewerFormatError
from clfarm.programs.options import FORCED
from clfarm.programs.snapshot import Snapshot


class Answer(NamedTuple):
    lookup: Lookup
    binary: Binary | None = None
    log: str = ""
    interface: Interface = ()
    generic_code: bytes = b""
    """What the driver loads in place of the binary's code, if that differs."""

    @classmethod
    def missed(cls, name: str, device: str, miss: Miss, program_id: str | None = None) -> Self:
        expected = miss.kind == "expected-failure"
        lookup = Lookup(name, False, miss.text, device, program_id, 0.0, expected)
        return cls(lookup.of_kind(miss.kind))

    def withheld(self, miss: Miss) -> Self:
        """A miss in place of a hit. One that had missed already keeps its own reason."""
        name, hit, _, device, program_id, *_ = self.lookup
        return self.missed(name, device, miss, program_id) if hit else self

    def rejected(self, error: str) -> Self:
        first_line = error.partition("\n")[0]
        return self.withheld(
            Miss("rejected", f"the driver refused the installed binary: {first_line}")
        )


def look_up(
    name: str, snapshot: Snapshot, fingerprint: Fingerprint, environ: Mapping[str, str]
) -> Answer:
    """An installed binary, else one that an earlier miss kept. `environ` is the application's."""
    place = (fingerprint.device, snapshot.id)
    found, family = _installed(snapshot, fingerprint, environ)
    if not isinstance(found, Miss):
        label, binary = found
        lookup = Lookup(name, True, None, *place, label.seconds)
        specialize = settings.enabled("specialize") and not settings.enabled("require_prebuilt")
        generic = None if specialize else fingerprint.driver.with_generic_code(binary.code, environ)
        lookup = lookup.with_details(
            unfinished=None if generic else label.unfinished,
            generic=bool(generic),
            launches=label.launches,
            family=family,
        )
        return Answer(lookup, binary, _log(label, snapshot), label.interface, generic or b"")
    from clfarm.binaries import miss_cache

    if environ.get(FORCED, "").strip():
        found = found._replace(text=f"{found.text} ({FORCED} is set)")
    if not settings.enabled("require_prebuilt") and (
        kept := miss_cache.recall(snapshot, fingerprint)
    ):
        label, binary = kept
        reason = f"kept from an earlier miss ({found.text})"
        lookup = Lookup(name, True, reason, *place, label.seconds).of_kind(found.kind)
        return Answer(lookup, binary, label.log, label.interface)
    return Answer.missed(name, fingerprint.device, found, snapshot.id)


def _log(label: Label, snapshot: Snapshot) -> str:
    if "clfarm" not in label.log:
        return label.log
    from clfarm.devices.build_logs import for_application

    return for_application(label.log, snapshot)


def _installed(
    snapshot: Snapshot, fingerprint: Fingerprint, environ: Mapping[str, str]
) -> tuple[tuple[Label, Binary] | Miss, str | None]:
    """The device's own binary, else its family's, with the name of that."""
    try:
        folders = Folder.searched()
    except InputError as error:
        return Miss("bad-settings", str(error)), None
    exact = _exact(snapshot.id, fingerprint, folders)
    if exact and (not isinstance(exact, Miss) or exact.kind == "expected-failure"):
        return exact, None
    from clfarm.binaries.family_lookup import look_in_families

    found, family, remark = look_in_families(snapshot.id, fingerprint, folders, environ)
    if found and not isinstance(found, Miss):
        return found, family
    if miss := exact or found:
        return miss, None
    from clfarm.binaries.miss_reason import explain

    kind, text = explain(snapshot, fingerprint, folders)
    return Miss(kind, f"{text}; {remark}" if remark else text), None


def _exact(
    program_id: str, fingerprint: Fingerprint, folders: Sequence[Folder]
) -> tuple[Label, Binary] | Miss | None:
    """The first whole binary among the folders. An expected failure hides none that is later."""
    miss = None
    for folder in folders:
        try:
            found = folder.read(fingerprint.id, program_id)
        except (DamagedError, NewerFormatError) as error:
            miss = miss or Miss.of_file(error)
            continue
        if found and not found[0].failed:
            return found
        if found:
            miss = Miss.expected_failure()
    return miss
