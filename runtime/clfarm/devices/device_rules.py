"""Which devices a fingerprint or a family stands for, as conditions."""

from typing import Any

from clfarm.devices import conditions
from clfarm.devices.conditions import FIELDS, Condition, are, equals, fact, matches
from clfarm.devices.family import Family
from clfarm.devices.fingerprint import CPU, GPU, X86_INSTRUCTIONS, Fingerprint

_TYPES = {"gpu": (GPU, GPU | CPU), "cpu": (CPU,), "other": (0,)}
_DEVICE_TYPE = fact("type", "number", 0x1000, mask=GPU | CPU)


def exact_conditions(fingerprint: Fingerprint) -> list[Condition] | None:
    """The reverse of `Fingerprint.of`. None for one that no device can have."""
    fields, driver = fingerprint.fields, fingerprint.driver
    if (kind := fields.get("type", "")) not in _TYPES or not fields.keys() >= FIELDS.keys():
        return None
    tests = {name: equals(FIELDS[name], fields[name]) for name in FIELDS}
    tests["device"] = matches(FIELDS["device"], *driver.names(fields["device"], fields["driver"]))
    tests["type"] = equals(_DEVICE_TYPE, *_TYPES[kind])
    if kind == "cpu":
        flags = fields.get("instruction_set", "").split()
        tests["instruction_set"] = are(_instruction_set(fingerprint), flags)
    if kind == "gpu":
        tests |= driver.detail_conditions(fields)
    # A field of a later clfarm says something that cannot be tested.
    if len(fields.keys() - tests.keys() - {"module"}) > len(fingerprint.variables):
        return None
    return [*tests.values(), _same_variables(fingerprint, gpu=kind == "gpu")]


def family_conditions(family: Family) -> dict[str, Any]:
    """What every member must meet, and then each member's own conditions with its rank."""
    rules, built_for = family.rules, family.built_for
    shared = Fingerprint(rules.shared(built_for.fields) | {"module": built_for.driver.name})
    platforms = ([name, ""] for name in built_for.driver.platforms)
    common = [
        matches(FIELDS["platform"], *platforms),
        *rules.conditions(family.name, built_for.fields),
        _same_variables(shared, gpu=not rules.on_cpu, but=rules.choice_variables),
    ]
    members = [
        {"name": own, "rank": rank, "conditions": tests}
        for own, tests in rules.members(family.name, built_for.fields).items()
        if (rank := family.rank(own)) is not None
    ]
    return {"name": family.name, "conditions": common, "members": members}


def identity(family: Family) -> list[Condition]:
    """The facts of a member's fingerprint. A check's result stands while they stay the same."""
    built_for, on_cpu = family.built_for, family.rules.on_cpu
    cpu = [_instruction_set(built_for)] * on_cpu
    return [*FIELDS.values(), *cpu, _variables(built_for, gpu=not on_cpu)]


def _instruction_set(fingerprint: Fingerprint) -> Condition:
    system = fingerprint.fields.get("system", "")
    is_x86 = system.endswith(("x86_64", "86")) and not fingerprint.on_windows
    return conditions.among(fact("instruction_set", "cpu"), X86_INSTRUCTIONS if is_x86 else ["*"])


def _variables(fingerprint: Fingerprint, *, gpu: bool, but: tuple[str, ...] = ()) -> Condition:
    driver = fingerprint.driver
    heeded = driver.variables(gpu=gpu, any_case=fingerprint.on_windows)
    return conditions.variables(heeded, (*driver.other_variables, *but))


def _same_variables(fingerprint: Fingerprint, *, gpu: bool, but: tuple[str, ...] = ()) -> Condition:
    then = (f"{name}={value}" for name, value in fingerprint.variables.items())
    return are(_variables(fingerprint, gpu=gpu, but=but), then)
