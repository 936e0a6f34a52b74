"""Families: the other devices and drivers that a binary may run on, if their check agrees."""

from collections.abc import Iterable
from typing import NamedTuple

from clfarm.devices.drivers.family_rules import FamilyRules
from clfarm.devices.fingerprint import Fingerprint

MODULES = ("nvidia", "pocl")


def rules_of(fingerprint: Fingerprint) -> FamilyRules | None:
    """None for a driver that has no families. A lookup imports only its own driver's rules."""
    match fingerprint.fields.get("module"):
        case "nvidia":
            from clfarm.devices.drivers.nvidia_families import NvidiaFamilies

            return NvidiaFamilies()
        case "pocl":
            from clfarm.devices.drivers.pocl_families import PoclFamilies

            return PoclFamilies()
    return None


class Family(NamedTuple):
    """The claim that comes with one fingerprint's binaries."""

    name: str
    built_for: Fingerprint
    """A real device's, or one that stands for the family alone."""

    @property
    def rules(self) -> FamilyRules:
        rules = rules_of(self.built_for)
        assert rules, "only a driver with rules names a family"
        return rules

    def shares_driver(self, here: Fingerprint) -> bool:
        return self.built_for.fields.get("module") == here.fields.get("module")

    def obstacle(self, here: Fingerprint) -> str | None:
        """Why it cannot serve a device of the same driver module, whatever that one's family."""
        need = self.rules.obstacle(self.name, self.built_for.fields, here.fields)
        if not need and (variable := self.differing_variable(here)):
            need = f"{variable} as it was on the worker"
        return need and f"family {self.name} needs {need}"

    def could_serve(self, here: Fingerprint, own: str | None) -> bool:
        """With whatever variables are set."""
        rules = self.rules
        if not own or not self.shares_driver(here):
            return False
        fits = bool(rules.choice_variables) or self.rank(own) is not None
        return fits and not rules.obstacle(self.name, self.built_for.fields, here.fields)

    def differing_variable(self, here: Fingerprint) -> str | None:
        """One that changes the code, and does more than choose the family."""
        then, now = (Fingerprint(self.rules.shared(one.fields)) for one in (self.built_for, here))
        return min(
            (name for name, _ in then.variables.items() ^ now.variables.items()), default=None
        )

    def rank(self, own: str) -> tuple[int, ...] | None:
        return self.rules.rank(self.name, self.built_for.fields, own)

    @property
    def order(self) -> tuple[str, int]:
        """By driver, and from the oldest hardware on."""
        return self.name.partition(":")[0], (*self.rules.names, self.name).index(self.name)

    @property
    def reach(self) -> str:
        return self.rules.reach(self.name, self.built_for.fields)


def candidates(families: Iterable[Family], here: Fingerprint, own: str | None) -> list[Family]:
    """Those that may serve a device, the best first. `own` is its family, if that is known."""
    admitted = [one for one in families if one.shares_driver(here) and not one.obstacle(here)]
    if own is None:
        return admitted
    fitting = [one for one in admitted if one.rank(own) is not None]
    return sorted(fitting, key=lambda one: (one.rank(own), one.built_for.id))


def why_none(families: Iterable[Family], here: Fingerprint, own: str | None) -> str:
    """Why a device has no candidate among these."""
    for one in families:
        fits = one.shares_driver(here) and (own is None or one.rank(own) is not None)
        if fits and (obstacle := one.obstacle(here)):
            return obstacle
    return f"there is no binary for its family, {own}" if own else "this device has no family"
