"""The `[nightly]` table. A commit can change it, so it says nothing of where anything is sent."""

import math

import msgspec

from clfarm.errors import InputError
from clfarm_farm.projects.table import Table, located, read_table

DEFAULT_THRESHOLD = 30.0


class NightlyRules(msgspec.Struct, frozen=True):
    require: list[str] = []
    """The kinds of device without which no night is green."""
    threshold: float = DEFAULT_THRESHOLD
    """By how many percent a timing must grow to count."""


def read_rules(values: Table, where: str) -> NightlyRules:
    rules = read_table(NightlyRules, values, where)
    if not all(require := [text.strip() for text in rules.require]):
        raise InputError(f"{where}: require holds an empty name", 'write one such as "amd"')
    with located(f"{where}, threshold"):
        return NightlyRules(require, check_threshold(rules.threshold))


def check_threshold(percent: float) -> float:
    if not 1 <= percent < math.inf:
        raise InputError(
            f"{percent:g} is not a threshold", "give a percentage of at least 1, such as 30"
        )
    return percent
