"""Reading a `[[program.trial]]`."""

import re

import msgspec

from clfarm.errors import InputError
from clfarm.programs.sizes import padded, parse_size
from clfarm.toml import refuse_unknown_keys
from clfarm_farm.builds.trial import TYPE, Trial
from clfarm_farm.projects.table import Table, located, read_value

# Each kind of argument: the field that its own key gives, and its other keys.
_KINDS = {
    "buffer": ("type", ("count", "seed", "range")),
    "local": ("bytes", ()),
    "image": ("size", ("order", "type", "seed")),
    "sampler": ("filter", ("normalized", "addressing")),
}


def read_trial(values: Table, where: str) -> Trial:
    refuse_unknown_keys(values, Trial.__struct_fields__, where)
    fields = dict(values)
    if "global_size" in values:
        fields["global_size"] = _extents(values, "global_size", where)
    if "local_size" in values:
        fields["local_size"] = padded(_extents(values, "local_size", where))
    if "arguments" in values:
        listed = enumerate(read_value(list[Table], values, "arguments", where), 1)
        fields["arguments"] = [_argument(one, f"{where}, arguments {n}") for n, one in listed]
    try:
        trial = msgspec.convert(fields, Trial)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {error}", "see Trials in docs/project-file.md") from error
    pairs = zip(padded(trial.global_size), trial.local_size or (), strict=False)
    if any(whole % part for whole, part in pairs):
        raise InputError(f"{where}: global_size is not a multiple of local_size", "round it up")
    return trial


def _argument(values: Table, where: str) -> Table:
    keys = list(values)
    if len(keys) == 1 and re.fullmatch(TYPE, keys[0]):
        return {"kind": "scalar", "type": keys[0], "value": values[keys[0]]}
    kind = next((key for key in keys if key in _KINDS), None)
    if kind is None:
        refuse_unknown_keys(
            values, [*_KINDS, "int", "uint", "long", "float", "float4", "double"], where
        )
        raise InputError(
            f"{where} is not one argument", 'write {int = 3} or {buffer = "float", count = 256}'
        )
    own, others = _KINDS[kind]
    refuse_unknown_keys(values, [kind, *others], where)
    value = _extents(values, kind, where) if kind == "image" else values[kind]
    return values | {own: value, "kind": kind}


def _extents(values: Table, key: str, where: str) -> tuple[int, ...]:
    """From `256`, `"16x16"` or `[16, 16]`."""
    text = "x".join(map(str, read_value(list[str | int], values, key, where)))
    with located(f"{where}, {key}"):
        return parse_size(text)[: len(re.findall(r"\d+", text))]
