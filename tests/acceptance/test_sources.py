"""Sources as people really have them mean the same on every driver, served or not."""

import json

import pytest

from clfarm.binaries.folder import Folder
from clfarm.binaries.installation import Installation, install_from
from clfarm_farm.backend import submitting, waiting
from clfarm_farm.builds.request import Terms
from clfarm_farm.projects.project import BuildSettings, Group, Project
from clfarm_farm.releases.farm_source import FarmSource
from clfarm_farm.releases.index_catalog import IndexCatalog
from tests.support import drivers
from tests.support.kernels import writes

DRIVERS = ["pocl", "mesa", "oclgrind", "intel", pytest.param("nvidia", marks=pytest.mark.gpu)]
BODY = "kernel void k(global int *o) { o[0] = V; }\n"
QUOTE = "#define Q(x) #x\n#define S(x) Q(x)\n"

# Each case: its files, its options, and the value that kernel k must write.
CASES = {
    "comment after an include": (
        {"k.cl": '#include "v.h" // x\n' + BODY, "inc/v.h": "#define V 1"},
        ["-I", "inc"],
        1,
    ),
    "beside beats the -I folders": (
        {"k.cl": '#include "v.h"\n' + BODY, "v.h": "#define V 2", "inc/v.h": "#define V 0"},
        ["-Iinc"],
        2,
    ),
    "angles skip the working folder": (
        {"k.cl": "#include <v.h>\n" + BODY, "v.h": "#define V 0", "inc/v.h": "#define V 3"},
        ["-Iinc"],
        3,
    ),
    "a macro's include is found beside its header": (
        {
            "k.cl": '#include "a/a.h"\n' + BODY,
            "a/a.h": '#define H "v.h"\n#include H',
            "a/v.h": "#define V 4",
            "v.h": "#define V 0",
            "b/v.h": "#define V 0",
        },
        ["-Ib"],
        4,
    ),
    "a define names the folder": (
        {"k.cl": QUOTE + "#include S(DIR/v.h)\n" + BODY, "lib/v.h": "#define V 5"},
        ["-DDIR=lib"],
        5,
    ),
    "a define names an absolute folder": (
        {"k.cl": QUOTE + "#include S(DIR/v.h)\n" + BODY, "lib/v.h": "#define V 6"},
        ["-DDIR={here}/lib"],
        6,
    ),
    "probes, dead code and cycles": (
        {
            "k.cl": '#if __has_include("a.h") && !__has_include(<stdio.h>)\n'
            '#include "a.h"\n#else\n#include "gone.h"\n#endif\n' + BODY,
            "a.h": '#pragma once\n#include "sub/b.h"',
            "sub/b.h": '#include "../a.h"\n#define V 7',
        },
        [],
        7,
    ),
    "spaces and accents in paths": (
        {"k.cl": '#include "v é.h"\n' + BODY, "my 目录/v é.h": "#define V 8"},
        ["-I", "my 目录"],
        8,
    ),
    "defines with spaces, quotes and braces": (
        {
            "k.cl": "constant int t[] = L;\n#define V sizeof(T) + t[1] + sizeof(S) + C - 'a'\n"
            + BODY
        },
        ["-D", "T=unsigned int", "-D", "L={3, 1}", '-DS="a b"', "-DC='a'"],
        9,
    ),
    "undefined again": (
        {"k.cl": "#ifndef V\n#define V 10\n#endif\n" + BODY},
        ["-D", "V=0", "-U", "V"],
        10,
    ),
    "UTF-16, marks, Latin-1 and line ends": (
        {
            "k.cl": ('#inc\\\r\nlude "v.h"\r\n' + BODY).encode("utf-16"),
            "v.h": b'\xef\xbb\xbf#include "sub\\w.h"\r',
            "sub/w.h": b"// caf\xe9\r\n#define V \\\r\n11",
        },
        [],
        11,
    ),
    "line numbers stay true": (
        {"k.cl": '#include \\\n"v.h"\n#define V __LINE__ + 8\n' + BODY, "v.h": ""},
        ["-DA=a b"],
        12,
    ),
    "include_next goes on from the folder that had the file": (
        {
            "k.cl": "#include <v.h>\n" + BODY,
            "a/v.h": "#ifndef A\n#define A\n#include_next <v.h>\n#endif",
            "b/v.h": "#define V 14",
        },
        ["-I.", "-Ia", "-I./a", "-Ib"],
        14,
    ),
    "a probe for a pasted name, and a file that clashes with a folder": (
        {
            "k.cl": QUOTE + "#define P(a) S(tune_##a.h)\n#define N(a) P(a)\n"
            "#if __has_include(N(ARCH))\n#include N(ARCH)\n#else\n#define V 0\n#endif\n" + BODY,
            "tune_big.h": "#define V 15",
            "a/config": '#define SHELL "/bin/sh"',
            "b/config/x.h": "",
        },
        ["-DARCH=big", "-DOP=/", "-Ia", "-Ib"],
        15,
    ),
    "PyOpenCL's own headers": (
        {
            "k.cl": "#include <pyopencl-complex.h>\n#define V cfloat_real(cfloat_new(13, 0))\n"
            + BODY
        },
        [],
        13,
    ),
}

