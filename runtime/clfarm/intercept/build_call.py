"""An application's build, compile or link, read from its message and looked up."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

from clfarm.binaries.lookup import Answer, look_up
from clfarm.binaries.lookup_log import Miss
from clfarm.devices.drivers import Driver
from clfarm.devices.fingerprint import Fingerprint, Identity
from clfarm.errors import InputError
from clfarm.intercept.portability import snapshot_of
from clfarm.programs.reading import TEXT_NAME
from clfarm.programs.snapshot import Snapshot
from clfarm.programs.summary import first_kernel

DEVICE_FIELDS = len(Identity._fields)


class Devices(NamedTuple):
    """The devices of a build, in the application's own environment."""

    environ: dict[str, str]
    fingerprints: list[Fingerprint]

    @classmethod
    def read(cls, environment: bytes, fields: Sequence[bytes], width: int = DEVICE_FIELDS) -> Self:
        """`width` is how many fields each device has."""
        variables = (os.fsdecode(line).partition("=") for line in environment.split(b"\0"))
        environ = {name: value for name, _, value in variables}
        fingerprints = []
        for start in range(0, len(fields), width):
            texts: list[Any] = [field.decode(errors="replace") for field in fields[start:][:width]]
            identity = Identity(*texts)
            fingerprints.append(Fingerprint.of(identity._replace(type=int(identity.type)), environ))
        return cls(environ, fingerprints)

    @property
    def driver(self) -> Driver:
        return self.fingerprints[0].driver


class BuildCall(NamedTuple):
    name: str
    devices: Devices
    snapshot: Snapshot | None
    """None for a program that the farm cannot build with the same meaning."""
    obstacle: str
    """Why it cannot be served, whatever is installed."""
    refusal: str | None = None
    """Why no worker will compile it. It can still be installed as an expected failure."""

    @classmethod
    def read(cls, fields: Sequence[bytes], compiled: Mapping[bytes, Snapshot]) -> Self:
        """`compiled` has the objects and libraries that a link may name."""
        kind, folder, environment, options, obstacle, count, *rest = fields
        parts, devices = rest[: int(count)], Devices.read(environment, rest[int(count) :])
        if kind == b"link":
            inputs = [compiled[token] for token in parts if token in compiled]
            name = next(filter(None, (first_kernel(one.texts[0]) for one in inputs)), TEXT_NAME)
            if len(inputs) < len(parts):
                return cls(
                    name, devices, None, "the source of one of the linked programs is unknown"
                )
            from clfarm.programs.call_scan import linked

            return cls._of(name, devices, linked(options, inputs), obstacle.decode())
        source, *named = parts
        name = first_kernel(source.decode(errors="replace")) or TEXT_NAME
        if obstacle and not source:
            return cls(name, devices, None, obstacle.decode())
        headers = list(zip(named[::2], named[1::2], strict=True)) if kind == b"compile" else None
        try:
            snapshot = snapshot_of(source, options, os.fsdecode(folder), devices.driver, headers)
        except (InputError, OSError) as error:
            return cls(name, devices, None, str(error))
        return cls._of(name, devices, snapshot, obstacle.decode())

    @classmethod
    def _of(cls, name: str, devices: Devices, snapshot: Snapshot, obstacle: str) -> Self:
        if not snapshot.program.call:
            return cls(name, devices, snapshot, obstacle)
        from clfarm.programs.call_options import refusal

        return cls(name, devices, snapshot, obstacle, refusal(snapshot.program.call))

    def answers(self, *, may_fetch: bool = True) -> list[Answer]:
        """A binary for every device or for none, since a program cannot mix them with source."""
        environ, fingerprints = self.devices
        unsupported = Miss("unsupported", self.refusal or self.obstacle)
        missed = [Answer.missed(self.name, one.device, unsupported) for one in fingerprints]
        if self.snapshot is None:
            return missed
        may_fetch = may_fetch and not unsupported.text
        look = partial(look_up, self.name, self.snapshot, environ=environ, may_fetch=may_fetch)
        answers = list(map(look, fingerprints))
        if self.refusal:
            return answers if all(one.lookup.expected_failure for one in answers) else missed
        if self.obstacle or not all(answer.binary for answer in answers):
            lack = Miss(
                "not-installed", "the build is for several devices, and some of them have no binary"
            )
            return [one.withheld(unsupported if self.obstacle else lack) for one in answers]
        for answer in answers:
            if answer.binary and answer.binary.extras:
                self.devices.driver.prepare(answer.binary.extras, environ)
        return answers
