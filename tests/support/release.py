"""A release written without a farm, and a web server on loopback that can be told to misbehave."""

import contextlib
import functools
import http.server
import os
import threading

from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.release.lock_file import LockFile
from clfarm.devices.fingerprint import Fingerprint
from clfarm.hashing import sha256
from clfarm.programs.summary import Summary
from clfarm_farm.releases.destination import open_destination
from clfarm_farm.releases.signing_key import SigningKey
from clfarm_farm.releases.writer import Writer
from tests.support.user import User

CARD = Fingerprint({"platform": "Vendor", "device": "Card", "driver": "1.0"})


def new_key():
    return SigningKey(f"clfarm-key-1:{os.urandom(32).hex()}", "the test")


class MadeRelease:
    """Its binaries are random bytes, which will do, as installing never loads one."""

    def __init__(self, folder, url, programs=3, size=2000, fingerprint=CARD):
        self.site, self.lock_file, self.key = folder / "site", folder / "clfarm.lock", new_key()
        self.fingerprint = fingerprint
        names = {sha256(b"%d" % number): f"p{number}" for number in range(programs)}
        self.lock = LockFile(os.urandom(16).hex(), url, self.key.public, names)
        self.lock.write(self.lock_file)
        self.writer = Writer(open_destination(str(self.site)), self.lock, self.key)
        self.index = self.site / self.lock.release / f"{fingerprint.id}.json"
        self.entries = [self.put(program_id, os.urandom(size)) for program_id in names]
        self.sign(self.entries)

    def put(self, program_id, code):
        label = Label(self.lock.programs[program_id], Summary("k", [], []), 2.0, sha256(code))
        return self.writer.put_binary(program_id, label, Binary(code, b"extras"))

    def sign(self, entries):
        self.writer.put_index(self.fingerprint, entries, {})
        self.writer.put_listing()


class _Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.requests.append(self.path)
        if not self.server.intercept(self):
            super().do_GET()

    do_POST = do_GET

    def refuse(self, status, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        return True

    def stall(self):
        self.server.stopping.wait()
        self.close_connection = True
        return True

    def log_message(self, *arguments):
        pass


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""


@contextlib.contextmanager
def serve(folder, tls=None):
    """`intercept` sees each request first, and returns true if it has answered."""
    with _Server(("127.0.0.1", 0), functools.partial(_Handler, directory=folder)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        server.requests, server.stopping = [], threading.Event()
        server.intercept = lambda request: False
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()


def publish(user, *arguments, to="../site", device=None, **options):
    url = ("--url", user.root / "site", "--device", device or user.driver)
    if options.get("status"):
        return user.clfarm("publish", "--to", to, *url, *arguments, **options).stderr
    return user.json("publish", "--to", to, *url, *arguments, **options)


def customer(user, *shipped):
    """Someone with no farm and an empty home, who has the lock and these files."""
    other = User(user.root / f"customer-{os.urandom(4).hex()}", {"no_proxy": "127.0.0.1"})
    other.write({name: (user.folder / name).read_bytes() for name in ("clfarm.lock", *shipped)})
    return other.use(user.driver)
