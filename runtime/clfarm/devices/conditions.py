"""Conditions on a device and its process, as data that clfarm_conditions.c evaluates.

A condition is a fact and a test of it. A fact is text, or a set of texts.
"""

from collections.abc import Iterable
from typing import Any

Condition = dict[str, Any]


def fact(label: str, source: str, query: int = 0, **more: object) -> Condition:
    """`source` is `platform`, `device` or `number` with OpenCL's name of the query; or `system`,
    or one of the sets `environment`, `cpu` and `libraries`.
    """
    return {"label": label, "ask": source, "query": query, **more}


FIELDS = {
    "platform": fact("platform", "platform", 0x0902),
    "device": fact("device", "device", 0x102B),
    "driver": fact("driver", "device", 0x102D),
    "platform_version": fact("platform_version", "platform", 0x0901),
    "vendor": fact("vendor", "device", 0x102C),
    "device_version": fact("device_version", "device", 0x102F),
    "system": fact("system", "system"),
}
"""The facts behind the fields that every fingerprint has."""
EXTENSIONS = fact("extensions", "device", 0x1030)


def equals(of: Condition, *values: object) -> Condition:
    return matches(of, *([str(value)] for value in values))


def matches(of: Condition, *patterns: list[str]) -> Condition:
    """A pattern is literal pieces, with any text between each two."""
    return of | {"is": list(patterns)}


def at_least(of: Condition, least: int) -> Condition:
    """Of the first number in a text."""
    return of | {"at_least": least}


def among(of: Condition, names: Iterable[str] = ("*",), but: Iterable[str] = ()) -> Condition:
    """The part of a set, or of a text's words, that these name. A final `*` is any ending."""

    def pattern(name: str) -> list[str]:
        if name.endswith("*"):
            return [name[:-1], ""]
        return [f"{name}=", ""] if of["ask"] == "environment" else [name]

    return of | {"among": list(map(pattern, names)), "but": list(map(pattern, but))}


def are(of: Condition, items: Iterable[str]) -> Condition:
    """`of` comes from `among`."""
    return of | {"are": sorted(items)}


def variables(names: Iterable[str], but: Iterable[str] = ()) -> Condition:
    """Its items are NAME=VALUE."""
    return among(fact("the environment", "environment"), names, but)
