"""Fetching one commit of a git repository, without running anything that it holds."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from clfarm.errors import ClfarmError, InputError
from clfarm.system import host
from clfarm.text import one_line
from clfarm.units import format_seconds

_PROTOCOLS = ("https", "http", "ssh", "git", "file")
_FORMS = (
    rf"(?:{'|'.join(_PROTOCOLS)})://(?:[^/\s]*@)?(?!-)(?:[\w.-]*|\[[\w:]+\])(?::\d+)?(?:/.*)?",
    r"(?:\w[\w.-]*@)?\w[\w.-]*:(?![:-]|//)[^@\s]+",
    r"(?:/|[A-Za-z]:\\).*",
)
_SECONDS = 900
_SETTINGS = {"core.hooksPath": os.devnull, "core.fsmonitor": "false", "maintenance.auto": "false"}
# The other GIT_ variables could aim git at another repository, as they do inside a hook.
_INHERITED = (
    r"(?!GIT_|CLFARM_|AWS_).*|GIT_(?:SSH|SSL_|ASKPASS|EXEC_PATH|CONFIG_(?:GLOBAL|\w*SYSTEM)).*"
)
_CREDENTIAL_HELPER = (
    '!f() { printf "username=%s\\npassword=%s\\n" "$FETCH_USER" "$FETCH_PASSWORD"; }; f'
)


class FetchError(ClfarmError):
    """Git could not get the commit."""


class _ShallowFetchError(FetchError):
    """The server cannot send a commit without its history, as over plain HTTP."""


class Commit(NamedTuple):
    id: str
    subject: str


class Repository(msgspec.Struct, frozen=True):
    url: str
    ref: str = "HEAD"

    def __post_init__(self) -> None:
        if not self.url.isprintable() or not any(re.fullmatch(form, self.url) for form in _FORMS):
            raise InputError(
                f"{self.shown!r} is not a git URL or folder",
                "write https://HOST/PATH, USER@HOST:PATH or a repository's path",
            )
        if not re.fullmatch(r"\w[^\s:*?\[\\^~]*", self.ref) or not self.ref.isprintable():
            raise InputError(f"{self.ref!r} is not a ref", "name a branch, a tag or a commit")

    @property
    def shown(self) -> str:
        return re.sub(r"(?<=://).*@|^[^/:]*:(?!//).*@|\?.*", "", self.url)

    def fetch(self, tree: Path) -> Commit:
        """Check the ref out into an empty folder. Git's own files go beside it, never inside."""
        place = {"GIT_DIR": f"{tree}.git"}
        # The user's settings are for reaching the host. With none, no filter is defined.
        sealed = place | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self._git(["init", "--bare", "--template="], sealed)
        settings, variables = self._remote()
        fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]
        try:
            self._git([*fetch, "--depth=1", "origin", self.ref], place | variables, settings)
        except _ShallowFetchError:
            self._git([*fetch, "origin", self.ref], place | variables, settings)
        said = self._git(["log", "-1", "--format=%H %s", "FETCH_HEAD^{commit}"], sealed)
        commit, _, subject = said.strip().partition(" ")
        self._git(["read-tree", "--reset", "-u", commit], sealed | {"GIT_WORK_TREE": str(tree)})
        return Commit(commit, subject[:200])

    def _remote(self) -> tuple[dict[str, str], dict[str, str]]:
        """Settings and variables that name the remote, with no credentials in any command line."""
        match = re.fullmatch(r"(https?://)([^/]*)@([^/]*)(.*)", self.url)
        if not match:
            return {"remote.origin.url": self.url}, {}
        scheme, credentials, site, path = match.groups()
        user, _, password = map(unquote, credentials.partition(":"))
        # An empty helper drops the user's own, which would save the password.
        settings = {"remote.origin.url": scheme + site + path, "credential.helper": ""}
        settings[f"credential.{scheme}{site}.helper"] = _CREDENTIAL_HELPER
        return settings, {"FETCH_USER": user, "FETCH_PASSWORD": password}

    def _git(
        self,
        words: list[str],
        variables: Mapping[str, str],
        settings: Mapping[str, str] | None = None,
    ) -> str:
        environment = _environment({**_SETTINGS, **(settings or {})}) | dict(variables)
        failed = f"cannot fetch {self.ref} of {self.shown}"
        try:
            # In a session of its own, neither git nor ssh has a terminal to ask at.
            process = subprocess.Popen(
                ["git", *words],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise FetchError(f"{failed}: {error.strerror}", "install git") from error
        with process:
            try:
                output, errors = process.communicate(timeout=_SECONDS)
            except subprocess.TimeoutExpired:
                raise FetchError(
                    f"{failed} in {format_seconds(_SECONDS)}",
                    "check that this machine can reach the repository",
                ) from None
            finally:
                if process.returncode is None:
                    host.kill_session(process)
        if process.returncode:
            said = " ".join(self._without_secrets(errors).partition("\n\n")[0].split())
            # Git has one exit status for every failure.
            raise (_ShallowFetchError if "shallow" in said else FetchError)(
                f"{failed}: {one_line(said[:500]).removeprefix('fatal: ').rstrip('.')}",
                "check the URL and the ref, and that this machine may read them",
            )
        return output

    def _without_secrets(self, text: str) -> str:
        """A server's own message may repeat them anywhere."""
        match = re.search(r"https?://(?:[^:@/]*:)?([^/]+)@|\?(.+)", self.url)
        if secret := match and (match[1] or match[2]):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
        return text


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    environment = {n: v for n, v in os.environ.items() if re.fullmatch(_INHERITED, n)}
    environment |= {"GIT_ALLOW_PROTOCOL": ":".join(_PROTOCOLS), "GIT_TERMINAL_PROMPT": "0"}
    environment |= {"GIT_CONFIG_COUNT": str(len(settings)), "LC_ALL": "C"}
    for number, (name, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
    return environment
