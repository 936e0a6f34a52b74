"""From an upload to snapshots. No hash or id that a client states is believed."""

from collections.abc import Mapping, Sequence

from clfarm.binaries.server.messages import SentProgram, Upload
from clfarm.errors import DamagedError, InputError
from clfarm.hashing import sha256
from clfarm.programs import limits
from clfarm.programs.program import Program
from clfarm.programs.snapshot import Snapshot
from clfarm.text import exact_text
from clfarm_farm.backend.stored_program import StoredProgram

_REMEDY = "send it with a version of clfarm that is not newer than the server's"


def snapshots_of(upload: Upload) -> dict[str, Snapshot]:
    """By id. A program that the farm would refuse raises `InputError`."""
    if any(len(data) > limits.FILE_BYTES for data in upload.sources):
        raise InputError(f"a source is over {limits.FILE_BYTES // 2**20} MiB", "split it")
    texts = {sha256(data): exact_text(data) for data in upload.sources}
    snapshots = {}
    for sent in upload.programs:
        program = program_of(sent)
        if not all(file.sha256 in texts for file in program.files):
            raise InputError(f"program {sent.id[:12]} lacks one of its sources", _REMEDY)
        own = tuple(texts[file.sha256] for file in program.files)
        if sum(map(len, own)) > limits.PROGRAM_BYTES:
            raise limits.too_large(f"program {sent.id[:12]}")
        snapshots[sent.id] = Snapshot(sent.id, program, own, sent.paths, sent.notes)
    return snapshots


def program_of(sent: SentProgram) -> Program:
    """With those checks that need none of its sources."""
    try:
        program = StoredProgram.of(sent.program).checked(sent.id)
    except DamagedError:
        raise InputError(f"program {sent.id[:12]} does not match its id", _REMEDY) from None
    check_paths(sent.id, program, sent.paths)
    return program


def check_paths(program_id: str, program: Program, paths: Sequence[str]) -> None:
    if len(paths) != len(program.files):
        raise InputError(f"program {program_id[:12]} needs exactly one path for each file", _REMEDY)


def uploaded(snapshots: Mapping[str, Snapshot], program_id: str) -> Snapshot:
    if program_id not in snapshots:
        raise InputError(f"program {program_id[:12]} is not in the upload", "send it too")
    return snapshots[program_id]
