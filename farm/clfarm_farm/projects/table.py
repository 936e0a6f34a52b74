"""A table of clfarm.toml, whose values are read with errors that name the file and the key."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from clfarm.errors import InputError
from clfarm.toml import refuse_unknown_keys

T = TypeVar("T")
_KINDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "a table",
}


@dataclass(frozen=True)
class Table:
    values: dict[str, Any]
    where: str

    def allow(self, keys: Collection[str]) -> Table:
        refuse_unknown_keys(self.values, keys, self.where)
        return self

    def get(self, key: str, kind: type[T]) -> T | None:
        return self._checked(key, self.values[key], (kind,)) if key in self.values else None

    def require(self, key: str) -> None:
        if self.values.get(key) in (None, "", []):
            raise InputError(f"{self.where}: {key} is missing or empty", "add it")

    def items(self, key: str, *kinds: type) -> list[Any]:
        """A list; one value stands for a list of one."""
        value = self.values.get(key, [])
        return [self._checked(key, v, kinds) for v in (value if type(value) is list else [value])]

    def table(self, key: str) -> Table:
        return Table(self.get(key, dict) or {}, f"{self.where}, {key}")

    def tables(self, key: str) -> list[Table]:
        found = enumerate(self.items(key, dict), 1)
        return [Table(values, f"{self.where}, {key} {number}") for number, values in found]

    @contextlib.contextmanager
    def reading(self, key: str) -> Iterator[None]:
        """Put the place before any error in a value."""
        try:
            yield
        except InputError as error:
            if error.cause.startswith(self.where):
                raise
            raise InputError(f"{self.where}, {key}: {error.cause}", error.remedy) from error

    def _checked(self, key: str, value: Any, kinds: tuple[type, ...]) -> Any:
        if type(value) in kinds or (type(value) is int and float in kinds):
            return value
        wanted = " or ".join(_KINDS[kind] for kind in kinds)
        raise InputError(f"{self.where}: {key} holds {value!r}", f"give {wanted}")
