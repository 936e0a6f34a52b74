"""`submit`, `show`, `logs` and `devices`, on a real farm."""

import hashlib
import io
import socket
import zipfile

import pytest

from benchmarks.inputs import shader
from clfarm.binaries.folder import Folder
from clfarm.programs.scan import scan
from clfarm_farm.backend.store import Store
from tests.support import drivers
from tests.support.kernels import live_values, writes

REQUIRED = "__attribute__((reqd_work_group_size(8, 1, 1))) "
# Thirty doublings: the compiler either runs out of time or of memory, whichever is less.
BOMB = "#define M0 x,\n" + "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(30))
BOMB += "#define x 1\nconstant int t[] = {M30};\n"


def test_a_build_is_made_once_shown_and_its_binary_saved(user):
    user.use("mesa").write({"k.cl": writes(1)})
    result = user.json("submit", "k.cl", "--device", "MESA")
    (build,) = result["builds"]
    assert (build["program"], build["status"], build["cached"]) == ("k", "ok", False)
    assert all(build["seconds"][phase] > 0 for phase in ("startup", "compile", "finish", "load"))
    assert build["peak_bytes"]["compile"] > 2**20
    (kernel,) = build["kernels"]
    assert (kernel["registers"], kernel["arguments"]) == (None, [{"name": "o", "type": "int*"}])
    assert user.json("show", result["submission"]) == result
    assert user.submit("k.cl") == [build | {"cached": True}]
    assert user.json("show", build["id"], "--binary", "k.bin") == build
    saved = (user.folder / "k.bin").read_bytes()
    assert build["binary"] == {"sha256": hashlib.sha256(saved).hexdigest(), "size": len(saved)}
    (again,) = user.submit("k.cl", "--rebuild")
    assert (again["cached"], again["id"] == build["id"]) == (False, False)


def test_two_submissions_share_one_compile(own_farm, owner):
    owner.use("mesa").write({"k.cl": writes(1)})
    own_farm.stop_worker(own_farm.start_worker("mesa"))
    first, second = (owner.json("submit", "k.cl", "--no-wait") for _ in range(2))
    assert first["builds"][0]["status"] == "queued"
    assert first["builds"][0]["id"] == second["builds"][0]["id"]
    own_farm.start_worker("mesa")
    assert owner.json("show", second["submission"], "--wait")["builds"][0]["status"] == "ok"
    assert len(list(own_farm.client.store.bucket.list("attempts/"))) == 1


def test_a_misspelt_device_table_gets_a_warning(user):
    tables = "".join(f"device.{text}.skip = false\n" for text in ("nvida", "nvidia", "portable"))
    user.write({"k.cl": writes(1), "clfarm.toml": f'[[program]]\nsource = "k.cl"\n{tables}'})
    said = user.clfarm("submit").stderr
    assert [line.split()[1] for line in said.splitlines() if "matches no" in line] == [
        "device.nvida"
    ]


def test_an_unchanged_header_is_uploaded_once(farm, tmp_path):
    (tmp_path / "v.h").write_text(writes(1))
    bucket, put = farm.client.store.bucket, []

    class Watched:
        size = bucket.size

        def put(self, key, data):
            put.append(key)
            bucket.put(key, data)

    snapshots = [scan(writes(n, '#include "v.h"\n'), [], tmp_path) for n in range(2)]
    for snapshot in snapshots:
        Store(Watched()).put_programs([snapshot])
    assert put.count(f"sources/{snapshots[0].program.files[1].sha256}") == 1


def test_pocl_is_finished_for_the_declared_sizes_and_keeps_the_old_ones(user):
    user.write({"k.cl": writes(5)})
    assert user.submit("k.cl")[0]["finished"]
    user.submit("k.cl", "--local-size", "4")
    (build,) = user.submit("k.cl", "--local-size", "64")
    assert (build["cached"], build["finished"], build["local_sizes"]) == (False, True, ["4", "64"])
    assert user.submit("k.cl", "--local-size", "4")[0]["cached"]
    user.clfarm("install", "k.cl")
    for items, local in [(4, 4), (2**20, 64), (2, 2)]:
        seen = user.application(items=items, local=local)
        assert (seen["hit"], seen["value"], seen["compiled"]) == (True, 5, 0)


