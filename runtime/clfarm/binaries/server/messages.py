"""The bodies of the requests that applications make, and of their replies."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

import msgspec

from clfarm.binaries.binary import Label, Macros
from clfarm.binaries.kernel_interface import Interface
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.program import Program
from clfarm.programs.sizes import Sizes
from clfarm.programs.snapshot import Snapshot
from clfarm.programs.summary import Summary
from clfarm.records import Blob, FingerprintId, Sha256
from clfarm.text import exact_bytes, storable

LONGEST_WAIT = 20.0
LONGEST_NAME = 200
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=LONGEST_NAME)]

State = Literal["built", "send", "building", "name-family", "withdrawn", "unavailable"]


class LookupQuery(msgspec.Struct, frozen=True, omit_defaults=True):
    """One program for one device. It holds nothing of the source but the id."""

    program: Sha256
    fingerprint: Fingerprint
    family: Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)] | None = None
    """The device's own; empty if no family's binary will do, and None if it is not known."""
    may_send: bool = False
    renewal: bool = False
    """The asker has a binary already, and wants to know whether it is still the best."""
    wait: Annotated[float, msgspec.Meta(ge=0, le=LONGEST_WAIT)] = 0.0
    """For how many seconds the reply may be held back while the program is being built."""


class BinaryOffer(msgspec.Struct, frozen=True, omit_defaults=True):
    """A label, less what the asker knows from the source, and the binary's two parts."""

    code: Blob | None
    """None for a program that does not compile."""
    extras: Blob | None
    seconds: float
    finishing: int
    unfinished: str | None = None
    log: str = ""
    launches: Sequence[str] | None = None
    finishing_refused: bool = False
    interface: Interface = ()
    macros: Macros | None = None

    def label(self, name: str, summary: Summary) -> Label:
        return Label(
            *(name, summary, self.seconds, (self.code or Blob.of(b"")).sha256, self.unfinished),
            *(self.code is None, self.log, self.finishing, self.launches, self.finishing_refused),
            *(self.interface, self.macros),
        )


class Match(msgspec.Struct, frozen=True):
    """A build that may serve the device."""

    built_for: Fingerprint
    family: str | None
    """Set if that is not the device itself, so that it must pass the compatibility check."""
    offer: BinaryOffer
    age: float
    """Seconds since it was built."""


class LookupReply(msgspec.Struct, frozen=True):
    """`send` asks for the program, and `name-family` for another query with the device's family."""

    state: State
    reason: str = ""
    matches: Sequence[Match] = ()
    """The best first."""
    target: FingerprintId | None = None
    """What the farm builds for, to serve this device."""
    attended: bool = False
    """Whether a worker serves the target now."""


class SentProgram(msgspec.Struct, frozen=True):
    id: Sha256
    program: Program
    paths: tuple[str, ...]
    notes: tuple[str, ...] = ()


class Upload(msgspec.Struct, frozen=True):
    """Programs, with each of their texts once. The server computes every hash itself."""

    programs: Sequence[SentProgram]
    sources: Sequence[bytes]

    @classmethod
    def of(cls, snapshots: Iterable[Snapshot]) -> Self:
        distinct = {snapshot.id: snapshot for snapshot in snapshots}.values()
        programs = [
            SentProgram(one.id, one.program, tuple(map(storable, one.paths)), one.notes)
            for one in distinct
        ]
        texts = dict.fromkeys(text for one in distinct for text in one.texts)
        return cls(programs, list(map(exact_bytes, texts)))


class ProgramOrder(msgspec.Struct, frozen=True):
    name: Name
    program: Sha256
    target: FingerprintId
    sizes: Sizes = Sizes()


class ProgramOrders(msgspec.Struct, frozen=True):
    """What an application asks the farm to build."""

    application: Name
    orders: Sequence[ProgramOrder]
    upload: Upload


class Receipt(msgspec.Struct, frozen=True):
    submission: str | None
    """None if the farm has all of it already, or is building it."""
