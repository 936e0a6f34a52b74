"""Bad programs and bad jobs. They share one worker, which must outlive them all."""

import os
import signal

import pytest
from msgspec.structs import replace

from clfarm.records import new_id
from clfarm_farm.backend import results, waiting
from clfarm_farm.backend.jobs import Job
from clfarm_workers.sandbox.messages import MOST_LOG_BYTES
from clfarm_workers.sandbox.process_tree import descendants
from tests.support import drivers, faults
from tests.support.farm import Cluster, eventually
from tests.support.faults import about, alive, compilers, parent
from tests.support.jobs import submit
from tests.support.kernels import writes
from tests.support.user import User


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    drivers.need("mesa")
    with Cluster(tmp_path_factory.mktemp("containment")) as cluster:
        cluster.start_worker("mesa", arguments=("--jobs", "1"), env=faults.SHORT_LEASE)
        yield cluster


def start(cluster, source, device="mesa", **terms):
    fleet = cluster.client.fleet
    if device == "amd":
        drivers.need_offline("amd")
    chosen = fleet.select(["amd"], ["amd:gfx1030"]) if device == "amd" else fleet.select()
    return submit(cluster.client, {"k": source}, chosen, **terms)


def build(cluster, source, device="mesa", **terms):
    return waiting.wait(cluster.client, start(cluster, source, device, **terms)).rows[0].build


def cancel(cluster, result):
    cluster.client.jobs.cancel(result.submission.id, [result.rows[0].build.id])


@pytest.mark.parametrize("device", ["mesa", "amd"])
def test_a_hang_a_glutton_and_a_segfault_each_get_their_status(cluster, device):
    # For an offline target the compiler is a process below the child.
    assert build(cluster, faults.hanging(), device, timeout=2).status == "timeout"
    assert build(cluster, faults.greedy(), device, memory=400 * 2**20).status == "out-of-memory"
    crashed = build(cluster, faults.segfaulting(), device)
    assert (crashed.status, crashed.attempt) == ("crashed", 1)
    assert device == "amd" or "segmentation fault" in crashed.message
    assert compilers(cluster.workers[0]) == []
    assert build(cluster, writes(1), device).status == "ok"
    assert "restarting" not in cluster.workers[0].log.read_text()


def test_a_compiler_that_someone_kills_is_not_said_to_have_run_out_of_memory(cluster):
    result = start(cluster, faults.hanging())
    (compiler,) = eventually(lambda: compilers(cluster.workers[0]))
    eventually(lambda: '"phase":"compile"' in about(compiler, "cwd/../report.json"))
    os.kill(compiler, signal.SIGKILL)
    assert waiting.wait(cluster.client, result).rows[0].build.status == "crashed"


def test_a_compilers_own_children_do_not_outlive_their_keeper(cluster):
    result = start(cluster, faults.hanging(), "amd")

    def hung():
        tree = compilers(cluster.workers[0])
        return tree[1:] and "overflow_stack" in about(tree[1], "cwd/program.cl") and tree

    tree = eventually(hung)
    os.kill(parent(tree[0]), signal.SIGKILL)
    eventually(lambda: not any(map(alive, tree)))
    cancel(cluster, result)


def test_cancel_stops_a_running_compile_only_once_nobody_wants_it(cluster, tmp_path):
    user = User(tmp_path, cluster.variables)
    user.write({"k.cl": faults.slow()})
    eventually(lambda: not compilers(cluster.workers[0]))
    interrupted = user.start("submit", "k.cl")
    compiler = faults.pause_compiler(cluster.workers[0]).pid
    first = interrupted.stderr.readline().split()[1].rstrip(":")
    interrupted.send_signal(signal.SIGINT)
    assert f"clfarm show {first} --wait" in interrupted.communicate()[1]
    second = user.json("submit", "k.cl", "--no-wait")["submission"]

    assert len(user.json("cancel", first)["wanted"]) == 1
    assert alive(compiler)
    assert len(user.json("cancel", second)["cancelled"]) == 1
    eventually(lambda: not alive(compiler))
    assert results.find_result(cluster.client, first).rows[0].build.status == "cancelled"


def test_no_secret_is_on_a_command_line_or_within_a_compilers_reach(cluster):
    (worker,) = cluster.workers
    result = start(cluster, faults.slow())
    compiler = faults.pause_compiler(worker).pid
    password = cluster.client.redis.connection_pool.connection_kwargs["password"]
    for secret in (password, cluster.variables["AWS_SECRET_ACCESS_KEY"]):
        assert secret in about(worker.pid, "environ")
        assert secret not in about(compiler, "environ")
        assert not [p for p in descendants(worker.pid) if secret in about(p, "cmdline")]
    open_files = [os.readlink(entry) for entry in os.scandir(f"/proc/{compiler}/fd")]
    cancel(cluster, result)
    assert not [name for name in open_files if name.startswith("socket:")]


@pytest.mark.parametrize("options", ["-fplugin=a.so", "-Xclang -load", "-Wl,-plugin,a.so", "@more"])
def test_an_option_that_could_load_a_plug_in_is_refused(cluster, tmp_path, options):
    user = User(tmp_path, cluster.variables)
    user.write({"k.cl": writes(1)})
    ran = user.clfarm("submit", "k.cl", "--offline", "amd:gfx1030", "--options", options, status=2)
    assert "is not one that the farm passes to a compiler" in ran.stderr


def test_a_huge_log_is_cut_and_does_not_swell_the_index(cluster):
    warnings = "".join(f"#warning {number} {'x' * 2000}\n" for number in range(2500))
    built = build(cluster, writes("nothing", warnings))
    assert built.status == "failed"
    assert MOST_LOG_BYTES // 2 < built.log.size <= MOST_LOG_BYTES
    assert b"bytes of the log left out" in cluster.client.read(built, built.log)
    assert len(built.encode()) < 2**18


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"fingerprint": "0" * 32}, "for another fingerprint"),
        ({"target": "gfx1030"}, "a target that this device does not have"),
        ({"program_id": "0" * 64}, "is not in the bucket"),
        ({"name": 7}, "is damaged"),
    ],
)
def test_a_job_that_is_not_what_it_should_be_is_never_built(cluster, change, said):
    farm = cluster.client
    submission = waiting.wait(farm, start(cluster, writes("nothing"), rebuild=True)).submission
    (entry,) = submission.entries
    job = Job.of(entry, submission.devices[entry.fingerprint], submission.terms)
    job = replace(job, id=new_id("b"), **change)
    farm.jobs.enqueue(submission.id, [job])
    eventually(lambda: not farm.jobs.pending())
    lost = results.find_row(farm, job.id).build
    assert lost.status == "lost"
    assert said in lost.message
