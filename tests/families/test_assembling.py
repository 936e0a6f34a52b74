"""NVIDIA's real assemblers on a real farm, behind a stand-in for the card."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from clfarm import settings
from clfarm.errors import FarmError, InputError
from clfarm.programs.sizes import Sizes
from clfarm_farm.nightly.releasing import signed_devices
from clfarm_workers import drivers
from clfarm_workers.drivers import ptxas
from tests.support import faults
from tests.support.farm import Cluster, eventually
from tests.support.git import GitRepository
from tests.support.kernels import writes
from tests.support.release import publish
from tests.support.shim import shim
from tests.support.user import User

NAMES = [f"nvidia:sm_{n}" for n in (50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120)]


def ptx(instruction="neg.f32"):
    """Kernel `k` with 100 values alive at once, headed as driver 580 heads its own."""
    each = [
        "ld.volatile.global.f32 %f{n}, [%rd0+{at}];",
        f"{instruction} %f{{n}}, %f{{n}}; st.volatile.global.f32 [%rd0+{{at}}], %f{{n}};",
    ]
    lines = [line.format(n=n, at=4 * n) for line in each for n in range(100)]
    return (
        ".version 9.0\n.target sm_90, texmode_independent\n.address_size 64\n"
        ".entry k(.param .u64 .ptr .global .align 4 o) {\n.reg .f32 %f<100>; .reg .b64 %rd<1>;\n"
        "ld.param.u64 %rd0, [o];\n" + "\n".join(lines) + "\nret;\n}\n"
    )


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    if not all((settings.tools() / f"ptxas-{version}").exists() for version in ptxas.PINNED):
        pytest.skip("needs the assemblers that .ci/tools downloads")
    folder = tmp_path_factory.mktemp("card")
    source, output = Path(__file__).with_name("nvidia_stand_in.c"), folder / "shim" / "output.ptx"
    variables = shim(folder, "oclgrind", source, PTX=output)
    output.write_text(ptx())
    with Cluster(folder / "farm") as cluster:
        cluster.output, cluster.card = output, variables
        cluster.start_worker(env=variables)
        yield cluster


@pytest.mark.parametrize("family", ["nvidia:sm_52", "nvidia:sm_90", "nvidia:sm_120"])
def test_a_kernel_that_the_report_leaves_out_gets_its_registers_from_the_cubin(
    card, family, tmp_path
):
    driver = drivers.named("nvidia")
    text = b"\n" + ptx().encode() + b".entry empty() { ret; }\n"
    command, text = driver.assembly(text, family, driver.routes(None)[family])
    (tmp_path / "program.in").write_bytes(text)
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    reported = {
        name: {"registers": r["registers"]} for name, r in driver.resources(log, b"").items()
    }
    assert reported["k"]["registers"] > 100 > reported["empty"]["registers"]
    assert driver.resources("", (tmp_path / "program.out").read_bytes()) == reported


@pytest.fixture
def author(card, tmp_path):
    card.output.write_text(ptx())
    user = User(tmp_path, card.variables)
    user.write({"k.cl": writes(1)})
    user.driver = "nvidia"
    return user


def test_each_architecture_gets_the_oldest_assembler_and_the_drivers_options(author, card):
    own, *free = author.submit("k.cl", "--family", "nvidia")
    assert [build["device"] for build in free] == NAMES
    assert [b["assembler"] for b in free] == ["ptxas 11.8.89"] * 10 + ["ptxas 12.8.93"] * 2
    assert all(build["kernels"][0]["registers"] > 100 for build in free)
    assert [(b["loaded"], bool(b["seconds"]["compile"])) for b in (own, *free)] == [
        (True, True),
        *[(False, False)] * 11,
        (True, False),
    ]
    for build in (free[0], free[-1]):
        assert f"for '{build['device'][7:]}'" in author.clfarm("logs", build["id"]).stdout

    limit = ("--options=-cl-nv-maxrregcount=48", "--local-size", 1024)
    _, held = author.submit("k.cl", "--family", "nvidia:sm_86", *limit)
    assert held["kernels"][0]["registers"] <= 48
    assert held["kernels"][0]["spill_bytes"] > 0
    table = author.clfarm("submit", "k.cl", "--family", "nvidia:sm_86", *limit[1:], status=1).stdout
    assert "registers do not fit; at most 512 (k on nvidia:sm_86)" in table
    assert "note: only assembled, and never run: nvidia:sm_86" in table


@pytest.mark.parametrize(("value", "status"), [(1, 0), (2, 1)])
def test_the_cards_own_architecture_must_pass_the_trials(author, value, status):
    trial = '[[program.trial]]\nkernel = "k"\nglobal_size = 1\n'
    trial += 'arguments = [{buffer = "int", count = 1}]'
    author.write({"k.cl": writes(value), "clfarm.toml": f'[[program]]\nsource = "k.cl"\n{trial}'})
    families = ("--family", "nvidia:sm_90", "--family", "nvidia:sm_120")
    own, assembled, loaded = author.submit(*families, status=status)
    assert [len(build["trials"]) for build in (own, assembled, loaded)] == [1, 0, 1]
    assert ("not the source build's" in str(loaded["problems"])) == bool(status)


@pytest.mark.parametrize("rebuild", [(), ("--rebuild",)])
def test_the_front_end_runs_once_also_where_the_card_itself_is_not_asked_for(author, card, rebuild):
    families = ("--family", "nvidia:sm_50", "--family", "nvidia:sm_86", "--device", "sm_")
    builds = author.json("submit", "k.cl", *families, *rebuild)["builds"]
    seconds = {card.client.store.build(build["id"]).source_seconds for build in builds}
    assert (len(builds), len(seconds)) == (2, 1)


def test_what_one_family_cannot_assemble_is_published_for_the_others(author, card):
    card.output.write_text(ptx("tanh.approx.f32"))
    families = ("--family", "nvidia:sm_70", "--family", "nvidia:sm_75")
    _, old, new = author.submit("k.cl", *families, status=1)
    assert (old["status"], old["phase"], new["status"]) == ("failed", "finish", "ok")
    assert "requires .target sm_75" in old["diagnostics"][0]["message"]
    published = publish(author, "k.cl", *families)
    assert [one["lacking"] for one in published["devices"]] == [
        {},
        {"k": "it does not assemble"},
        {},
    ]
    assert [(one["family"], one["description"]) for one in published["reach"]] == [
        ("nvidia:sm_75", "GeForce GTX 16 and RTX 20, Quadro RTX, T4; driver 450 or later"),
        ("nvidia:sm_120", "GeForce RTX 50, RTX PRO Blackwell; driver 580 or later"),
    ]


def test_a_rebuild_is_assembled_from_the_new_front_end(author, card):
    again = ("k.cl", "--family", "nvidia:sm_70", "--rebuild")
    author.submit(*again)
    card.output.write_text(ptx("tanh.approx.f32"))
    assert [build["status"] for build in author.submit(*again, status=1)] == ["ok", "failed"]


@pytest.mark.parametrize("first", [("--device", "nvidia"), ("--device", "sm_", "--rebuild")])
def test_a_family_that_is_rebuilt_before_the_card_uses_no_earlier_front_end(author, card, first):
    """The earlier one is in the index, or only in the worker's memory."""
    family = ("submit", "k.cl", "--family", "nvidia:sm_70")
    author.clfarm(*family, *first)
    card.output.write_text(ptx("tanh.approx.f32"))
    (build,) = author.json(*family, "--device", "sm_", "--rebuild", status=1)["builds"]
    assert "requires .target sm_75" in build["diagnostics"][0]["message"]


