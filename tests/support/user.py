"""Someone at a terminal: a working folder, a home of their own, and one driver at a time."""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import drivers
from tests.support.farm import clean_environment

APPLICATION = Path(__file__).with_name("application.py")
_CACHES = ("POCL_CACHE_DIR", "MESA_SHADER_CACHE_DIR", "CUDA_CACHE_PATH")


class User:
    def __init__(self, folder, variables=None):
        self.root = folder
        self.folder = folder / "work"
        self.home = folder / "home"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.variables = dict(variables or {})
        self.driver = "pocl"

    def use(self, driver):
        """Have this driver from now on; skips the test if the machine lacks it."""
        drivers.need(driver)
        self.driver = driver
        return self

    def write(self, files):
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def copy_to(self, folder):
        """Another user, with this one's files, installed binaries, driver and variables."""
        other = User(folder, self.variables).use(self.driver)
        shutil.copytree(self.folder, other.folder, dirs_exist_ok=True)
        shutil.copytree(self.home, other.home)
        return other

    def environment(self, **more):
        """With empty driver caches, in a new folder that `self.caches` then names."""
        self.caches = Path(tempfile.mkdtemp(prefix="caches-", dir=self.root))
        return {
            **clean_environment(),
            **drivers.variables(self.root, self.driver),
            **{name: str(self.caches / name) for name in _CACHES},
            "XDG_CACHE_HOME": str(self.root / "cache"),
            "CLFARM_HOME": str(self.home),
            **self.variables,
            **more,
        }

    def run(self, *command, status=0, env=None):
        """Run a command, and check its exit status unless that is None."""
        ran = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment(**(env or {})),
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
        assert status in (None, ran.returncode), f"{ran.returncode}\n{ran.stdout}\n{ran.stderr}"
        return ran

    def clfarm(self, *arguments, **options):
        ran = self.run(sys.executable, "-m", "clfarm_cli", *arguments, **options)
        assert "Traceback" not in ran.stderr, ran.stderr
        return ran

    def start(self, *arguments):
        """`clfarm` in the background."""
        return subprocess.Popen(
            [sys.executable, "-m", "clfarm_cli", *map(str, arguments)],
            cwd=self.folder,
            env=self.environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A pytest that was started in the background ignores Ctrl-C, and so would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def json(self, *arguments, **options):
        return json.loads(self.clfarm(*arguments, "--json", **options).stdout)

    def submit(self, *arguments, **options):
        """The builds of a submission to this user's driver."""
        device = drivers.selector(self.driver)
        return self.json("submit", *arguments, "--device", device, **options)["builds"]

    def python(self, code, **options):
        return self.run(sys.executable, "-c", code, **options)

    def application(self, source="k.cl", options=(), *, env=None, status=0, **launch):
        """Build through `clfarm.build`, launch kernel `k`, and return what application.py saw."""
        order = json.dumps({"source": source, "options": list(options), **launch})
        ran = self.run(sys.executable, APPLICATION, order, env=env, status=status)
        return json.loads(ran.stdout) if ran.returncode == 0 else ran
