"""An application's build, read from its message and looked up."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from clfarm.binaries.folder import Folder
from clfarm.binaries.lookup import Answer, Lookup, look_up
from clfarm.devices.fingerprint import Fingerprint, Identity
from clfarm.errors import InputError
from clfarm.intercept.portability import snapshot_of
from clfarm.programs.scan import TEXT_NAME
from clfarm.programs.snapshot import Snapshot
from clfarm.programs.summary import first_kernel


class Devices(NamedTuple):
    """The devices of a build, in the application's own environment."""

    environ: dict[str, str]
    fingerprints: list[Fingerprint]

    @classmethod
    def read(cls, environment: bytes, fields: Sequence[bytes]) -> Devices:
        variables = (os.fsdecode(line).partition("=") for line in environment.split(b"\0"))
        environ = {name: value for name, _, value in variables}
        width = len(Identity._fields)
        fingerprints = []
        for start in range(0, len(fields), width):
            *names, kind = (field.decode(errors="replace") for field in fields[start:][:width])
            fingerprints.append(Fingerprint.of(Identity._make([*names, int(kind)]), environ))
        return cls(environ, fingerprints)


class BuildCall(NamedTuple):
    name: str
    devices: Devices
    snapshot: Snapshot | None
    """None for a program that the farm cannot build with the same meaning."""
    obstacle: str
    """Why it cannot be served, whatever is installed."""

    @classmethod
    def read(cls, fields: Sequence[bytes]) -> BuildCall:
        folder, environment, source, options, obstacle, *identities = fields
        devices = Devices.read(environment, identities)
        name = first_kernel(source.decode(errors="replace")) or TEXT_NAME
        driver = devices.fingerprints[0].driver
        try:
            snapshot = snapshot_of(source, os.fsdecode(options), os.fsdecode(folder), driver)
        except (InputError, OSError) as error:
            return cls(name, devices, None, str(error))
        return cls(name, devices, snapshot, obstacle.decode())

    def answers(self, folders: Sequence[Folder]) -> list[Answer]:
        """A binary for every device or for none, since a program cannot mix them with source."""
        fingerprints = self.devices.fingerprints
        if self.snapshot is None:
            return [Answer(Lookup(self.name, False, self.obstacle, f.device)) for f in fingerprints]
        answers = [look_up(self.name, self.snapshot, f, folders) for f in fingerprints]
        if self.obstacle:
            return refused(answers, self.obstacle)
        if not all(answer.binary for answer in answers):
            return refused(answers, "it is not installed for every device of this build")
        for answer, fingerprint in zip(answers, fingerprints, strict=True):
            if answer.binary and answer.binary.extras:
                fingerprint.driver.prepare(answer.binary.extras, self.devices.environ)
        return answers


def refused(answers: Sequence[Answer], reason: str) -> list[Answer]:
    return [answer.refused(reason) if answer.binary else answer for answer in answers]