def test_a_family_whose_self_test_fails_on_the_worker_is_not_promised(author):
    """The stand-in loads every assembled binary as `k`, which the self-test is not."""
    place = ("--to", "site", "--url", "site", "--device", "sm_120")
    ran = author.clfarm("publish", "k.cl", *place, "--family", "nvidia:sm_120")
    assert ran.stdout.endswith("The release has binaries for:\n  no device\n")
    assert "nvidia:sm_120 will not be used on other devices of its family" in ran.stderr


def test_signing_for_a_card_signs_for_the_families_that_it_builds(card):
    devices = card.client.fleet.select(families=["nvidia:sm_70"])
    for kind, signed in (("5090", devices), ("pocl", [])):
        assert signed_devices(SimpleNamespace(kinds=[kind]), devices) == signed


def test_a_night_builds_the_projects_families_and_reports_one_that_breaks(author, card, tmp_path):
    repository = GitRepository(tmp_path / "repository")
    project = (
        'families = ["nvidia:sm_70"]\n[[program]]\nsource = "k.cl"\n[nightly]\nthreshold = 1e4\n'
    )
    repository.commit({"clfarm.toml": project, "k.cl": writes(1)})
    author.clfarm("nightly", "add", "demo", "--git", repository.folder, "--at", "03:00")
    first = author.json("nightly", "run", "demo")
    assert [build["device"] for build in first["builds"]] == ["GeForce RTX 5090", "nvidia:sm_70"]
    card.output.write_text(ptx("tanh.approx.f32"))
    repository.commit({"k.cl": writes(2)})
    second = author.json("nightly", "run", "demo", status=1)
    failing = [change for change in second["changes"] if change["kind"] == "newly-failing"]
    assert [change["fingerprint"] for change in failing] == [first["builds"][1]["fingerprint"]]
    author.clfarm("report", first["submission"], "--html", "page.html", "--markdown", "page.md")
    assert "only assembled" in (author.folder / "page.html").read_text()
    assert "(only assembled)" in (author.folder / "page.md").read_text()


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("amd", 2, "other drivers have none"),
        ("nvidia:", 2, "names no family"),
        ("nvidia:sm_99", 3, "choose one of nvidia:sm_50, "),
        ("pocl", 3, "needs a worker with that driver"),
    ],
)
def test_a_family_that_cannot_be_built_is_refused(author, text, status, message):
    assert message in author.clfarm("submit", "k.cl", "--family", text, status=status).stderr


