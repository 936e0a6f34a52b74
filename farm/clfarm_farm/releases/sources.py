"""The sources of a release that was published with them, for `install --build-missing`."""

import os
from collections.abc import Mapping, Sequence
from typing import Self

import msgspec
from msgspec.structs import asdict, replace

from clfarm.binaries.release.signed import untrusted
from clfarm.hashing import sha256
from clfarm.programs.program import NEWEST_VERSION, Program
from clfarm.programs.snapshot import Snapshot
from clfarm.records import Record, Sha256, decode
from clfarm.text import exact_bytes, exact_text, is_unicode
from clfarm_farm.backend.stored_program import StoredProgram
from clfarm_farm.builds.request import Requests
from clfarm_farm.releases.recipe import Recipe


class Sources(Record, frozen=True):
    """Its format is the latest version among its programs."""

    newest = NEWEST_VERSION
    recipe: Recipe
    programs: dict[Sha256, Program]
    texts: tuple[str, ...]
    other_texts: tuple[bytes, ...] | msgspec.UnsetType = msgspec.UNSET
    """Those that are not UTF-8, which JSON holds in base 64."""

    @classmethod
    def of(cls, recipe: Recipe, snapshots: Mapping[str, Snapshot]) -> Self:
        # Where the files lay on the publisher's machine is nobody else's business.
        wanted = [replace(w, paths=tuple(map(os.path.basename, w.paths))) for w in recipe.wanted]
        texts = sorted({text for snapshot in snapshots.values() for text in snapshot.texts})
        return cls(
            replace(recipe, wanted=tuple(wanted)),
            {program_id: snapshot.program for program_id, snapshot in snapshots.items()},
            tuple(filter(is_unicode, texts)),
            tuple(exact_bytes(text) for text in texts if not is_unicode(text)) or msgspec.UNSET,
            format=max((one.program.version for one in snapshots.values()), default=1),
        )

    def encode(self) -> bytes:
        fields = {name: value for name, value in asdict(self).items() if value is not msgspec.UNSET}
        programs = {program_id: one.stored() for program_id, one in self.programs.items()}
        return msgspec.json.encode(fields | {"programs": programs})

    def requests(self) -> Requests:
        texts = {sha256(text.encode()): text for text in self.texts}
        texts |= {sha256(data): exact_text(data) for data in self.other_texts or ()}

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
