"""The `[nightly]` table. A commit can change it, so it says nothing of where anything is sent."""

from __future__ import annotations

import math
from typing import NamedTuple

from clfarm.errors import InputError
from clfarm_farm.projects.table import Table

DEFAULT_THRESHOLD = 30.0


class NightlyRules(NamedTuple):
    require: tuple[str, ...] = ()
    """The kinds of device without which no night is green."""
    threshold: float = DEFAULT_THRESHOLD
    """By how many percent a timing must grow to count."""


def read_rules(table: Table) -> NightlyRules:
    table.allow(NightlyRules._fields)
    require = tuple(text.strip() for text in table.items("require", str))
    if not all(require):
        raise InputError(f"{table.where}: require holds an empty name", 'write one such as "amd"')
    threshold = table.get("threshold", float)
    with table.reading("threshold"):
        return NightlyRules(
            require, DEFAULT_THRESHOLD if threshold is None else check_threshold(threshold)
        )


def check_threshold(percent: float) -> float:
    if not 1 <= percent < math.inf:
        raise InputError(f"{percent:g} is not a threshold", "give a percentage from 1, such as 30")
    return percent
