"""Reading a `[[program.trial]]`."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from clfarm.errors import InputError
from clfarm.programs.sizes import parse_size
from clfarm_farm.builds.trial import TYPE, Trial
from clfarm_farm.projects.table import Table

_TRIAL_KEYS = ("kernel", "global_size", "local_size", "arguments", "tolerance", "timeout")
# Each kind of argument: the field that its own key gives, and its other keys.
_KINDS = {
    "buffer": ("type", ("count", "seed", "range")),
    "local": ("bytes", ()),
    "image": ("size", ("order", "type", "seed")),
    "sampler": ("filter", ("normalized", "addressing")),
}


def read_trial(table: Table) -> Trial:
    table.allow(_TRIAL_KEYS)
    table.require("kernel")
    table.require("global_size")
    fields = dict(table.values)
    fields["global_size"] = extents = _extents(table, "global_size")
    if "local_size" in fields:
        fields["local_size"] = local = (*_extents(table, "local_size"), 1, 1)[:3]
        if any(whole % part for whole, part in zip((*extents, 1, 1), local, strict=False)):
            raise InputError(
                f"{table.where}: global_size is not a multiple of local_size", "round it up"
            )
    fields["arguments"] = [_argument(argument) for argument in table.tables("arguments")]
    try:
        return msgspec.convert(fields, Trial)
    except msgspec.ValidationError as error:
        raise InputError(f"{table.where}: {error}", "see Trials in docs/project-file.md") from error


def _argument(table: Table) -> dict[str, Any]:
    keys = list(table.values)
    if len(keys) == 1 and re.fullmatch(TYPE, keys[0]):
        return {"kind": "scalar", "type": keys[0], "value": table.values[keys[0]]}
    kind = next((key for key in keys if key in _KINDS), None)
    if kind is None:
        table.allow([*_KINDS, "int", "uint", "long", "float", "float4", "double"])
        raise InputError(
            f"{table.where} is not one argument",
            'write {int = 3} or {buffer = "float", count = 256}',
        )
    own, others = _KINDS[kind]
    fields = dict(table.allow([kind, *others]).values)
    fields[own] = _extents(table, kind) if kind == "image" else fields[kind]
    return fields | {"kind": kind}


def _extents(table: Table, key: str) -> tuple[int, ...]:
    """From `256`, `"16x16"` or `[16, 16]`."""
    text = "x".join(map(str, table.items(key, str, int)))
    with table.reading(key):
        return parse_size(text)[: len(re.findall(r"\d+", text))]
