"""The second half of a lookup: a binary that was built for the device's family."""

from collections.abc import Mapping, Sequence

from clfarm import settings
from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.check.saved_checks import CheckResults
from clfarm.binaries.family_folder import FamilyFolder
from clfarm.binaries.folder import Folder
from clfarm.binaries.lookup_log import Miss
from clfarm.binaries.search_result import Search
from clfarm.devices.family import candidates, rules_of, why_none
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError, NewerFormatError

TURNED_OFF = "families are turned off"
UNCHECKABLE = "an earlier clfarm built it, for one device and driver only"


def look_in_families(
    program_id: str, here: Fingerprint, folders: Sequence[Folder], environ: Mapping[str, str]
) -> Search:
    """This runs a check if there is a binary that none has covered yet."""
    if not (rules := rules_of(here)):
        return Search()
    parts = [
        part
        for part in FamilyFolder.find(folders, program_id)
        if part.family.shares_driver(here) and part.family.built_for != here
    ]
    if not parts:
        return Search()
    if not settings.enabled("families", default=True):
        return Search(remark=TURNED_OFF)
    families, results = [part.family for part in parts], CheckResults.read(here)
    own = rules.name(here.fields) or results.family
    if own is None and (admitted := candidates(families, here, None)):
        offered = [part for part in parts if part.family in admitted]
        results = _identify(here, offered, results, environ)
        own = results.family
    first = None
    for family in candidates(families, here, own):
        for part in (part for part in parts if part.family is family):
            found = _checked(part, program_id, here, results, environ)
            answer = found and Search(found, family.built_for.id, family.name)
            if answer and not isinstance(found, Miss):
                return answer
            first = first or answer
    # The miss's own reason names a variable that a real device's binaries were built without.
    told = all(one.differing_variable(here) and not one.built_for.is_family for one in families)
    return first or Search(remark="" if told else why_none(families, here, own))


def _identify(
    here: Fingerprint,
    offered: Sequence[FamilyFolder],
    results: CheckResults,
    environ: Mapping[str, str],
) -> CheckResults:
    """Learn the device's family and check the best binaries for it, both in one child."""

    def is_done(results: CheckResults) -> bool:
        failures = (results.by_key.get(part.key) for part in offered)
        return results.family is not None or all(one and one.stands for one in failures)

    if is_done(results):
        return results
    from clfarm.binaries.check.runner import check

    return check(here, offered, environ, is_done)


def _checked(
    part: FamilyFolder,
    program_id: str,
    here: Fingerprint,
    results: CheckResults,
    environ: Mapping[str, str],
) -> tuple[Label, Binary] | Miss | None:
    try:
        found = part.folder.read(part.family.built_for.id, program_id)
    except (DamagedError, NewerFormatError) as error:
        return Miss.of_file(error)
    if not found:
        return None
    label = found[0]
    if label.macros is None:
        return None if label.failed else Miss("incompatible", UNCHECKABLE)

    def is_done(results: CheckResults) -> bool:
        return part.key in results.by_key and results.by_key[part.key].answers(label)

    if not is_done(results):
        from clfarm.binaries.check.runner import check

        results = check(here, [part], environ, is_done)
    if not (result := results.by_key.get(part.key)):
        return None
    if refusal := result.refusal(label, part.family.name):
        return Miss("incompatible", refusal)
    return Miss.expected_failure() if label.failed else found
