"""NVIDIA's assembler: the pinned versions, and what a version can do."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

from clfarm import settings
from clfarm.devices.drivers.nvidia_families import ARCHITECTURES
from clfarm.errors import FarmError, InputError
from clfarm.files import FileLock
from clfarm.text import without_secrets

_IN_PACKAGE = "nvidia/cuda_nvcc/bin/ptxas"
# So that a queue of jobs fails at once on a machine with no network, and not one timeout each.
_RETRY_SECONDS = 60
_failures: dict[str, tuple[float, FarmError]] = {}


class Ptxas(NamedTuple):
    version: str
    architectures: frozenset[int]
    executable: str = ""


class _Package(NamedTuple):
    """One of NVIDIA's own on PyPI, with the hashes of its Linux wheels."""

    name: str
    newest_architecture: int
    sha256: tuple[str, ...]


# Code from 11.8 runs from driver 450 on. 12.8 is the first that knows Blackwell.
PINNED = {
    "11.8.89": _Package(
        "nvidia-cuda-nvcc-cu11",
        90,
        (
            "f8e1e995166c884f2f5bf94975d7abb89175363b8712f7f81cd38d0df1b2cd85",
            "3e25894debe6ce87e6dbb99b2311fba6f56c1b647daae2c4e5de537dc5d88876",
            "8a33d735e6c374009dd8f965a26658956d4e98a4916e63fca4ac8df7a455c136",
        ),
    ),
    "12.8.93": _Package(
        "nvidia-cuda-nvcc-cu12",
        120,
        (
            "2d6dc36fb7cb5ac9c0b8825bc13d193c35487a315664007287d0126531238011",
            "2b35ada240938d19398119ca596faaf626ba5e729511be9715842a29d112926d",
        ),
    ),
}


def oldest_for_each() -> dict[int, Ptxas]:
    """By architecture. None is downloaded once the user names any, or on Windows."""
    named = [path for path in (settings.value("ptxas") or "").split(os.pathsep) if path]
    found = list(map(_examine, named)) or [
        Ptxas(version, frozenset(n for n in ARCHITECTURES if n <= package.newest_architecture))
        for version, package in PINNED.items()
        if sys.platform == "linux"
    ]
    found.sort(key=lambda one: tuple(map(int, one.version.split("."))), reverse=True)
    best = {number: one for one in found for number in one.architectures}
    return {number: best[number] for number in ARCHITECTURES if number in best}


def downloaded(version: str) -> str:
    """The path of a pinned version. Only the first call on a machine uses the network."""
    if version not in PINNED:
        raise InputError(
            f"clfarm cannot download ptxas {version}",
            "install it, and set CLFARM_PTXAS to its path",
        )
    folder = settings.tools() / f"ptxas-{version}"
    if not folder.exists():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                until, failure = _failures.get(version, (0.0, None))
                if failure and time.monotonic() < until:
                    raise failure
                if not folder.exists():
                    _download(version, folder)
        except OSError as error:
            raise _not_downloaded(version, f"{error.strerror}: {folder.parent}") from error
    return str(folder / "ptxas")


@cache
def ptx_version(executable: str) -> str:
    """The latest that it reads, which only its refusal of a later one tells."""
    said = _ask(executable, "--input-as-string", ".version 99.0\n.target sm_75\n", "-o", os.devnull)
    if not (match := re.search(r"current version is '(\d+\.\d+)'", said)):
        raise _not_ptxas(executable, "it does not say which PTX it reads")
    return match[1]


def _download(version: str, folder: Path) -> None:
    """pip checks the hash, draws the progress bar, and heeds the user's mirror and proxy."""
    package = PINNED[version]
    print(
        f"Downloading NVIDIA's ptxas {version} ({package.name}), once", file=sys.stderr, flush=True
    )
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        hashes = " ".join(f"--hash=sha256:{digest}" for digest in package.sha256)
        (pins := Path(scratch, "pins.txt")).write_text(f"{package.name}=={version} {hashes}\n")
        options = ["--no-deps", "--no-cache-dir", "--require-hashes", "--only-binary=:all:"]
        options += ["--disable-pip-version-check", "--target", f"{scratch}/files", "-r", str(pins)]
        ran = subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, *["-q"] * (not sys.stderr.isatty())],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr.fileno(),
            stderr=subprocess.PIPE,
        )
        if ran.returncode:
            said = ran.stderr.decode(errors="replace")
            errors = re.findall(r"ERROR: (.*)", said) or said.strip().splitlines()[-1:]
            failure = _not_downloaded(
                version, without_secrets(errors[0] if errors else "pip failed")
            )
            _failures[version] = time.monotonic() + _RETRY_SECONDS, failure
            raise failure
        (new := Path(scratch, "new")).mkdir()
        Path(scratch, "files", _IN_PACKAGE).rename(new / "ptxas").chmod(0o755)
        new.rename(folder)


def _examine(named: str) -> Ptxas:
    path = os.path.expanduser(named)
    path = os.path.realpath(shutil.which(path) or path)
    if not (version := re.search(r"(?s)\Aptxas.*, V(\d+\.\d+\.\d+)", _ask(path, "--version"))):
        raise _not_ptxas(named, "--version prints no version")
    known = re.findall(r"'sm_(\d+)'", _ask(path, "--help"))
    return Ptxas(version[1], frozenset(map(int, known)), path)


def _ask(executable: str, *words: str) -> str:
    try:
        ran = subprocess.run([executable, *words], capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _not_ptxas(executable, getattr(error, "strerror", "it does not answer")) from error
    return (ran.stdout + ran.stderr).decode(errors="replace")


def _not_ptxas(path: str, why: str) -> InputError:
    return InputError(
        f"{path} does not run as ptxas: {why}",
        "set CLFARM_PTXAS to the ptxas executable, or unset it so that clfarm downloads ptxas",
    )


def _not_downloaded(version: str, why: str) -> FarmError:
    return FarmError(
        f"cannot download ptxas {version}: {why.rstrip('. ')}",
        "check the worker's network, or start it with CLFARM_PTXAS naming a ptxas",
    )
