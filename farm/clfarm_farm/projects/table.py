"""Reading a table of clfarm.toml into a struct, with errors that name the file and the key."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from clfarm.errors import InputError
from clfarm.toml import refuse_unknown_keys

S = TypeVar("S", bound=msgspec.Struct)
Table = dict[str, Any]
_WORDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    Table: "a table",
}


def read_table(kind: type[S], values: Table, where: str) -> S:
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    refuse_unknown_keys(values, fields, where)
    for key, field in fields.items():
        if field.required and values.get(key) in (None, "", []):
            raise InputError(f"{where}: {key} is missing or empty", "add it")
    return kind(**{key: read_value(fields[key].type, values, key, where) for key in values})


def read_value(kind: Any, values: Table, key: str, where: str) -> Any:
    """One value stands for a list of one."""
    value = values[key]
    lone = get_origin(kind) is list and not isinstance(value, list)
    try:
        return msgspec.convert([value] if lone else value, kind)
    except msgspec.ValidationError as error:
        wanted = " or ".join(dict.fromkeys(_words(kind)))
        raise InputError(f"{where}: {key} holds {value!r}", f"give {wanted}") from error


@contextlib.contextmanager
def located(where: str) -> Iterator[None]:
    """Put the place before any error in a value."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error.cause}", error.remedy) from error


def _words(kind: Any) -> list[str]:
    return [_WORDS[kind]] if kind in _WORDS else [w for one in get_args(kind) for w in _words(one)]
