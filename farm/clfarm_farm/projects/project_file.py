"""Reading clfarm.toml."""

import glob
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from clfarm.errors import InputError
from clfarm.programs import options
from clfarm.programs.sizes import LocalSize, parse_size
from clfarm.toml import read_toml
from clfarm_farm.builds.family_targets import check_family
from clfarm_farm.builds.request import Requests
from clfarm_farm.projects.nightly_rules import read_rules
from clfarm_farm.projects.project import BuildSettings, Group, Project, Value
from clfarm_farm.projects.table import Table, located, read_table, read_value
from clfarm_farm.projects.trial_tables import read_trial

FILE_NAME = "clfarm.toml"


class _ProjectTable(msgspec.Struct):
    name: str = ""
    program: list[Table] = []
    offline: list[str] = []
    families: list[str] = []
    recording: list[str] = []
    nightly: Table = {}


class _SizesTable(msgspec.Struct, kw_only=True):
    local_sizes: list[str | int] = []


class _SettingsTable(_SizesTable, kw_only=True):
    """A `device` table."""

    include: list[str] = []
    options: str | list[str] = ""
    defines: Table = {}
    expect_failure: list[str | bool] = []
    skip: bool | None = None


class _ProgramTable(_SettingsTable, kw_only=True):
    source: list[str]
    exclude: list[str] = []
    name: str | None = None
    device: Table = {}
    kernel: Table = {}
    trial: list[Table] = []


def load_project(path: Path, check_path: Callable[[str], None] = lambda pattern: None) -> Project:
    """`check_path` sees each source pattern and recording before any folder is listed."""
    top = read_table(_ProjectTable, _with_numbers(read_toml(path, _Number)), str(path))
    folder = Path(os.path.abspath(path)).parent
    groups = tuple(
        _group(values, f"{path}, program {number}", folder, check_path)
        for number, values in enumerate(top.program, 1)
    )
    for name in top.recording:
        check_path(_path(name))
    with located(f"{path}, recording"):
        recordings = tuple(recording(folder / _path(name)) for name in top.recording)
    if not groups and not recordings:
        raise InputError(f"{path} names no program", 'add [[program]] and source = "FILE.cl"')
    rules = read_rules(top.nightly, f"{path}, nightly")
    with located(f"{path}, families"):
        families = tuple(map(check_family, top.families))
    name, offline = top.name or folder.name, tuple(top.offline)
    return Project(name, folder, groups, offline, recordings, rules, families=families)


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


def _group(values: Table, where: str, folder: Path, check_path: Callable[[str], None]) -> Group:
    table = read_table(_ProgramTable, values, where)
    for pattern in (*table.source, *table.exclude):
        check_path(_path(pattern))
    excluded = {path for text in table.exclude for path in _glob(text, folder)}
    sources: dict[Path, None] = {}
    for pattern in table.source:
        if not (found := [path for path in _glob(pattern, folder) if path not in excluded]):
            raise InputError(
                f"{where}: source {pattern!r} matches no file",
                f"give a path or a glob relative to {folder}",
            )
        sources |= dict.fromkeys(found)
    devices, kernels = {}, {}
    for text, own, place in _subtables(table.device, f"{where}, device"):
        devices[text] = _settings(read_table(_SettingsTable, own, place), own, place, folder)
    for text in (value for value in table.expect_failure if isinstance(value, str)):
        devices[text] = BuildSettings(expect_failure=True).over(devices.get(text, BuildSettings()))
    for name, own, place in _subtables(table.kernel, f"{where}, kernel"):
        kernels[name] = _sizes(read_table(_SizesTable, own, place), place)
    trials = tuple(read_trial(one, f"{where}, trial {n}") for n, one in enumerate(table.trial, 1))
    settings = _settings(table, values, where, folder)
    return Group(tuple(sources), settings, table.name, devices, kernels, trials)


def _subtables(values: Table, where: str) -> list[tuple[str, Table, str]]:
    return [(key, read_value(Table, values, key, where), f"{where}, {key}") for key in values]


def _settings(table: _SettingsTable, given: Table, where: str, folder: Path) -> BuildSettings:
    words = []
    for name in map(_path, table.include):
        if not (folder / name).is_dir():
            raise InputError(
                f"{where}: include {name!r} is not a folder", f"give one relative to {folder}"
            )
        words += ["-I", name]
    with located(f"{where}, options"):
        words += options.split(table.options)
        options.check(options.parse(words).arguments)
    return BuildSettings(
        tuple(words),
        {name: _values(table.defines, name, f"{where}, defines") for name in table.defines},
        _sizes(table, where) if "local_sizes" in given else None,
        next((value for value in table.expect_failure if isinstance(value, bool)), None),
        table.skip,
    )


def _values(defines: Table, name: str, where: str) -> tuple[Value, ...]:
    if not (given := read_value(list[str | int | bool], defines, name, where)):
        raise InputError(f"{where}: {name} is an empty list", "give at least one value")
    values = tuple(dict.fromkeys(v if isinstance(v, bool) else str(v) for v in given))
    with located(f"{where}, {name}"):
        options.check([f"-D{name}={value}" for value in values])
    return values


def _sizes(table: _SizesTable, where: str) -> tuple[LocalSize, ...]:
    with located(f"{where}, local_sizes"):
        return tuple(sorted(set(map(parse_size, table.local_sizes))))


def _glob(pattern: str, folder: Path) -> list[Path]:
    pattern = _path(pattern)
    if os.path.isfile(folder / pattern):
        return [Path(pattern)]
    found = sorted(glob.glob(pattern, root_dir=folder, recursive=True))
    return [Path(name) for name in found if (folder / name).is_file()]


def _path(text: str) -> str:
    return text.replace("\\", "/")
