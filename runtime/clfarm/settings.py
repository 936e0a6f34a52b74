"""Settings: `CLFARM_*` variables first, then the user's config file, then the defaults."""

import contextlib
import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from clfarm.errors import InputError

KEYS = (
    "home",
    "tools",
    "path",
    "redis_url",
    "s3_url",
    "url",
    "token",
    "wait",
    "log",
    "require_prebuilt",
    "specialize",
    "families",
    "ptxas",
    "kept_size",
    "lease_seconds",
    "idle_seconds",
    "fetch_seconds",
    "stall_seconds",
    "check_seconds",
)
# A secret, so it is no key of the config file, and no process of the farm inherits it.
SIGNING_KEY = "CLFARM_SIGNING_KEY"
# Each CLFARM_PUBLISH_NAME stands for AWS_NAME where releases are written. No worker inherits these.
PUBLISH_PREFIX = "CLFARM_PUBLISH_"


class Setting(NamedTuple):
    value: str
    origin: str


def config_file() -> Path:
    if named := os.environ.get("CLFARM_CONFIG"):
        return Path(named)
    try:
        return _user_folder("config", "CLFARM_CONFIG") / "config.toml"
    except InputError:
        return Path(os.devnull)


def find(key: str) -> Setting | None:
    """The value of a setting and where it came from, or None if it has its default."""
    variable = f"CLFARM_{key.upper()}"
    if value := os.environ.get(variable):
        return Setting(value, variable)
    path = config_file()
    if not os.path.isfile(path):
        return None
    from clfarm.toml import read_toml, refuse_unknown_keys

    table = read_toml(path)
    refuse_unknown_keys(table, KEYS, str(path))
    found = table.get(key, "")
    if not isinstance(found, str | int | float):
        raise InputError(f"{path}: {key} is not text", f'write {key} = "..."')
    return None if found == "" else Setting(str(found), str(path))


def value(key: str) -> str | None:
    setting = find(key)
    return setting.value if setting else None


def enabled(key: str, *, default: bool = False) -> bool:
    """These are read inside applications, which a broken config file must not stop."""
    try:
        return (value(key) or str(default)).lower() not in ("0", "false", "no", "off")
    except InputError:
        return default


def seconds(key: str, default: float, *, least: float = 0.001) -> float:
    if (setting := find(key)) is None:
        return default
    with contextlib.suppress(ValueError):
        if least <= (number := float(setting.value)) < 1e9:
            return number
    raise InputError(
        f"{setting.origin}: {setting.value!r} is not a time for {key}",
        f"write a number of seconds, from {least:g} up, such as {default:g}",
    )


def home() -> Path:
    """The folder of the local farm's data and of installed binaries."""
    if named := value("home"):
        return _absolute(named)
    return _user_folder("data", "CLFARM_HOME")


def tools() -> Path:
    """The folder of the downloaded servers, driver and assemblers."""
    if named := value("tools"):
        return _absolute(named)
    return _user_folder("cache", "CLFARM_TOOLS") / "tools"


def _user_folder(kind: str, variable: str) -> Path:
    return _platform_folder(
        kind, variable, os.getenv("HOME"), os.getenv(f"XDG_{kind.upper()}_HOME")
    )


@lru_cache(16)
def _platform_folder(kind: str, variable: str, *valid_for: str | None) -> Path:
    """Every setting that has no variable asks for it, and a fetch reads eight."""
    import platformdirs

    try:
        return Path(getattr(platformdirs, f"user_{kind}_dir")("clfarm", appauthor=False))
    except RuntimeError as error:
        raise InputError("this user has no home folder", f"set HOME or {variable}") from error


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
