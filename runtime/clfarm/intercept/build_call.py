"""An application's build, read from its message and looked up."""

import os
from collections.abc import Sequence
from typing import NamedTuple, Self

from clfarm.binaries.lookup import Answer, look_up
from clfarm.binaries.lookup_log import Miss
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
    def read(cls, environment: bytes, fields: Sequence[bytes]) -> Self:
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
    def read(cls, fields: Sequence[bytes]) -> Self:
        folder, environment, source, options, obstacle, *identities = fields
        devices = Devices.read(environment, identities)
        name = first_kernel(source.decode(errors="replace")) or TEXT_NAME
        driver = devices.fingerprints[0].driver
        if obstacle and not source:
            return cls(name, devices, None, obstacle.decode())
        try:
            snapshot = snapshot_of(source, os.fsdecode(options), os.fsdecode(folder), driver)
        except (InputError, OSError) as error:
            return cls(name, devices, None, str(error))
        return cls(name, devices, snapshot, obstacle.decode())

    def answers(self) -> list[Answer]:
        """A binary for every device or for none, since a program cannot mix them with source."""
        environ, fingerprints = self.devices
        unsupported = Miss("unsupported", self.obstacle)
        if self.snapshot is None:
            return [Answer.missed(self.name, one.device, unsupported) for one in fingerprints]
        answers = [look_up(self.name, self.snapshot, one, environ) for one in fingerprints]
        if self.obstacle or not all(answer.binary for answer in answers):
            partial = Miss("not-installed", "it is not installed for every device of this build")
            return [one.withheld(unsupported if self.obstacle else partial) for one in answers]
        for answer in answers:
            if answer.binary and answer.binary.extras:
                fingerprints[0].driver.prepare(answer.binary.extras, environ)
        return answers

    @property
    def load_options(self) -> str:
        return self.snapshot.load_options.decode() if self.snapshot else ""
