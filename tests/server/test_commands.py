"""The commands, with only a URL and a token, beside the same with the farm's credentials."""

import json
import re
import shutil
import sys

import pytest

from clfarm_farm.backend.database import key
from clfarm_farm.backend.fetches import note_fetches
from tests.support import drivers
from tests.support.jobs import CARD, announce, serve
from tests.support.kernels import writes
from tests.support.user import User

POCL = ("--device", "pocl")
PROJECT = """
[[program]]
source = "k.cl"
[program.device.oclgrind]
defines = { VALUE = "2.5f" }
[program.device.pocl]
defines = { VALUE = "1.5f" }
[[program.trial]]
kernel = "k"
global_size = 1
arguments = [{ buffer = "float", count = 1 }]
"""


class Pair:
    """Two people in one working folder: one has the credentials, and the other a token."""

    def __init__(self, terminal, server, folder, scope="submit"):
        self.terminal = terminal
        self.owner = User(folder, server.cluster.variables)
        self.guest = server.user(folder, scope)

    def same(self, *arguments, status=0):
        theirs, ours = (
            self.terminal.clfarm(one, *arguments, status=status) for one in (self.owner, self.guest)
        )
        assert without_new_id(ours) == without_new_id(theirs)
        return ours

    def same_install(self, fetcher, *arguments, status=0):
        found, dest = [], self.owner.folder / "dest"
        for one in (self.owner, fetcher):
            shutil.rmtree(dest, ignore_errors=True)
            ran = self.terminal.clfarm(one, "install", *arguments, "--dest", dest, status=status)
            files = (path for path in dest.rglob("*") if path.is_file())
            found.append((ran, {path: path.read_bytes() for path in files}))
        assert found[1] == found[0]
        return found[1]


def without_new_id(ran):
    return [re.sub(r's-[0-9a-f]{18}|"created": [^,]+', "", str(part)) for part in ran]


@pytest.fixture
def pair(terminal, server, tmp_path):
    return Pair(terminal, server, tmp_path)


@pytest.fixture
def idle_pair(terminal, idle_server, tmp_path):
    announce(idle_server.cluster.client)
    return Pair(terminal, idle_server, tmp_path)


def test_a_build_and_a_compile_error_read_the_same(pair, terminal, server):
    mesa = ("--device", pair.owner.use("mesa").driver)
    good = writes("VALUE", '#include "v.h"\n')
    files = {"k.cl": good, "twin.cl": good, "v.h": "#define VALUE 7\n"}
    pair.guest.write(files | {"bad.cl": writes("nothing") + "#warning caf\xe9\n"})
    submit = ("submit", "k.cl", "twin.cl", "bad.cl", *mesa)
    first = terminal.clfarm(pair.guest, *submit, "--json", status=1)
    assert "3 of 3 to build" in first.stderr
    assert re.search(r"^k on .*: ok in ", first.stderr, re.MULTILINE)
    document = json.loads(first.stdout)
    built, _, failed = (one["id"] for one in document["builds"])
    submission = re.search(r"s-[0-9a-f]{18}", first.stderr)[0]

    assert "ok, cached" in pair.same(*submit, status=1).stdout
    for more in ((), ("--json",)):
        pair.same("show", submission, "--wait", *more, status=1)
        pair.same("show", built, *more)
        assert "bad.cl" in pair.same("logs", failed, *more).stdout
        pair.same("cancel", submission, *more)
    assert pair.same("logs", failed, "--raw").stdout
    assert "has no binary" in pair.same("show", failed, "--binary", "none", status=1).stderr
    for name, one in (("theirs", pair.owner), ("ours", pair.guest)):
        terminal.clfarm(one, "show", built, "--binary", name)
    assert (one.folder / "ours").read_bytes() == (one.folder / "theirs").read_bytes()

    fetcher = server.user(pair.guest.root, "fetch").use("mesa")
    ran, files = pair.same_install(fetcher, "k.cl", "bad.cl", "--require", status=1)
    assert any(document["builds"][0]["program_id"] in path.name for path in files)
    assert "does not compile" in ran.stderr
    install = ("install", "k.cl", "--all-devices", *mesa)
    ran = fetcher.run(sys.executable, "-X", "importtime", "-m", "clfarm_cli", *install)
    modules = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "clfarm_farm.remote.catalog" in modules
    assert not {"fastapi", "boto3", "redis"} & modules


def test_tables_for_each_device_and_trials_that_disagree_read_the_same(pair, terminal):
    drivers.need("oclgrind")
    source = writes(0).replace("int *o", "float *o").replace("= 0", "= VALUE")
    pair.guest.write({"k.cl": source, "clfarm.toml": PROJECT})
    submit = ("submit", *POCL, "--device", "oclgrind")
    assert "differs in 1 of 1 values" in terminal.clfarm(pair.guest, *submit).stdout
    pair.same(*submit)


def test_a_family_is_built_and_installed(pair, terminal, server, farm):
    if not any("pocl:sse2" in one.device.families for one in farm.client.fleet.members()):
        pytest.skip("this machine's PoCL builds for no other family")
    pair.guest.write({"k.cl": writes(3)})
    family = ("--device", "pocl:sse2", "--family", "pocl:sse2")
    (build,) = terminal.json(pair.guest, "submit", "k.cl", *family)["builds"]
    fetcher = server.user(pair.guest.root, "fetch")
    _, files = pair.same_install(fetcher, "k.cl", "--all-devices", "--device", "pocl:sse2")
    assert any(build["program_id"] in path.name for path in files)
    fetcher.variables["POCL_KERNELLIB_NAME"] = "sse2"
    (here,) = terminal.json(fetcher, "install", "k.cl", "--require")["devices"]
    assert here["from_family"] == {"k": "pocl:sse2"}