def test_named_assemblers_replace_the_downloads_and_the_oldest_wins(card, monkeypatch):
    old, new = map(ptxas.downloaded, ptxas.PINNED)
    monkeypatch.setenv("CLFARM_PTXAS", f"{new}{os.pathsep}{old}")
    chosen = ptxas.oldest_for_each()
    assert (chosen[50].executable, chosen[90].version, chosen[120].executable) == (
        old,
        "11.8.89",
        new,
    )
    monkeypatch.setenv("CLFARM_PTXAS", old)
    assert max(ptxas.oldest_for_each()) == 90
    for wrong in ("/bin/true", os.path.dirname(old), "/absent"):
        monkeypatch.setenv("CLFARM_PTXAS", wrong)
        with pytest.raises(InputError, match="does not run as ptxas"):
            ptxas.oldest_for_each()


def test_a_download_with_another_hash_is_refused_and_leaves_nothing(tmp_path, monkeypatch, capfd):
    (wheels := tmp_path / "wheels").mkdir()
    (wheels / "nvidia_cuda_nvcc_cu11-11.8.89-py3-none-any.whl").write_bytes(b"not NVIDIA's")
    monkeypatch.setattr(ptxas, "_failures", {})
    for name, value in {"CLFARM_TOOLS": tmp_path / "tools", "PIP_FIND_LINKS": wheels}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(FarmError, match=r"cannot download ptxas 11.8.89: .*HASHES.*CLFARM_PTXAS"):
        ptxas.downloaded("11.8.89")
    assert [path.name for path in (tmp_path / "tools").iterdir()] == ["ptxas-11.8.89.lock"]


def test_a_family_waits_for_the_front_end_that_another_worker_runs(card, own_farm, owner):
    card.output.write_text(ptx())
    first = own_farm.start_worker(arguments=("--no-offline", "--jobs", "1"), env=card.card)
    owner.write({"k.cl": faults.slow()})
    submit = owner.start("submit", "k.cl", "--family", "nvidia:sm_70", "--json")
    resume = faults.pause_compiler(first)
    own_farm.start_worker(env=card.card)
    eventually(lambda: len({job.worker for job in own_farm.client.jobs.running()}) == 2)
    resume()
    own, family = (own_farm.client.store.build(b["id"]) for b in faults.builds_of(submit))
    assert own.worker != family.worker
    assert family.source_seconds == own.seconds_saved(Sizes())
