"""A build is served only where its driver would read what the farm read."""

import pytest

from clfarm.devices import drivers
from clfarm.errors import InputError
from clfarm.intercept.portability import snapshot_of
from clfarm.programs.scan import scan

POCL, OTHER = drivers.named("pocl"), drivers.named("plain")
QUOTED, ANGLED = '#include "v.h"', "#include <v.h>"
BY_MACRO = "#define V <v.h>\n#include V"


@pytest.mark.parametrize(
    ("source", "options", "files", "served_on"),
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
    ],
)
def test_a_build_is_served_only_where_it_has_one_meaning(
    tmp_path, source, options, files, served_on
):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(QUOTED if name.endswith("outer.h") else f"// {name}")
    for driver in (POCL, OTHER):
        if driver in served_on:
            snapshot = snapshot_of(source.encode(), options, str(tmp_path), driver)
            assert snapshot.id == scan(source, options, tmp_path).id
        else:
            with pytest.raises(InputError, match="drivers"):
                snapshot_of(source.encode(), options, str(tmp_path), driver)
