"""Giving orders to application.c, which runs with AddressSanitizer and UBSan."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
from typing import NamedTuple

from tests.support import drivers

THREADS = 8
# The drivers leak, so only what clfarm's own code allocated counts. NVIDIA's needs the gap, and
# PoCL 7.1 copies a string onto itself.
_SANITIZER = "use_sigaltstack=0:protect_shadow_gap=0:detect_leaks={:d}:replace_str={:d}"


class Built(NamedTuple):
    kind: str
    value: int
    error: int
    has_program: bool
    program_id: str
    family: str
    reason: str


class Application:
    """One process, whose driver keeps its caches from one build to the next."""

    def __init__(self, program, user, *, leaks=False, **variables):
        self._user, self._errors = user, tempfile.TemporaryFile()  # noqa: SIM115
        sanitizer = {"ASAN_OPTIONS": _SANITIZER.format(leaks, not drivers.pocl_is_downloaded())}
        self._statuses = (0, 1) if leaks else (0,)
        self.process = subprocess.Popen(
            [program],
            env=user.environment(**sanitizer | variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        assert self.wait() in self._statuses or failure, self.stderr
        assert not re.search(r"ERROR: AddressSanitizer|runtime error", self.stderr), self.stderr
        assert re.findall(r"(?m)^ +#1 .*clfarm.*", self.stderr) == []

    def wait(self):
        self.process.communicate()
        self.stderr = self.said()
        self._errors.close()
        return self.process.returncode

    def stop(self):
        self.process.kill()
        self._statuses = (-signal.SIGKILL,)

    def said(self):
        return os.pread(self._errors.fileno(), 1 << 26, 0).decode(errors="replace")

    def order(self, action, source="k.cl", options=(), *, folder="", cwd=None):
        """`source` is a file's name, or else bytes."""
        cwd = cwd or self._user.folder
        text = source if isinstance(source, bytes) else (cwd / source).read_bytes()
        options = options if isinstance(options, str) else shlex.join(options)
        texts = action, cwd, text, options, folder
        self.process.stdin.write(b"".join(os.fsencode(one) + b"\0" for one in texts))
        self.process.stdin.flush()

    def answer(self):
        line = self.process.stdout.readline().decode(errors="replace")
        assert line, self.said()
        kind, value, error, has_program, *texts = line.removesuffix("\n").split("\t")
        return Built(kind, int(value), int(error), has_program == "1", *texts)

    def run(self, *what, action="launch", **where):
        self.order(action, *what, **where)
        return self.answer()