RUN_ALL = """
import json, os, pathlib, numpy as np, pyopencl as cl, clfarm
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue, out, seen = cl.CommandQueue(context), np.zeros(1, np.int32), {}
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
for name, (folder, options) in json.loads(pathlib.Path("cases.json").read_text()).items():
    os.chdir(folder)
    cl.Kernel(clfarm.build(context, pathlib.Path("k.cl"), options), "k")(queue, (1,), (1,), buffer)
    cl.enqueue_copy(queue, out, buffer)
    seen[name] = [int(out[0]), clfarm.lookups()[-1].hit]
print(json.dumps(seen))
"""


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_case_gives_its_value_from_source_and_then_served(farm, user, driver):
    user.use(driver)
    (device,) = farm.client.fleet.select([drivers.selector(driver)])
    cases, requests = {}, []
    for number, (name, (files, options, _)) in enumerate(CASES.items()):
        folder = user.folder / str(number)
        user.write({f"{number}/{path}": text for path, text in files.items()})
        options = tuple(option.replace("{here}", str(folder)) for option in options)
        cases[name] = [str(folder), options]
        group = Group((folder / "k.cl",), BuildSettings(options, local_sizes=((1, 1, 1),)), name)
        requests += Project(name, folder, (group,)).requests(device.fingerprint)
    user.write({"cases.json": json.dumps(cases)})
    submitted = submitting.submit(farm.client, "cases", lambda _: requests, [device], Terms())

    from_source = json.loads(user.python(RUN_ALL).stdout)
    assert from_source == {name: [case[2], False] for name, case in CASES.items()}

    result = waiting.wait(farm.client, *submitted)
    assert [(row.entry.name, row.messages()) for row in result.rows if not row.acceptable] == []
    installation = Installation(device.fingerprint, Folder(user.home / "binaries"))
    install_from(FarmSource(IndexCatalog(farm.client), lambda _: requests), [installation])
    served = json.loads(user.python(RUN_ALL, env={"CLFARM_REQUIRE_PREBUILT": "1"}).stdout)
    assert served == {name: [case[2], True] for name, case in CASES.items()}


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_build_cannot_read_a_file_of_the_worker_that_a_macro_names(user, tmp_path, driver):
    listed = user.use(driver).json("devices")["devices"]
    (devices,) = [d for d in listed if drivers.selector(driver) in str(d).lower()]
    if not devices["workers"][0]["confined"]:
        pytest.skip("this kernel has no Landlock")
    (tmp_path / "private.h").write_text("#define V 1\n")
    # The path is put together from two halves, so the client cannot see it coming.
    include = f"{QUOTE}#define NAME private\n#include S({tmp_path}/NAME.h)\n"
    user.write({"k.cl": writes("V", include)})
    (build,) = user.submit("k.cl", status=1)
    assert build["status"] == "failed"
    assert "private.h" in user.clfarm("logs", build["id"]).stdout
    assert user.application()["value"] == 1, "the same source compiles when it is not confined"


def test_an_edited_header_is_a_miss_that_names_it_and_rebuilds_only_what_reaches_it(user):
    user.use("mesa").write(
        {
            "k.cl": writes("V", '#include "v.h"\n'),
            "other.cl": writes(0),
            "inc/v.h": "#define V 1\n",
            "clfarm.toml": '[[program]]\nsource = "*.cl"\ninclude = ["inc"]\n',
        }
    )
    user.submit()
    user.clfarm("install")
    assert user.application(options=["-I", "inc"], text=True)["hit"]
    user.write({"inc/v.h": "#define V 2\n"})
    seen = user.application(options=["-I", "inc"])
    assert (seen["value"], seen["hit"], seen["reason"]) == (2, False, "inc/v.h changed")
    assert {build["program"]: build["cached"] for build in user.submit()} == {
        "k": False,
        "other": True,
    }


def test_an_absolute_include_is_refused_at_submit_and_a_miss_at_run_time(user):
    header = user.folder / "v.h"
    user.use("mesa").write({"k.cl": writes("V", f'#include "{header}"\n'), "v.h": "#define V 3\n"})
    assert (
        f"k.cl:1 includes {header} by absolute path"
        in user.clfarm("submit", "k.cl", status=2).stderr
    )
    seen = user.application()
    assert (seen["value"], seen["hit"]) == (3, False)
    assert "absolute path" in seen["reason"]


def test_driver_variables_reach_a_build_only_through_driver_env(own_farm, owner):
    variable = {"POCL_EXTRA_BUILD_FLAGS": "-DV=9"}
    own_farm.start_worker("pocl", env=variable)
    owner.write({"k.cl": writes("V", "#ifndef V\n#define V 1\n#endif\n")})
    owner.submit("k.cl")
    owner.clfarm("install", "k.cl")
    assert [owner.application()[key] for key in ("value", "hit")] == [1, True]
    seen = owner.application(env=variable)
    assert (seen["value"], seen["reason"]) == (9, "POCL_EXTRA_BUILD_FLAGS=-DV=9, built without it")

    own_farm.start_worker(
        "pocl", arguments=["--no-offline", "--driver-env", "POCL_EXTRA_BUILD_FLAGS=-DV=9"]
    )
    assert len(owner.submit("k.cl")) == 2
    owner.clfarm("install", "k.cl", env=variable)
    assert [owner.application(env=variable)[key] for key in ("value", "hit")] == [9, True]
