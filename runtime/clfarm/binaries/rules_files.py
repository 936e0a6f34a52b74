"""The files that tell the C library which devices a fingerprint's binaries serve, and how."""

import json
from typing import Any

from clfarm.binaries.check import self_test_plan
from clfarm.binaries.family_folder import FamilyFolder
from clfarm.binaries.folder import Folder
from clfarm.binaries.hashed_file import update_hashed
from clfarm.devices import conditions, device_rules
from clfarm.devices.conditions import Condition
from clfarm.devices.fingerprint import Fingerprint
from clfarm.devices.macro_source import compiler_value, probe_options, probe_source
from clfarm.errors import DamagedError
from clfarm.programs.visible_macros import COMPILER, EXTENSIONS

_TRAITS = (
    *("searches_working_folder", "splits_at_line_feeds"),
    *("reads_system_headers", "spells_working_folder"),
)


def write_rules(folder: Folder, fingerprint: Fingerprint) -> None:
    """After an install, since the check asks for the macros of every program that is there."""

    def write(kind: str, document: dict[str, Any]) -> None:
        body = json.dumps(document, separators=(",", ":")).encode()
        update_hashed(folder.root / fingerprint.id / kind, kind, body, public=folder.public)

    driver = fingerprint.driver
    traits = {trait: getattr(driver, trait) for trait in _TRAITS}
    traits["adds_options"] = fingerprint.adds_options
    rules = {
        "fingerprint": fingerprint.id,
        "device": fingerprint.device,
        "exact": device_rules.exact_conditions(fingerprint),
        "traits": [trait for trait, has in traits.items() if has],
        **driver.load_rules(),
    }
    if (part := FamilyFolder.read(folder, fingerprint.id)) and (check := _check(part)):
        rules["family"] = device_rules.family_conditions(part.family)
        rules["family"]["unchecked"] = part.family.rules.printf_symbol
        write("check", check)
    write("rules", rules)


def _check(part: FamilyFolder) -> dict[str, Any] | None:
    try:
        code = part.self_test()
    except DamagedError:
        return None
    seen, probes = part.macro_values(), {}
    facts: dict[str, dict[str, list[Condition]]] = {COMPILER: {}, EXTENSIONS: {}}
    for standard, values in sorted(seen.items()):
        names = sorted(values.keys() - facts.keys())
        source = probe_source(names)
        probes[standard] = {"names": names, "source": source, "options": probe_options(standard)}
        for value in sorted(filter(None, values.get(EXTENSIONS, ()))):
            all_of_them = conditions.among(conditions.EXTENSIONS)
            facts[EXTENSIONS][value] = [conditions.are(all_of_them, value.split())]
    family, fields = part.family, part.family.built_for.fields
    same_driver = conditions.equals(
        conditions.FIELDS["driver"], version := fields.get("driver", "")
    )
    for own, tests in family.rules.members(family.name, fields).items():
        facts[COMPILER][compiler_value(version, own)] = [same_driver, *tests]
    return {
        "identity": device_rules.identity(family),
        "self_test": part.self_test_sha256,
        "load": family.built_for.driver.load_steps(code, b""),
        "needs": self_test_plan.NEEDS,
        "launches": self_test_plan.quiet_launches(),
        "probes": probes,
        "facts": facts,
    }
