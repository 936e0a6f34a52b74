"""What checks have found on one fingerprint, kept in the user's home."""

import contextlib
import json
import time
from pathlib import Path
from typing import NamedTuple, Self

from clfarm.binaries.binary import Label, Macros
from clfarm.binaries.state_file import StateFile
from clfarm.devices.family import rules_of
from clfarm.devices.fingerprint import Fingerprint

FORMAT = 1
_LONGEST_VALUE = 60


class CheckResult(NamedTuple):
    """Of one family's folder."""

    problem: str | None
    macros: Macros
    """This machine's values. A `-cl-std` that it could not be asked with has none."""
    asked: dict[str, list[str]]
    """By `-cl-std`, the names that were asked for in vain."""
    until: float | None = None
    """When a check that may have failed by chance is tried again."""

    @property
    def stands(self) -> bool:
        return self.until is None or time.time() < self.until

    def over(self, earlier: Self | None) -> Self:
        """Another folder may have the same self-test, with programs that see other macros."""
        if self.problem or not earlier:
            return self
        standards = {*self.macros, *earlier.macros}
        macros = {n: {**earlier.macros.get(n, {}), **self.macros.get(n, {})} for n in standards}
        asked = {n: [*{*earlier.asked.get(n, ()), *names}] for n, names in self.asked.items()}
        return self._replace(macros=macros, asked=earlier.asked | asked)

    def answers(self, label: Label) -> bool:
        """Whether it still stands, and was made with this program installed."""
        if self.problem:
            return self.stands
        return all(
            values.keys() <= self.macros.get(standard, {}).keys()
            or values.keys() <= set(self.asked.get(standard, ()))
            for standard, values in (label.macros or {}).items()
        )

    def refusal(self, label: Label, family: str) -> str | None:
        """Why this program's binary must not be used."""
        if self.problem:
            return f"family {family} fails its check here: {self.problem}"
        for standard, values in (label.macros or {}).items():
            ours = self.macros.get(standard, {})
            for name, value in values.items():
                if name not in ours:
                    option = f" with -cl-std={standard}" if standard else ""
                    return f"the check of family {family} cannot read the macros here{option}"
                if ours[name] != value:
                    here, there = _shown(ours[name]), _shown(value)
                    return (
                        f"it depends on {name}, which is {here} here and {there} in family {family}"
                    )
        return None


class CheckResults(NamedTuple):
    family: str | None
    """The device's own, as a check found it; empty if it has none."""
    by_key: dict[str, CheckResult]

    @classmethod
    def read(cls, here: Fingerprint) -> Self:
        """A file that is damaged, or of another format, only costs a check."""
        with contextlib.suppress(ValueError, KeyError, TypeError):
            stored = json.loads(_file(here).read())
            if stored["format"] == FORMAT:
                results = {key: CheckResult(**one) for key, one in dict(stored["results"]).items()}
                return cls(stored["family"], results)
        return cls(None, {})

    def write(self, here: Fingerprint) -> None:
        results = {key: result._asdict() for key, result in self.by_key.items()}
        data = json.dumps({"format": FORMAT, "family": self.family, "results": results}).encode()
        _file(here).write(data)


def own_family(here: Fingerprint) -> str | None:
    """As far as it is known without loading a driver."""
    rules = rules_of(here)
    return (rules.name(here.fields) or CheckResults.read(here).family) if rules else None


def path_of(here: Fingerprint) -> Path:
    return _file(here).path


def _file(here: Fingerprint) -> StateFile:
    return StateFile("checks", here.id, "results.json")


def _shown(value: str | None) -> str:
    if value is None:
        return "not defined"
    return value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}..."