def test_a_required_size_overrides_the_programs(user):
    user.write({"k.cl": writes(5, "kernel void other(global int *o) { o[1] = 1; }\n" + REQUIRED)})
    (build,) = user.submit("k.cl", "--local-size", "2")
    assert {k["name"]: k["local_sizes"] for k in build["kernels"]} == {"k": ["8"], "other": ["2"]}
    assert [hint[:34] for hint in build["hints"]] == ["2 is the only local size of other;"]
    user.clfarm("install", "k.cl")
    assert user.application(items=8, local=8)["compiled"] == 0


def test_mesa_ships_just_the_cache_entries_that_a_start_would_make(user):
    user.use("mesa").write({"k.cl": shader(40) + writes(3)})
    (build,) = user.submit("k.cl")
    user.clfarm("install", "k.cl")
    _, binary = Folder(user.home / "binaries").read(build["fingerprint"], build["program_id"])
    shipped = zipfile.ZipFile(io.BytesIO(binary.extras)).namelist()
    assert user.application()["hit"]
    found = [f"{path.parent.name}/{path.name}" for path in user.caches.glob("MESA*/*/??/*")]
    assert sorted(found) == sorted(shipped)
    # Each kernel has its translation and its machine code.
    assert len(shipped) == 4


def test_a_launch_that_faults_on_made_up_arguments_still_finishes_on_mesa(user):
    wild = "kernel void a(global int *o, long n) { o[(n + 1) << 40] = 1; }\n"
    user.use("mesa").write({"k.cl": writes(3, wild)})
    assert user.submit("k.cl")[0]["finished"]
    user.clfarm("install", "k.cl")
    assert user.application()["compiled"] == 0


@pytest.mark.parametrize("driver", ["pocl", "mesa", "oclgrind"])
def test_a_source_with_no_kernel_builds_as_it_would_anywhere(user, driver):
    user.use(driver).write({"k.cl": ""})
    (build,) = user.submit("k.cl")
    assert (build["status"], build["kernels"]) == ("ok", [])


def test_a_size_that_the_device_cannot_run_fails_with_what_would_fit(user):
    user.use("mesa").write({"k.cl": writes(1)})
    (build,) = user.submit("k.cl", "--local-size", "64x32", status=1)
    assert build["problems"] == ["k at 64x32: 2048 work-items do not fit the device; at most 1024"]


def offline_targets():
    drivers.need_offline("amd")
    drivers.need_offline("intel")
    return ["--offline", "amd:gfx1030", "--offline", "intel:tgllp"]


def test_one_error_from_five_compilers_is_shown_once_at_the_users_line(user):
    user.use("mesa").use("oclgrind")
    user.write(
        {
            "k.cl": writes(1, '#include "v.h"\n'),
            "inc/v.h": "\nint f() { return nope; } // \x1b[2J\n",
        }
    )
    cpus = ["--device", "pocl", "--device", "mesa", "--device", "oclgrind"]
    command = ["submit", "k.cl", "-I", "inc", *cpus, *offline_targets()]
    table = user.clfarm(*command, status=1).stdout
    assert table.count("inc/v.h:2:18: error: use of undeclared identifier 'nope'") == 1
    assert "2 | int f() { return nope; } // \\x1b[2J" in table
    builds = user.json(*command, status=1)["builds"]
    assert [(build["status"], build["cached"]) for build in builds] == [("failed", True)] * 5
    (named,) = [line for line in table.splitlines() if line.startswith("  (k on ")]
    for build in builds:
        assert build["device"] in named
        log = user.clfarm("logs", build["id"]).stdout
        assert "inc/v.h:2:18" in log
        assert "\x1b" not in log


def test_offline_targets_show_spills_beside_the_real_devices_and_are_never_installed(user):
    user.use("mesa").use("oclgrind").write({"k.cl": live_values(300), "small.cl": writes(1)})
    cpus = ["--device", "pocl", "--device", "mesa", "--device", "oclgrind"]
    builds = user.json("submit", "k.cl", *cpus, *offline_targets())["builds"]
    assert [(b["status"], b["offline"]) for b in builds] == [("ok", False)] * 3 + [("ok", True)] * 2
    for build in builds[3:]:
        assert build["kernels"][0]["spill_bytes"] > 0
        assert any("spills" in warning for warning in build["warnings"])
    small = user.json("submit", "small.cl", "--device", "mesa", *offline_targets())["builds"]
    assert [build["kernels"][0]["spill_bytes"] for build in small] == [None, 0, 0]
    user.clfarm("install", "k.cl")
    (served,) = (b["fingerprint"] for b in builds if b["platform"] == "Oclgrind")
    assert [path.parent.name for path in user.home.glob("binaries/*/*.bin")] == [served]


