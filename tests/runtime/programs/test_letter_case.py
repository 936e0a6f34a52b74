"""An include finds a file whose name differs only in case, as it does on Windows."""

import pytest

from clfarm.devices.drivers import PLAIN
from clfarm.intercept.portability import snapshot_of
from clfarm.programs.scan import scan


@pytest.fixture
def found(tmp_path):
    def headers(source, *names):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(f"// {name}\n")
        return scan(source, "-Ia -Ib", tmp_path)

    return headers


def test_it_is_found_with_a_note(found):
    snapshot = found('#include "V.H"', "b/v.h")
    assert snapshot.paths[1:] == ("b/v.h",)
    assert snapshot.notes == (
        "V.H is included, but the file is b/v.h; a driver on Linux would not find it",
    )


def test_the_exact_name_wins_in_any_folder(found):
    snapshot = found('#include "v.h"', "V.h", "a/V.h", "b/v.h")
    assert (snapshot.paths[1:], snapshot.notes) == (("b/v.h",), ())


def test_neither_of_two_that_fit_is_chosen(found):
    assert found("#include <V.H>", "a/v.h", "a/V.h").paths[1:] == ()


def test_a_probe_finds_only_what_this_system_would(found):
    assert found('#if __has_include("V.h")\n#endif', "a/v.h").paths[1:] == ()


def test_an_unmodified_application_is_left_to_its_driver(found, tmp_path):
    found("", "a/v.h")
    snapshot = snapshot_of(b'#include "V.h"\n', b"-Ia", str(tmp_path), PLAIN)
    assert snapshot.paths[1:] == ()
    (tmp_path / "a/first.h").write_text('#define NAME "V.h"\n#include NAME\n')
    snapshot = snapshot_of(b'#include "first.h"\n', b"-Ia", str(tmp_path), PLAIN)
    assert "V.h" not in {*snapshot.program.search, *snapshot.program.scopes[0]}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("#ifndef __OPENCL_VERSION__\n#include <math.h>\n#endif", ()),
        ("#include <float.h>", ()),
        ("#ifndef GUARD\n#define GUARD\n#include <math.h>\n#endif", ("a/Math.h",)),
        ('#if FAST\n#include "math.h"\n#endif', ("a/Math.h",)),
    ],
)
def test_a_header_of_the_host_or_the_compiler_is_not_taken_for_ours(found, source, expected):
    assert found(source, "a/Math.h", "a/Float.h").paths[1:] == expected
