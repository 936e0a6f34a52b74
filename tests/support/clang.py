"""What Clang's preprocessor makes of a program, where it lies and once it is laid out."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from clfarm.programs.portable_layout import lay_out
from clfarm.programs.snapshot import Snapshot
from clfarm.text import exact_text

CLANG = shutil.which("clang-15") or shutil.which("clang")
needs_clang = pytest.mark.skipif(not CLANG, reason="this machine has no clang")


def preprocess(folder: Path, *arguments: str | Path | bytes, source: bytes = b"") -> str | None:
    """The tokens, with a space between them, or None if Clang fails."""
    assert CLANG
    command = [CLANG, "-x", "cl", "-cl-no-stdinc", "-nostdinc", "-w", "-E", "-P", *arguments]
    ran = subprocess.run(command, cwd=folder, input=source, capture_output=True)
    tokens = re.findall(r'"[^"\n]*"|\w+|\S', exact_text(ran.stdout))
    return None if ran.returncode else " ".join(tokens)


def preprocess_laid_out(snapshot: Snapshot, folder: Path) -> str | None:
    folder.mkdir()
    given = lay_out(snapshot, folder)
    return preprocess(folder, *given.options.split(), "-", source=given.source)
