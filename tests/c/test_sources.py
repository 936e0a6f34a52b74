"""Through the C library a source gives its value, before and after each edit, served or not."""

import os
import shutil

import pytest

from clfarm.binaries.folder import Folder
from clfarm.binaries.installation import Installation, install_from
from clfarm_farm.backend import submitting, waiting
from clfarm_farm.builds.request import Terms
from clfarm_farm.projects.project import BuildSettings, Group, Project
from clfarm_farm.releases.farm_source import FarmSource
from clfarm_farm.releases.index_catalog import IndexCatalog
from tests.acceptance.test_sources import BODY, CASES, DRIVERS, QUOTE
from tests.support import drivers

NEW = "#define V 99"
# A compiler cannot read these itself, so the library, which scans nothing, cannot either.
ONLY_FOR_PYTHON = ("UTF-16, marks, Latin-1 and line ends", "PyOpenCL's own headers")
# In these a driver could find another header, so the library leaves them to it.
SHADOWED = (
    "angles skip the working folder",
    "beside beats the -I folders",
    "a probe for a pasted name, and a file that clashes with a folder",
)
SYSTEM_PROBE = "probes, dead code and cycles"
OWN_CASES = {name: case for name, case in CASES.items() if name not in ONLY_FOR_PYTHON} | {
    # Some drivers have this machine's <stdio.h>.
    SYSTEM_PROBE: (
        {path: text.replace("stdio", "none") for path, text in CASES[SYSTEM_PROBE][0].items()},
        *CASES[SYSTEM_PROBE][1:],
    ),
    "marks, Latin-1 and line ends": (
        {
            "k.cl": b'\xef\xbb\xbf#inc\\\r\nlude "v.h"\r\n' + BODY.encode(),
            "v.h": b'\xef\xbb\xbf#include "sub/w.h"\r',
            "sub/w.h": b"// caf\xe9\n#define V \\\n11\n",
        },
        [],
        11,
    ),
    "a header that is only probed for": (
        {"k.cl": '#if __has_include("o.h")\n#define V 99\n#else\n#define V 1\n#endif\n' + BODY},
        ["-Iinc"],
        1,
    ),
    "a pasted name that is only probed for": (
        {
            "k.cl": QUOTE + "#define P(a) S(tune_##a.h)\n#define N(a) P(a)\n"
            "#if __has_include(N(ARCH))\n#define V 99\n#else\n#define V 2\n#endif\n" + BODY
        },
        ["-DARCH=big", "-Iinc"],
        2,
    ),
    "a header behind an empty folder": (
        {"k.cl": "#include <v.h>\n" + BODY, "b/v.h": "#define V 3"},
        ["-I", "a", "-I", "b"],
        3,
    ),
    "an edit that keeps the size and the time": (
        {"k.cl": '#include "v.h"\n' + BODY, "v.h": "#define V 44"},
        [],
        44,
    ),
}
# After each of these the value is 99.
EDITS = {
    "comment after an include": {"v.h": NEW},
    "a macro's include is found beside its header": {"a/v.h": NEW},
    "a define names an absolute folder": {"lib/v.h": NEW},
    "spaces and accents in paths": {"my 目录/v é.h": NEW},
    "include_next goes on from the folder that had the file": {"b/v.h": NEW},
    "a header that is only probed for": {"inc/o.h": ""},
    "a pasted name that is only probed for": {"inc/tune_big.h": ""},
    "a header behind an empty folder": {"a/v.h": NEW},
    "an edit that keeps the size and the time": {"v.h": NEW},
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_case_gives_its_value_and_no_edit_is_missed(farm, user, start, driver):
    user.use(driver)
    (device,) = farm.client.fleet.select([drivers.selector(driver)])
    requests, top = [], user.folder

    def options(name):
        return tuple(one.replace("{here}", str(top / name_of(name))) for one in OWN_CASES[name][1])

    def name_of(name):
        return str(list(OWN_CASES).index(name))

    def run(names):
        seen = {n: application.run("k.cl", options(n), cwd=top / name_of(n)) for n in names}
        return {name: (one.kind, one.value) for name, one in seen.items()}

    for name, (files, _, _) in OWN_CASES.items():
        folder = top / name_of(name)
        user.write({folder / path: text for path, text in files.items()})
        (folder / "inc").mkdir(exist_ok=True)
        (folder / "a").mkdir(exist_ok=True)
        settings = BuildSettings(options(name), local_sizes=((1, 1, 1),))
        requests += Project(name, folder, (Group((folder / "k.cl",), settings, name),)).requests(
            device.fingerprint
        )
    submitted = submitting.submit(farm.client, "cases", lambda _: requests, [device], Terms())
    values = {name: case[2] for name, case in OWN_CASES.items()}
    if driver in ("pocl", "nvidia"):
        values[SHADOWED[0]] = 0

    # NVIDIA's own cache does not notice a new header that is only probed for.
    with start(user, CUDA_CACHE_DISABLE="1") as application:
        assert run(values) == {name: ("not-installed", value) for name, value in values.items()}
        assert all(row.acceptable for row in waiting.wait(farm.client, *submitted).rows)
        installation = Installation(device.fingerprint, Folder(user.home / "binaries"))
        install_from(FarmSource(IndexCatalog(farm.client), lambda _: requests), [installation])
        top = shutil.copytree(top, user.root / "moved")
        # PoCL is known to search the working folder first.
        left = {*SHADOWED} - {SHADOWED[1]} if driver == "pocl" else SHADOWED
        assert run(values) == {
            name: ("unsupported" if name in left else "hit", value)
            for name, value in values.items()
        }

        for name, files in EDITS.items():
            for path, text in ((top / name_of(name) / path, text) for path, text in files.items()):
                before = path.stat() if path.exists() else top.stat()
                path.write_text(text)
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert run(EDITS) == dict.fromkeys(EDITS, ("source-changed", 99))