def test_an_offline_target_is_built_for(pair, terminal):
    drivers.need_offline("amd")
    pair.guest.write({"k.cl": writes(4)})
    submit = ("submit", "k.cl", "--device", "amd:gfx1030", "--offline", "amd:gfx1030")
    assert "amd:gfx1030" in terminal.clfarm(pair.guest, *submit).stdout
    pair.same(*submit)


def test_what_the_farm_lacks_is_built_here_on_request(idle_server, tmp_path):
    fetcher = idle_server.user(tmp_path, "fetch")
    fetcher.use("oclgrind").write({"k.cl": writes(5)})
    ran = fetcher.clfarm("install", "k.cl", "--build-missing")
    assert "1 built here" in ran.stdout
    assert not (fetcher.home / "farm").exists()


def test_the_farm_and_its_refusals_read_the_same(idle_pair, idle_server, terminal):
    pair, farm = idle_pair, idle_server.cluster.client
    project = '[[program]]\nsource = "k.cl"\n[program.device.misspelt]\nskip = true\n'
    pair.guest.write({"k.cl": writes(1), "clfarm.toml": project})
    assert "device.misspelt matches no device" in pair.same("submit", "--no-wait").stderr
    for more in ((), ("--json",)):
        pair.same("devices", *more)
        assert "lookups" not in pair.same("status", *more).stdout
    pair.same("status", "--prometheus")
    note_fetches(farm, (), hits=2, misses=1, seconds=3.0)
    assert "Applications' lookups: 2 hits, 1 miss; 3" in pair.same("status").stdout
    pair.same("submit", "--device", "no such card", status=3)
    pair.same("submit", "--family", "nvidia", status=3)
    pair.same("submit", "--offline", "nonsense", status=2)
    for command in ("show", "logs", "cancel"):
        pair.same(command, "b-" + "0" * 18, status=2)
        pair.same(command, "../status", status=2)
    ran = terminal.clfarm(pair.guest, "devices", "--retire", CARD.queue[:8], status=3)
    assert "CLFARM_REDIS_URL" in ran.stderr


def test_an_install_counts_as_a_use_and_a_damaged_binary_is_only_missing(
    idle_pair, idle_server, terminal
):
    farm, fetcher = idle_server.cluster.client, idle_server.user(idle_pair.guest.root, "fetch")
    fetcher.write({"k.cl": writes(1), "other.cl": writes(2)})
    terminal.clfarm(idle_pair.guest, "submit", "k.cl", "other.cl", "--no-wait")
    builds = [serve(farm), serve(farm)]
    farm.store.bucket.put(f"blobs/{builds[0].binary.sha256}", b"damaged")
    (card,) = terminal.json(fetcher, "install", "k.cl", "other.cl", "--all-devices")["devices"]
    assert card["installed"] == [builds[1].name]
    assert "damaged or missing" in card["missing"][builds[0].name]
    assert f"{CARD.queue}:{builds[1].program_id}" in farm.redis.zrange(key("fetched"), 0, -1)


def test_sources_are_sent_only_for_what_must_be_compiled(idle_pair, idle_server, terminal):
    pair, farm = idle_pair, idle_server.cluster.client
    pair.guest.write({"large.cl": writes(1, f"// {'x' * 2**22}\n"), "k.cl": writes(2)})
    submit = ("submit", "large.cl", "k.cl", "--no-wait")
    refusal = terminal.clfarm(pair.guest, *submit, status=3).stderr
    assert re.search("over the server's limit of 4.*--max-request", refusal)
    assert farm.jobs.pending() == 0
    terminal.clfarm(pair.owner, "submit", "large.cl", "--no-wait")
    serve(farm)
    builds = terminal.json(pair.guest, *submit)["builds"]
    assert [one["status"] for one in builds] == ["ok", "queued"]
    terminal.clfarm(pair.guest, *submit, "--rebuild", status=3)


def test_a_token_has_a_limit_on_its_jobs(idle_server, terminal, tmp_path):
    announce(farm := idle_server.cluster.client)
    guest = idle_server.user(tmp_path, "submit", jobs=1)
    guest.write({"a.cl": writes(1), "b.cl": writes(2)})
    terminal.clfarm(guest, "submit", "a.cl", "--no-wait")
    ran = terminal.clfarm(guest, "submit", "b.cl", "--no-wait", status=3)
    assert "may have 1 jobs queued or running" in ran.stderr
    serve(farm)
    terminal.clfarm(guest, "submit", "b.cl", "--no-wait")


def test_a_token_cancels_only_what_it_submitted(idle_pair, idle_server, terminal):
    guest, other = idle_pair.guest, idle_server.user(idle_pair.guest.root, "submit")
    guest.write({"k.cl": writes(1)})

    def submit(user):
        ran = terminal.clfarm(user, "submit", "k.cl", "--no-wait")
        return [re.search(rf"{kind}-[0-9a-f]{{18}}", ran.stdout)[0] for kind in "sb"]

    submission, build = submit(guest)
    for identifier in (submission, build):
        assert "did not submit" in terminal.clfarm(other, "cancel", identifier, status=3).stderr
    owners, _ = submit(idle_pair.owner)
    terminal.clfarm(guest, "cancel", owners, status=3)
    assert terminal.json(guest, "cancel", build)["wanted"] == [build]
    terminal.clfarm(idle_pair.owner, "cancel", owners)
    assert terminal.json(guest, "cancel", build)["cancelled"] == [build]
