"""Finding a program in some folders: the device's own binary, else its family's."""

from collections.abc import Mapping, Sequence

from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.folder import Folder
from clfarm.binaries.lookup_log import Miss
from clfarm.binaries.search_result import Search
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError, NewerFormatError


def search(
    program_id: str, here: Fingerprint, folders: Sequence[Folder], environ: Mapping[str, str]
) -> Search:
    exact = Search(_exact(program_id, here, folders), here.id)
    if exact.settled:
        return exact
    from clfarm.binaries.family_lookup import look_in_families

    wider = look_in_families(program_id, here, folders, environ)
    return exact if exact.found and (not wider.found or isinstance(wider.found, Miss)) else wider


def _exact(
    program_id: str, fingerprint: Fingerprint, folders: Sequence[Folder]
) -> tuple[Label, Binary] | Miss | None:
    """The first whole binary among the folders. An expected failure hides none that is later."""
    miss = None
    for folder in folders:
        try:
            found = folder.read(fingerprint.id, program_id)
        except (DamagedError, NewerFormatError) as error:
            miss = miss or Miss.of_file(error)
            continue
        if found and not found[0].failed:
            return found
        if found:
            miss = Miss.expected_failure()
    return miss
