"""A real `clfarm serve` for tests, and plain HTTP requests to it."""

import os
import re
import subprocess
import sys

import urllib3

from clfarm_farm.backend.tokens import DEFAULT_JOBS, DEFAULT_RATE, Tokens
from tests.support.farm import clean_environment, eventually
from tests.support.user import User

# So that no test depends on how busy the machine is.
PATIENT = {"CLFARM_FETCH_SECONDS": "60"}


class Server:
    def __init__(self, cluster, *arguments):
        self.cluster, self.arguments = cluster, arguments
        self.log = cluster.folder / f"server-{os.urandom(4).hex()}.log"
        self.port = 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    def start(self):
        """Started again, it has the same port."""
        listen = ("--listen", f"127.0.0.1:{self.port}")
        with self.log.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "clfarm_cli", "serve", *listen, *map(str, self.arguments)],
                env=clean_environment() | self.cluster.variables,
                stdout=output,
                stderr=output,
            )

        def listening():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"on (https?://\S+:(\d+))\n", self.log.read_text())

        match = eventually(listening)
        self.url, self.port = match[1], int(match[2])
        return self

    def token(self, scope, name=None, lasts=None, rate=DEFAULT_RATE, jobs=DEFAULT_JOBS):
        name = name or f"{scope}-{os.urandom(4).hex()}"
        return Tokens(self.cluster.client).create(name, scope, lasts, rate, jobs).text

    def variables(self, scope, **token):
        return {"CLFARM_URL": self.url, "CLFARM_TOKEN": self.token(scope, **token), **PATIENT}

    def user(self, folder, scope, **token):
        """Someone who has only the URL and a token."""
        return User(folder, self.variables(scope, **token))

    def request(self, method, path, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers |= options.pop("headers", {})
        return urllib3.request(
            method, self.url + path, headers=headers, retries=False, timeout=120, **options
        )
