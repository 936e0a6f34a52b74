"""Reading clfarm.toml."""

from __future__ import annotations

import glob
import os
from pathlib import Path
from typing import Any, NamedTuple

from clfarm.errors import InputError
from clfarm.programs import options
from clfarm.programs.sizes import LocalSize, parse_size
from clfarm.toml import read_toml
from clfarm_farm.builds.request import Requests
from clfarm_farm.projects.nightly_rules import read_rules
from clfarm_farm.projects.project import BuildSettings, Group, Project, Value
from clfarm_farm.projects.table import Table
from clfarm_farm.projects.trial_tables import read_trial

FILE_NAME = "clfarm.toml"
_PROJECT_KEYS = ("name", "program", "offline", "recording", "nightly")
_SETTINGS_KEYS = ("include", "options", "defines", "local_sizes", "expect_failure", "skip")
_PROGRAM_KEYS = ("source", "exclude", "name", *_SETTINGS_KEYS, "device", "kernel", "trial")


def load_project(path: Path) -> Project:
    top = Table(_with_numbers(read_toml(path, _Number)), str(path)).allow(_PROJECT_KEYS)
    folder = Path(os.path.abspath(path)).parent
    groups = tuple(_group(table, folder) for table in top.tables("program"))
    with top.reading("recording"):
        recordings = tuple(recording(folder / _path(name)) for name in top.items("recording", str))
    if not groups and not recordings:
        raise InputError(f"{path} names no program", 'add [[program]] and source = "FILE.cl"')
    name = top.get("name", str) or folder.name
    offline = tuple(top.items("offline", str))
    return Project(name, folder, groups, offline, recordings, read_rules(top.table("nightly")))


class _Number(NamedTuple):
    written: str


def _with_numbers(value: Any, as_written: bool = False) -> Any:
    """A define keeps its spelling, since `1e-5` and `1e-05` would be two programs."""
    if isinstance(value, _Number):
        return value.written.replace("_", "") if as_written else float(value.written)
    if isinstance(value, dict):
        return {k: _with_numbers(v, as_written or k == "defines") for k, v in value.items()}
    return [_with_numbers(v, as_written) for v in value] if isinstance(value, list) else value


def recording(folder: Path) -> Requests:
    from clfarm_farm.projects.recorded_requests import recorded_requests

    return recorded_requests(folder)


def _group(table: Table, folder: Path) -> Group:
    table.allow(_PROGRAM_KEYS).require("source")
    excluded = {path for text in table.items("exclude", str) for path in _glob(text, folder)}
    sources: dict[Path, None] = {}
    for pattern in table.items("source", str):
        if not (found := [path for path in _glob(pattern, folder) if path not in excluded]):
            raise InputError(
                f"{table.where}: source {pattern!r} matches no file",
                f"give a path or a glob relative to {folder}",
            )
        sources |= dict.fromkeys(found)
    devices, kernels = table.table("device"), table.table("kernel")
    tables = {
        text: _settings(devices.table(text).allow(_SETTINGS_KEYS), folder)
        for text in devices.values
    }
    for text in table.items("expect_failure", str, bool):
        if isinstance(text, str):
            tables[text] = BuildSettings(expect_failure=True).over(
                tables.get(text, BuildSettings())
            )
    return Group(
        tuple(sources),
        _settings(table, folder),
        table.get("name", str),
        tables,
        {name: _sizes(kernels.table(name).allow(["local_sizes"])) for name in kernels.values},
        tuple(map(read_trial, table.tables("trial"))),
    )


def _settings(table: Table, folder: Path) -> BuildSettings:
    words = []
    for name in map(_path, table.items("include", str)):
        if not (folder / name).is_dir():
            raise InputError(
                f"{table.where}: include {name!r} is not a folder", f"give one relative to {folder}"
            )
        words += ["-I", name]
    with table.reading("options"):
        given = table.items("options", str)
        words += options.split(given[0] if type(table.values.get("options")) is str else given)
        options.check(options.parse(words).arguments)
    defines = table.table("defines")
    expected = table.items("expect_failure", str, bool)
    return BuildSettings(
        tuple(words),
        {name: _values(defines, name) for name in defines.values},
        _sizes(table) if "local_sizes" in table.values else None,
        next((value for value in expected if isinstance(value, bool)), None),
        table.get("skip", bool),
    )


def _values(defines: Table, name: str) -> tuple[Value, ...]:
    given = defines.items(name, str, int, bool)
    if not given:
        raise InputError(f"{defines.where}: {name} is an empty list", "give at least one value")
    values = tuple(dict.fromkeys(v if isinstance(v, bool) else str(v) for v in given))
    with defines.reading(name):
        options.check([f"-D{name}={value}" for value in values])
    return values


def _sizes(table: Table) -> tuple[LocalSize, ...]:
    with table.reading("local_sizes"):
        return tuple(sorted(set(map(parse_size, table.items("local_sizes", str, int)))))


def _glob(pattern: str, folder: Path) -> list[Path]:
    pattern = _path(pattern)
    if os.path.isfile(folder / pattern):
        return [Path(pattern)]
    found = sorted(glob.glob(pattern, root_dir=folder, recursive=True))
    return [Path(name) for name in found if (folder / name).is_file()]


def _path(text: str) -> str:
    return text.replace("\\", "/")
