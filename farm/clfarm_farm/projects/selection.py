"""Which of a farm's devices a project is built for."""

from collections.abc import Sequence
from typing import Self

import msgspec

from clfarm.text import one_line
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.family_targets import check_family
from clfarm_farm.projects.project import Project


class Selection(msgspec.Struct, frozen=True):
    """The texts of `--device`, `--offline` and `--family`, with those of the project."""

    wanted: Sequence[str] = ()
    offline: Sequence[str] = ()
    families: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        project: Project,
        wanted: Sequence[str],
        offline: Sequence[str] = (),
        families: Sequence[str] = (),
    ) -> Self:
        """`wanted` narrows the project's own targets and families too, but never the others."""
        return cls(
            wanted,
            [*offline, *_narrowed(project.offline, wanted)],
            [*map(check_family, families), *_narrowed(project.families, wanted)],
        )

    def warnings(self, project: Project, devices: Sequence[Device]) -> list[str]:
        idle = [] if self.wanted else project.unmatched_tables([one.fingerprint for one in devices])
        return [
            one_line(f"warning: device.{text} matches no device; compare it with clfarm devices")
            for text in idle
        ]


def _narrowed(targets: Sequence[str], wanted: Sequence[str]) -> list[str]:
    texts = [text.lower() for text in wanted]
    return [one for one in targets if not texts or any(text in one.lower() for text in texts)]
