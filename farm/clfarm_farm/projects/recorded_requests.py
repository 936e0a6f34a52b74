"""From a recording to what the farm is asked to build."""

import operator
from collections import Counter
from functools import reduce
from pathlib import Path

from msgspec.structs import replace

from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import InputError
from clfarm.intercept.recorded_program import Recorded, Use
from clfarm.intercept.recording import Recording
from clfarm_farm.builds.request import Request, Requests


def recorded_requests(folder: Path) -> Requests:
    """Every program of a recording, for any device. The folder is read and checked at once."""
    programs = Recording(folder).programs()
    if not programs:
        raise InputError(
            f"{folder} holds no recorded program" if folder.is_dir() else f"no folder {folder}",
            f"make a recording with: clfarm run --record {folder} -- COMMAND",
        )
    names = Counter(program.name for program in programs)

    def requests(fingerprint: Fingerprint) -> list[Request]:
        wanted = filter(_is_one_build, programs) if fingerprint.offline else programs
        return [_request(program, fingerprint, names[program.name] > 1) for program in wanted]

    return requests


def _is_one_build(program: Recorded) -> bool:
    """An offline compiler makes no objects, and links none."""
    call = program.snapshot.program.call
    return call is None or call.kind == "build"


def _request(program: Recorded, fingerprint: Fingerprint, has_namesake: bool) -> Request:
    own = [use for use in program.uses if use.kind == Use.on(fingerprint).kind]
    own = own or [use for use in program.uses if fingerprint.same_device_as_named(*use.kind)]
    if fingerprint.is_family:
        own = [use for use in program.uses if use.kind[0] == fingerprint.platform]
    # On another device, the sizes of all are the best guess.
    uses = own or program.uses
    return Request(
        f"{program.name}-{program.snapshot.id[:6]}" if has_namesake else program.name,
        program.snapshot,
        replace(reduce(operator.or_, (use.sizes for use in uses)), observed=True),
        expect_failure=all(use.failed for use in uses),
        may_fail=not own,
    )
