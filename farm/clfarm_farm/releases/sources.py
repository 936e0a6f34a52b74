"""The sources of a release that was published with them, for `install --build-missing`."""

import os
from collections.abc import Mapping, Sequence
from typing import Self

from msgspec.structs import replace

from clfarm.binaries.release.signed import untrusted
from clfarm.programs.program import Program, sha256
from clfarm.programs.snapshot import Snapshot
from clfarm.records import Record, Sha256, decode
from clfarm_farm.backend.store import StoredProgram
from clfarm_farm.builds.request import Requests
from clfarm_farm.releases.recipe import Recipe


class Sources(Record, frozen=True):
    recipe: Recipe
    programs: dict[Sha256, Program]
    texts: tuple[str, ...]

    @classmethod
    def of(cls, recipe: Recipe, snapshots: Mapping[str, Snapshot]) -> Self:
        # Where the files lay on the publisher's machine is nobody else's business.
        wanted = [replace(w, paths=tuple(map(os.path.basename, w.paths))) for w in recipe.wanted]
        return cls(
            replace(recipe, wanted=tuple(wanted)),
            {program_id: snapshot.program for program_id, snapshot in snapshots.items()},
            tuple(sorted({text for snapshot in snapshots.values() for text in snapshot.texts})),
        )

    def requests(self) -> Requests:
        texts = {sha256(text.encode()): text for text in self.texts}

        def load(ids: Sequence[str]) -> list[Snapshot]:
            try:
                programs = [StoredProgram(self.programs[i]).checked(i) for i in ids]
                return [
                    Snapshot(i, program, tuple(texts[file.sha256] for file in program.files))
                    for i, program in zip(ids, programs, strict=True)
                ]
            except KeyError as error:
                raise untrusted("the release's sources are incomplete") from error

        return self.recipe.requests(load)


def read_sources(data: bytes) -> Requests:
    return decode(Sources, data, "the release's sources").requests()
