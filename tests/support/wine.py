"""Windows programs under Wine, on what `.ci/wine` has set up."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from clfarm import settings
from clfarm.hashing import sha256
from tests.support import drivers
from tests.support.farm import clean_environment, eventually
from tests.support.user import User

ROOT = Path(__file__).resolve().parents[2]
COMPILER = "x86_64-w64-mingw32-gcc"
VENDORS_KEY = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors"
DEVICE = drivers.selector("intel")
NO_NETWORK = ["unshare", "--user", "--map-current-user", "--net"]
_KEPT = ("PATH", "HOME", "USER", "LOGNAME")
_RECIPE = (
    ".ci/wine",
    ".ci/windows-python.linux-x86_64.txt",
    ".ci/intel-runtime.txt",
    "pyproject.toml",
)
FOLDER = settings.tools() / "wine"
READY = FOLDER / f"ready-{sha256(b''.join((ROOT / name).read_bytes() for name in _RECIPE))[:12]}"
PYTHON = FOLDER / "python" / "python.exe"
LOADER = FOLDER / "intel" / "OpenCL.dll"


def missing_program():
    return next((name for name in ("wine", COMPILER) if not shutil.which(name)), None)


def why_not():
    if program := missing_program():
        return f"the Windows tests need {program}"
    return None if READY.exists() else "Wine is not set up for the Windows tests; run .ci/wine"


def need():
    if reason := why_not():
        pytest.skip(reason)


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def variables(prefix):
    folders = ("python", "python/Library/bin", "intel")
    return {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        # The desktop would outlive the program that started it, and hold its pipes open.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe,explorer.exe=;opencl=n",
        "WINEPATH": ";".join(windows_path(FOLDER / name) for name in folders),
        "LC_ALL": "C.UTF-8",
    }


class Windows:
    """One machine: a registry, a user's folders and a Wine server of its own."""

    def __init__(self, folder, *, network=True):
        self.prefix, self.temporary = folder / "prefix", folder / "Tèmp dir"
        self._network = network

    def __enter__(self):
        self.temporary.mkdir(parents=True)
        self._make_prefix()
        # Each call of Windows is a message to the server, and waking another core is slow.
        cores = sorted(os.sched_getaffinity(0))
        core = cores[int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % len(cores)]
        self._start = ["taskset", "--cpu-list", str(core)]
        alone = [] if self._network else NO_NETWORK
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command = [*self._start, *alone, "wineserver", "--foreground", "--persistent"]
        self._server = subprocess.Popen(command, env=self.environment(), **quiet)
        eventually(self._listens)
        if alone:
            self._start += ["nsenter", "-U", "-n", "--preserve-credentials", "-t", self._server.pid]
        # The first program starts Wine's services, which would hold its pipes open.
        temporary = (r"HKCU\Environment", "/f", "/d", windows_path(self.temporary))
        for name in ("TEMP", "TMP"):
            command = self.command("reg", "add", *temporary, "/v", name)
            subprocess.run(command, env=self.environment(), check=True, **quiet)
        return self

    def __exit__(self, *exception):
        # The server ends its own programs.
        self._server.send_signal(2)
        self._server.wait(60)

    def command(self, *words):
        return list(map(str, [*self._start, "wine", *words]))

    def environment(self):
        source = (windows_path(ROOT / name) for name in ("runtime", "farm", "workers", "cli"))
        kept = {k: v for k, v in clean_environment().items() if k in _KEPT or k[:4] == "AWS_"}
        return kept | variables(self.prefix) | {"PYTHONPATH": ";".join(source)}

    def processes(self, word):
        """This machine's processes that have the word in their command, as Linux sees them."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                ours = process.environ().get("WINEPREFIX") == str(self.prefix)
                if ours and word in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def _make_prefix(self):
        template = FOLDER / "prefix"
        shutil.copytree(template, self.prefix, symlinks=True, ignore=_large)
        (self.prefix / "drive_c/windows").symlink_to(template / "drive_c/windows")

    def _listens(self):
        assert self._server.poll() is None, "the Wine server did not start"
        server = psutil.Process(self._server.pid)
        return server.name().startswith("wineserver") and Path(server.cwd(), "socket").exists()


def _large(folder, names):
    return ["windows"] if folder.endswith("drive_c") else []


class WindowsUser(User):
    """Their folders have spaces and accents, and their console is not UTF-8."""

    def __init__(self, machine, folder, variables=None):
        super().__init__(folder / "Zoé Ng", variables)
        self.machine, self.driver = machine, "intel"

    def environment(self, **more):
        home = {"CLFARM_HOME": windows_path(self.home)}
        return self.machine.environment() | home | self.variables | more

    def run(self, *command, status=0, env=None):
        ran = subprocess.run(
            self._command(command),
            cwd=self.folder,
            env=self.environment(**(env or {})),
            capture_output=True,
            encoding="cp1252",
            errors="replace",
            stdin=subprocess.DEVNULL,
        )
        assert status in (None, ran.returncode), f"{ran.returncode}\n{ran.stdout}\n{ran.stderr}"
        return ran

    def start_worker(self, cluster, *arguments, env=None):
        """Once it serves. Wine 8 gives Python no file of Linux as stdout, so `cat` writes it."""
        known = {row.name for row in cluster.client.fleet.workers()}
        command = self._command([sys.executable, "-m", "clfarm_cli", "worker", *arguments])
        worker = subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.environment(**(env or {})),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        worker.log = self.root / f"worker-{worker.pid}.log"
        with worker.stdout, worker.log.open("wb") as log:
            worker.copier = subprocess.Popen("cat", stdin=worker.stdout, stdout=log)

        def serving():
            assert worker.poll() is None, worker.log.read_text("cp1252")
            return {row.name for row in cluster.client.fleet.workers()} - known

        (worker.name,) = eventually(serving)
        return worker

    def _command(self, words):
        words = [PYTHON if word == sys.executable else word for word in words]
        return self.machine.command(*(windows_path(w) if isinstance(w, Path) else w for w in words))
