"""The folder's reader under libFuzzer, from a real folder as the seed.

It runs a fixed number of inputs. For a long run, set CLFARM_TEST_FUZZ_SECONDS and pass `-s`.
"""

import itertools
import os
import re
import shutil
from pathlib import Path

from clfarm.binaries.folder import Folder
from clfarm.binaries.manifest_folder import write_manifest
from clfarm.intercept.layer.compile import LIBRARY
from clfarm.programs.call_scan import scan_call
from clfarm.programs.manifests.making import manifest_text
from tests.support import drivers
from tests.support.clang import CLANG, needs_clang
from tests.support.compiled import C_LIBRARY, OPENCL
from tests.support.kernels import writes

KEEP_HASH, SECOND_DEVICE, FAMILY, CALL, PASS = 1, 2, 4, 8, 16
WRAPPED = ("read_file", "write_file", "make_folders", "lock_file", "self_test", "load")
FILES = {
    "k.cl": writes(
        "V + W",
        "#define Q(x) #x\n#define S(x) Q(x)\n#include S(DIR/v.h)\n"
        "#if __has_include(S(NAME.h))\n#endif\n#if __SSE4_1__ || !defined W\n#endif\n",
    ),
    "lib/v.h": '#pragma once\n#warning é\n#include <w.h>\n#include "v.h"\n#define V 1\n',
    "a/w.h": "#include_next <w.h>\n",
    "b/w.h": "#define W 2\n",
}
pytestmark = needs_clang


def build_target(user):
    sources = {*C_LIBRARY.glob("*.c"), LIBRARY.with_name("labels.c")}
    user.run(
        *(CLANG, "-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"),
        *(f"-I{C_LIBRARY}", "-iquote", LIBRARY.parent, "-DCLFARM_NO_SHA_INSTRUCTIONS"),
        *(Path(__file__).with_name("fuzz_folder.c"), *sources - {C_LIBRARY / "clfarm_check.c"}),
        *(f"-Wl,--wrap=clfarm_{name}" for name in WRAPPED),
        *(*OPENCL, "-o", user.root / "fuzz"),
    )
    return user.root / "fuzz"


def install(user, options, call_options):
    """The program for PoCL, one of its families and Rusticl, and the same as a recorded call."""
    user.write(FILES)
    chosen = ("k.cl", f"--options={options}", "--device", "pocl", "--device", "mesa")
    user.clfarm("submit", *chosen, "--family", "pocl:sse2")
    user.clfarm("install", *chosen, "--all-devices", "--dest", "shipped")
    folder, source = Folder(user.folder / "shipped"), FILES["k.cl"].encode()
    call = scan_call("build", source, f"{call_options} -I.".encode(), str(user.folder))
    write_manifest(folder, call.id, manifest_text(call))
    for fingerprint in folder.fingerprints():
        (program_id,) = folder.program_ids(fingerprint.id)
        folder.write(fingerprint, call.id, *folder.read(fingerprint.id, program_id))


def test_no_input_crashes_it_or_gets_damage_to_a_driver(user):
    drivers.need("mesa")
    options = f"-DDIR={user.folder}/lib -DNAME=x -Ia -Ib"
    target, call_options = build_target(user), f"-w {options}"
    install(user, options, call_options)
    kinds = ("manifests/*/*", "*/rules", "*/check", "*/*.bin")
    files = [path for kind in kinds for path in sorted(user.folder.glob(f"shipped/{kind}"))]
    user.write({"files": "\n".join(str(path.relative_to(user.folder)) for path in files)})
    (seeds := user.root / "seeds").mkdir()
    ways = [PASS | one for one in (0, SECOND_DEVICE, FAMILY, FAMILY | SECOND_DEVICE, CALL)]
    for way, (number, path) in itertools.product([*ways, KEEP_HASH], enumerate(files)):
        (seeds / f"{way}-{number}").write_bytes(bytes([way, number]) + path.read_bytes())
    env = drivers.variables(user.root, "pocl", "mesa") | {
        "OPTIONS": options,
        "CALL_OPTIONS": call_options,
        "ASAN_OPTIONS": "detect_leaks=0:use_sigaltstack=0",
    }

    undamaged = user.run(target, *seeds.glob("*-0"), env=env | {"TELL": "1"})
    assert set(undamaged.stdout.split()) == {"hit"}
    seconds = os.environ.get("CLFARM_TEST_FUZZ_SECONDS")
    amount = [f"-max_total_time={seconds}"] if seconds else ["-runs=1000", "-seed=1"]
    ran = user.run(target, seeds, *amount, "-timeout=60", "-print_final_stats=1", env=env)
    print(*re.findall(r"(?m)^(?:#\d+\s+DONE|stat::).*", ran.stderr), sep="\n")
    assert "DONE" in ran.stderr
    shutil.rmtree(seeds)
