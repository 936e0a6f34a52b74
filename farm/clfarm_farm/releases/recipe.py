"""What a project asks of every kind of device, even of those that the farm has yet to meet.

A project's options depend on which of its `device` tables a fingerprint matches. A recipe spells
out each combination, so the release id does not depend on the devices that happen to be there.
"""

import itertools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec

from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import InputError
from clfarm.hashing import sha256
from clfarm.programs.sizes import Sizes
from clfarm.programs.snapshot import Snapshot
from clfarm.records import Sha256
from clfarm_farm.builds.request import Request, Requests
from clfarm_farm.builds.trial import Trial
from clfarm_farm.projects.project import Project

ID_RECIPE = "clfarm release 1"
_MOST_KINDS = 256


class RecipeProgram(msgspec.Struct, frozen=True, omit_defaults=True):
    """A request, with its program by id."""

    name: str
    program: Sha256
    paths: tuple[str, ...] = ()
    sizes: Sizes = Sizes()
    trials: tuple[Trial, ...] = ()
    expect_failure: bool = False
    may_fail: bool = False

    @classmethod
    def of(cls, request: Request) -> Self:
        snapshot = request.snapshot
        return cls(
            *(request.name, snapshot.id, snapshot.paths, request.sizes, request.trials),
            *(request.expect_failure, request.may_fail),
        )

    def request(self, snapshot: Snapshot) -> Request:
        return Request(
            *(self.name, snapshot._replace(paths=self.paths), self.sizes, self.trials),
            *(self.expect_failure, self.may_fail),
        )


class Kind(msgspec.Struct, frozen=True):
    matches: tuple[str, ...]
    """The `device` tables that such a fingerprint matches; it matches no other."""
    wanted: tuple[int, ...]
    """Places in the recipe's list."""
    device: tuple[str, str] | None = None
    """The platform and device, where a recording made on it asks for something of its own."""


class Recipe(msgspec.Struct, frozen=True):
    wanted: tuple[RecipeProgram, ...]
    kinds: tuple[Kind, ...]

    @classmethod
    def of(
        cls, project: Project, known: Sequence[Fingerprint] = ()
    ) -> tuple[Self, dict[str, Snapshot]]:
        """The recipe, and its programs by id. The release id does not depend on `known`."""
        places: dict[bytes, tuple[int, RecipeProgram]] = {}
        snapshots: dict[str, Snapshot] = {}

        def place(request: Request) -> int:
            snapshots[request.snapshot.id] = request.snapshot
            wanted = RecipeProgram.of(request)
            return places.setdefault(msgspec.json.encode(wanted), (len(places), wanted))[0]

        texts = sorted({text.lower() for group in project.groups for text in group.devices})
        kinds = [
            Kind(matches, tuple(map(place, project.requests(_Matching({}, matches)))))
            for matches in _combinations(texts)
        ]
        for fingerprint in known if project.recordings else ():
            wanted = tuple(map(place, project.requests(fingerprint)))
            device = (fingerprint.platform, fingerprint.device)
            kinds.append(Kind(tuple(filter(fingerprint.matches, texts)), wanted, device))
        return cls(tuple(wanted for _, wanted in places.values()), tuple(kinds)), snapshots

    @property
    def release_id(self) -> str:
        """Follows all that an installed binary must fit: names, programs and local sizes."""
        lines = [
            json.dumps(
                [w.name, w.program, msgspec.to_builtins(w.sizes), w.expect_failure], sort_keys=True
            )
            for w in self.wanted
        ]
        kinds = [
            [kind.matches, sha256("\n".join(sorted(lines[n] for n in kind.wanted)).encode())]
            for kind in self.kinds
            if kind.device is None
        ]
        return sha256(json.dumps([ID_RECIPE, kinds]).encode())[:32]

    @property
    def programs(self) -> dict[str, str]:
        """Each program's name, by id."""
        pairs = sorted((wanted.name, wanted.program) for wanted in self.wanted)
        return {program: name for name, program in pairs}

    def wanted_of(self, fingerprint: Fingerprint) -> list[RecipeProgram]:
        texts = sorted({text for kind in self.kinds for text in kind.matches})
        matches = tuple(filter(fingerprint.matches, texts))
        recorded_on = filter(None, (kind.device for kind in self.kinds))
        earlier = [names for names in recorded_on if fingerprint.same_device_as_named(*names)]
        for device in ((fingerprint.platform, fingerprint.device), *earlier, None):
            for kind in self.kinds:
                if (kind.matches, kind.device) == (matches, device):
                    return [self.wanted[number] for number in kind.wanted]
        raise InputError(
            f"{fingerprint.device} matches {len(matches)} of the project's {len(texts)} device"
            " tables at once, which is too many for a release",
            "merge some of the tables in clfarm.toml",
        )

    def requests(self, load: Callable[[Sequence[str]], Sequence[Snapshot]]) -> Requests:
        """`load` gives the programs with these ids."""

        def requests(fingerprint: Fingerprint) -> list[Request]:
            wanted = self.wanted_of(fingerprint)
            return list(map(RecipeProgram.request, wanted, load([one.program for one in wanted])))

        return requests


@dataclass(frozen=True)
class _Matching(Fingerprint):
    """Stands for any device that matches just these texts."""

    texts: tuple[str, ...]

    def matches(self, text: str) -> bool:
        return text.lower() in self.texts


def _combinations(texts: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """All of them, for up to eight texts. Beyond that the largest are left out."""
    total = 0
    for size in range(len(texts) + 1):
        total += math.comb(len(texts), size)
        if size > 1 and total > _MOST_KINDS:
            return
        yield from itertools.combinations(texts, size)
