"""A build is the portable program only where its driver would read what the farm read."""

import pytest

from clfarm.devices import drivers
from clfarm.errors import InputError
from clfarm.intercept.portability import snapshot_of
from clfarm.programs.scan import scan

POCL, OTHER = drivers.named("pocl"), drivers.named("plain")
QUOTED, ANGLED = '#include "v.h"', "#include <v.h>"
BY_MACRO = "#define V <v.h>\n#include V"


@pytest.mark.parametrize(
    ("source", "options", "files", "portable_on"),
    [
        (QUOTED, "-I inc", ["inc/v.h"], [POCL, OTHER]),
        (QUOTED, '-I inc -I "my inc" -w', ["inc/v.h", "my inc/v.h"], [POCL, OTHER]),
        (QUOTED, '-I "my inc" -I inc', ["inc/v.h", "my inc/v.h"], []),
        (QUOTED, "-I . -I inc", ["v.h", "inc/v.h"], [POCL, OTHER]),
        (QUOTED, "", ["v.h"], [POCL]),
        (QUOTED, "-I inc", ["v.h", "inc/v.h"], [POCL]),
        (ANGLED, "-I inc", ["v.h", "inc/v.h"], []),
        (ANGLED, "", ["v.h"], []),
        (f"#if 0\n{QUOTED}\n#endif", "", [], [POCL, OTHER]),
        ('#include "outer.h"', "-Iinc", ["inc/outer.h", "inc/v.h", "v.h"], [POCL, OTHER]),
        ('#include "outer.h"', "-Iinc -Ib", ["inc/outer.h", "b/v.h", "v.h"], []),
        ("#include <pyopencl-complex.h>", "", [], []),
        (BY_MACRO, "-I inc", ["inc/v.h"], [POCL, OTHER]),
        (BY_MACRO, "-I inc", ["inc/v.h", "v.h"], []),
        ("", '-D NAME="a b"', [], []),
        ("", "-D C='a'", [], []),
        ("", r"-D A=a\ b", [], []),
        ("", "-D A -U A", [], []),
        ("", "-w -D A=1\n-DB=2\t-I.\n -DC", [], [POCL]),
        ("", "-w\n-DA", [], []),
        ("", "-DA \n-DB", [], []),
        ("", "-DA\n-cl-denorms-are-zero", [], []),
    ],
)
def test_a_build_is_replayed_as_a_call_unless_it_has_one_meaning(
    tmp_path, source, options, files, portable_on
):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(QUOTED if name.endswith("outer.h") else f"// {name}")
    for driver in (POCL, OTHER):
        snapshot = snapshot_of(source.encode(), options.encode(), str(tmp_path), driver)
        if driver in portable_on:
            assert snapshot.id == scan(source, options, tmp_path).id
        else:
            assert snapshot.program.call.options == options


@pytest.mark.parametrize(
    ("source", "options", "said"),
    [
        ("#if __has_include(<stdbool.h>)\n#endif", "", "has the system header stdbool.h"),
        ("char *when = __TIME__;", "", "would keep the value that it had on the farm"),
        ("#include <v.h>", '-DA="x -I/inc y"', "inside the value of another option"),
        ("#include <v.h>\nchar *name = __FILE__;", "-I{inc} -I{inc}/.././inc", "is also found as"),
    ],
)
def test_a_call_that_a_worker_could_not_repeat_has_no_program(tmp_path, source, options, said):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc/v.h").write_text("#pragma once\n")
    given = options.format(inc=tmp_path / "inc").encode()
    with pytest.raises(InputError, match=said):
        snapshot_of(source.encode(), given, str(tmp_path), OTHER)


@pytest.mark.parametrize(
    ("line", "copied"),
    [
        ("#warning see /* this */", True),
        ("#warning see kernels/*.cl", False),
        ("#pragma on\\\nce", False),
    ],
)
def test_a_header_with_two_names_is_copied_only_if_that_changes_nothing(tmp_path, line, copied):
    (tmp_path / "v.h").write_text(f"#ifndef G\n#define G\n{line}\n/* end */\n#endif\n")
    call = (b"#include <v.h>\nchar *name = __FILE__;", f"-I{tmp_path}".encode(), str(tmp_path))
    if copied:
        assert len(snapshot_of(*call, OTHER).program.call.files) == 3
    else:
        with pytest.raises(InputError, match="is also found as"):
            snapshot_of(*call, OTHER)
