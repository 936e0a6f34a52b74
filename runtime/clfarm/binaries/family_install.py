"""Installing for this machine's devices: their own binaries, then their families' for the rest."""

from collections.abc import Mapping, Sequence
from functools import partial

from clfarm import settings
from clfarm.binaries.binary_source import FamilySource, Item, Offer, UnavailableError
from clfarm.binaries.check.runner import check
from clfarm.binaries.check.saved_checks import CheckResults
from clfarm.binaries.family_folder import FamilyFolder
from clfarm.binaries.family_lookup import TURNED_OFF, UNCHECKABLE
from clfarm.binaries.installation import Installation, Progress, install_from, install_items
from clfarm.devices.family import Family, candidates, why_none
from clfarm.devices.fingerprint import Fingerprint


def install_with_families(
    source: FamilySource,
    installations: Sequence[Installation],
    environ: Mapping[str, str],
    progress: Progress | None = None,
) -> None:
    """`environ` is that in which the devices were found. Those with a `family` are checked."""
    install_from(source, installations, progress)
    for done in (one for one in installations if one.family and one.missing):
        if not settings.enabled("families", default=True):
            done.missing = {name: f"{why}; {TURNED_OFF}" for name, why in done.missing.items()}
            continue
        here, offered = done.fingerprint, source.families(done.fingerprint)
        fitting = candidates(offered, here, done.family)
        for family in fitting:
            if done.missing:
                _fill(done, family, source, environ, progress)
        if not fitting and any(one.shares_driver(here) for one in offered):
            why = why_none(offered, here, done.family)
            done.missing = {name: f"{why}; {reason}" for name, reason in done.missing.items()}


def all_fingerprints(source: FamilySource) -> list[Fingerprint]:
    families = (one.built_for for one in source.families() if one.built_for.is_family)
    return [*source.fingerprints, *families]


def _fill(
    done: Installation,
    family: Family,
    source: FamilySource,
    environ: Mapping[str, str],
    progress: Progress | None,
) -> None:
    here, folder = done.fingerprint, done.folder
    items = [item for item in source.items(family.built_for, here) if item.name in done.missing]
    # A lock also names the programs that are only for other kinds of device.
    done.missing = {item.name: done.missing[item.name] for item in items} or done.missing
    theirs = Installation(family.built_for, folder)
    checkable = [item._replace(offer=partial(_checkable, item)) for item in items]
    install_items(source, [(theirs, checkable)], progress, renew_self_test=True)
    done.faults += theirs.faults
    done.without_manifest += theirs.without_manifest
    labels = {item: folder.label(family.built_for.id, item.program_id) for item in items}
    fetched = {item: label for item, label in labels.items() if label and label.macros is not None}
    done.missing |= {name: f"family {family.name}: {why}" for name, why in theirs.missing.items()}
    if not fetched:
        return
    if not (part := FamilyFolder.read(folder, family.built_for.id)):
        why = f"family {family.name} has no self-test"
        done.missing |= {item.name: why for item in fetched}
        return

    def is_done(results: CheckResults) -> bool:
        """A check that failed is made again, since the user may have mended its cause."""
        result = results.by_key.get(part.key)
        return bool(result and not result.problem and all(map(result.answers, fetched.values())))

    if not (result := check(here, [part], environ, is_done).by_key.get(part.key)):
        return
    for item, label in fetched.items():
        if refusal := result.refusal(label, family.name):
            done.missing[item.name] = refusal
        else:
            new = item.name in theirs.installed
            done.count_from(family.name, item.program_id, label._replace(name=item.name), new=new)


def _checkable(item: Item) -> Offer:
    if (offer := item.offer()).label.macros is None:
        raise UnavailableError("it does not assemble" if offer.label.failed else UNCHECKABLE)
    return offer
