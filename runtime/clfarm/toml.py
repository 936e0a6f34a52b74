"""Reading TOML files as editors save them, with errors that name the file and the key."""

import difflib
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from clfarm.errors import InputError
from clfarm.text import decode


def read_toml(path: Path, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(path.read_bytes()), parse_float=parse_float)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "check the path") from error
    except tomllib.TOMLDecodeError as error:
        remedy = "correct that line"
        if "\\" in str(error) or "hex value" in str(error):
            remedy = "write Windows paths with / or in 'single quotes'"
        raise InputError(f"{path} is not valid TOML: {error}", remedy) from error


def refuse_unknown_keys(table: Mapping[str, Any], known: Collection[str], where: str) -> None:
    for key in table:
        if key not in known:
            nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)[0]
            raise InputError(
                f"{where}: unknown key {key!r}",
                f"did you mean {nearest!r}? The keys here are {', '.join(known)}",
            )
