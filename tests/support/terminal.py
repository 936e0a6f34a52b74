"""`clfarm` in the test's own process, where a new process would prove nothing more."""

import json
import os
import sys
from typing import NamedTuple

import pytest

from clfarm.errors import ClfarmError
from clfarm_cli.app import assemble


class Ran(NamedTuple):
    status: int
    stdout: str
    stderr: str


class Terminal:
    """Runs commands as a `User`, with pytest's `capsysbinary`."""

    def __init__(self, capture):
        self._capture = capture

    def clfarm(self, user, *arguments, status=0):
        environment = user.environment()
        with pytest.MonkeyPatch.context() as patch:
            for name in os.environ.keys() - environment.keys():
                patch.delenv(name)
            for name, value in environment.items():
                patch.setenv(name, value)
            patch.chdir(user.folder)
            self._capture.readouterr()
            try:
                assemble(arguments[0])(list(map(str, arguments)), prog_name="clfarm")
            except SystemExit as ending:
                code = ending.code
            except ClfarmError as error:
                print(f"clfarm: {error}", file=sys.stderr)
                code = error.exit_status
        ran = Ran(code, *(data.decode("latin-1") for data in self._capture.readouterr()))
        assert status in (None, ran.status), ran
        return ran

    def json(self, user, *arguments, **options):
        return json.loads(self.clfarm(user, *arguments, "--json", **options).stdout)