def test_advice_names_a_standard_and_an_extension_that_the_device_lacks(user):
    pragma = "#pragma OPENCL EXTENSION cl_amd_media_ops9 : enable\n"
    user.use("oclgrind").write({"k.cl": writes(1, pragma)})
    (build,) = user.submit("k.cl", "--options=-cl-std=CL2.0", status=None)
    assert [warning.partition(";")[0] for warning in build["warnings"]] == [
        "the device lacks -cl-std=CL2.0",
        "the device lacks cl_amd_media_ops9",
    ]


def test_an_expected_failure_does_not_fail_the_submission(user):
    toml = '[[program]]\nsource = "k.cl"\nexpect_failure = ["mesa"]\n'
    user.use("mesa").write({"k.cl": writes(1, "#error no\n"), "clfarm.toml": toml})
    assert user.submit()[0]["status"] == "failed"
    user.use("oclgrind").submit(status=1)


def test_repeat_times_cold_builds_with_nothing_beside_them(user):
    user.use("mesa").write({"a.cl": writes(1), "b.cl": writes(2)})
    for build in user.submit("a.cl", "b.cl", "--repeat", "3"):
        times = sorted(run["compile"] for run in build["repeats"])
        assert (build["seconds"]["compile"], build["beside"]) == (times[1], 0)
        assert build["spread"]["compile"] == {"min": times[0], "max": times[2]}


def test_ten_thousand_lines_build_within_five_minutes_and_two_gibibytes(user):
    user.write({"k.cl": shader(10_000)})
    assert user.submit("k.cl", "--timeout", "300", "--memory", "2G")[0]["status"] == "ok"


@pytest.mark.parametrize(
    ("limit", "status"), [(("--timeout", "3"), "timeout"), (("--memory", "400M"), "out-of-memory")]
)
def test_a_build_past_a_limit_gets_that_status_with_its_phase(user, limit, status):
    user.use("oclgrind").write({"k.cl": writes(1, BOMB)})
    (build,) = user.submit("k.cl", *limit, status=1)
    assert (build["status"], build["phase"], build["binary"]) == (status, "compile", None)
    assert limit[0] in build["message"]


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["submit", "gone.cl"], 2, "cannot read gone.cl: No such file"),
        (["submit", "."], 2, "is a folder"),
        (["submit"], 2, "run clfarm init"),
        (["submit", "k.cl", "--local-size", "big"], 2, "is not a local size"),
        (["submit", "k.cl", "--memory", "lots"], 2, "is not a size"),
        (["submit", "k.cl", "--timeout", "nan"], 2, "is not a duration"),
        (["submit", "k.cl", "--device", "abacus"], 3, "no device of the farm matches 'abacus'"),
        (["submit", "k.cl", "--offline", "gfx1030"], 2, "is not an offline target"),
        (["show", "../x"], 2, "is not the id"),
        (["logs", "b-" + "0" * 18], 2, "does not know"),
    ],
)
def test_bad_input_gets_one_line_and_its_exit_status(user, arguments, status, said):
    user.write({"k.cl": writes(1)})
    (line,) = user.clfarm(*arguments, status=status).stderr.splitlines()
    assert said in line


def test_an_unreachable_farm_is_named_without_its_password(user):
    user.write({"k.cl": writes(1)})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        for env in (
            {"CLFARM_REDIS_URL": f"redis://:hunter2@{place}/0"},
            {"AWS_ENDPOINT_URL": f"http://{place}"},
        ):
            (line,) = user.clfarm("submit", "k.cl", env=env, status=3).stderr.splitlines()
            assert place in line
            assert "hunter2" not in line


def test_a_fingerprint_says_nothing_of_the_machine(user):
    (pocl,) = [d for d in user.json("devices")["devices"] if d["fields"]["module"] == "pocl"]
    assert pocl["state"] == "ready"
    assert pocl["fields"]["instruction_set"]
    assert not any("/" in value for value in pocl["fields"].values())
    assert socket.gethostname() not in pocl["fields"].values()
