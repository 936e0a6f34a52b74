"""Commands in surroundings that are not a developer's terminal."""

import shlex
import stat
import sys

import pytest

from tests.support.disks import fill, small_disk
from tests.support.kernels import writes
from tests.support.user import User

CLFARM = f"{shlex.quote(sys.executable)} -m clfarm_cli"
PUBLISH = ("publish", "k.cl", "--device", "oclgrind", "--to", "public/site")


@pytest.fixture
def author(user):
    user.use("oclgrind").write({"k.cl": writes(1)})
    return user


@pytest.mark.parametrize(
    "command", ["devices", "status --json", "submit k.cl --device oclgrind", "installed", "--help"]
)
def test_a_command_works_with_its_output_closed(author, command):
    assert "Traceback" not in author.run("sh", "-c", f"{CLFARM} {command} >&-").stderr


def test_an_error_keeps_its_status_and_stays_out_of_stdout_with_stderr_closed(author):
    assert author.run("sh", "-c", f"{CLFARM} submit absent.cl 2>&-", status=2).stdout == ""


def test_output_that_cannot_be_written_is_an_error_of_one_line(author):
    said = author.run("sh", "-c", f"{CLFARM} devices >/dev/full", status=2).stderr
    assert said == "clfarm: No space left on device; free some space on that disk\n"


def test_what_is_written_for_others_is_readable_whatever_the_umask(author):
    install = "install --lock clfarm.lock"
    commands = (f"{shlex.join(PUBLISH)} --url public/site", f"{install} --dest opt/app", install)
    author.run("sh", "-ec", "; ".join(["umask 077", *(f"{CLFARM} {one}" for one in commands)]))

    def modes(*roots):
        paths = [path for root in roots for path in (root, *root.rglob("*"))]
        return {stat.filemode(path.stat().st_mode) for path in paths}

    shared = (author.folder / name for name in ("public", "opt", "clfarm.lock"))
    assert modes(*shared) == {"drwxr-xr-x", "-rw-r--r--"}
    assert modes(author.home / "binaries", author.home / "keys") == {"drwx------", "-rw-------"}


def test_credentials_never_reach_a_lock_in_silence(author):
    url = "https://me:TOKEN@example.org/kernels"
    schedule = ("nightly", "add", "n", "--git", "/repository", "--at", "2:00", "--sign-for", "all")
    for command in ((*PUBLISH, "--url"), (*schedule, "--publish-to", "site", "--publish-url")):
        said = author.clfarm(*command, url, status=2).stderr
        assert "holds credentials" in said
        assert "TOKEN" not in said
    assert not (author.folder / "clfarm.lock").exists()
    said = author.clfarm(*PUBLISH, "--url", "https://example.org/kernels?token=TOKEN").stderr
    assert "contains credentials, which everyone who gets that file can read" in said


def test_a_full_disk_is_named_as_the_cause(author, tmp_path):
    author.clfarm(*PUBLISH, "--url", "public/site")
    with small_disk(tmp_path / "disk", "1m") as disk:
        fill(disk)
        said = author.clfarm(*PUBLISH, "--to", disk / "site", status=2).stderr
        assert f"cannot publish to {disk}/site: No space left on device" in said
        # PoCL offers no device where it cannot write its cache.
        full = {"CLFARM_HOME": str(disk / "home"), "POCL_CACHE_DIR": str(disk / "cache")}
        alone = User(tmp_path / "alone", full)
        alone.write({"k.cl": writes(1)})
        for command in (("submit", "k.cl"), ("install", "k.cl", "--build-missing")):
            said = alone.clfarm(*command, status=None).stderr.splitlines()[-1]
            assert "No space left on device" in said
            assert "permissions" not in said


def test_a_local_farm_whose_disk_has_filled_says_so(tmp_path):
    with small_disk(tmp_path / "disk", "48m") as disk:
        user = User(tmp_path, {"CLFARM_HOME": str(disk / "home")})
        user.clfarm("up", "--no-worker")
        user.clfarm("down")
        filler = fill(disk, leaving=32 * 1024)
        try:
            assert "No space left on device" in user.clfarm("up", status=None).stderr
            filler.unlink()
            user.clfarm("up", "--no-worker")
        finally:
            user.clfarm("down")


def test_a_removed_release_keeps_its_files_and_frees_its_builds(own_farm, owner):
    own_farm.start_worker("oclgrind")
    owner.use("oclgrind").write({"k.cl": writes(1)})
    release = owner.json(*PUBLISH, "--url", "public/site")["release"]

    def builds_after_gc():
        for _ in range(2):
            owner.clfarm("gc", "--keep", "0s", "--grace", "0s")
        return owner.json("status")["indexed"]

    assert builds_after_gc() == 1
    (kept,) = owner.json("release", "list")["releases"]
    assert (kept["release"], kept["to"]) == (release, [str(owner.folder / "public/site")])
    assert release in owner.clfarm("release", "list").stdout
    assert "0 releases begin with" in owner.clfarm("release", "remove", "", status=2).stderr
    assert owner.json("release", "remove", release[:8]) == {"removed": release}
    assert (owner.json("release", "list"), builds_after_gc()) == ({"releases": []}, 0)
    assert owner.json("install", "--lock", "clfarm.lock")["devices"][0]["installed"] == ["k"]
