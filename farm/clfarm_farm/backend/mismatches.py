"""The programs for which a trial has shown a binary to differ from its source.

Such a build never replaces the indexed one, but applications name no trial to judge that one by.
"""

from clfarm_farm.backend.database import Database, key
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.verdict import Mismatch, mismatch_of

Mismatches = dict[tuple[str, str], Mismatch]
"""By fingerprint and program."""


def note_mismatch(database: Database, build: Build) -> None:
    if mismatch := mismatch_of(build):
        place = f"{build.fingerprint}:{build.program_id}"
        database.call("HSET", key("mismatches"), place, f"{mismatch.finishing}:{mismatch.trial}")


def read_mismatches(database: Database) -> Mismatches:
    found = {}
    for place, mismatch in database.call("HGETALL", key("mismatches")).items():
        fingerprint, program, finishing, trial = f"{place}:{mismatch}".split(":")
        found[fingerprint, program] = Mismatch(int(finishing), trial)
    return found
