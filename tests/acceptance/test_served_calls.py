"""Calls whose meaning only their driver knows. Each is served, and behaves as it does from source.

The values are those of Debian 12's drivers. Where none is given, the source build is the answer.
"""

import pytest

from tests.support.replay import misses, replay

FAILS = None
NOT_MESA = ["pocl", "intel", "nvidia"]


def writing(expression, before=""):
    return f"{before}\nkernel void k(global int *o) {{ o[0] = {expression}; }}\n"


def case(source, options="", files=(), *, pocl=..., mesa=..., only=None, **more):
    call = {"source": source, "options": options, **more}
    return call, dict(files), {"pocl": pocl, "mesa": pocl if mesa is ... else mesa}, only


V, WITH_V = writing("V"), writing("V", '#include "v.h"')
B_OR_ZERO = writing("A * 10 + B", "#ifndef B\n#define B 0\n#endif")
NAME_SIZE = {"inc/v.h": "enum { V = sizeof __FILE__ };\n"}
DESCRIBED = """kernel void z(int unused) {}
#warning look here
__attribute__((reqd_work_group_size(1, 1, 1))) __attribute__((vec_type_hint(int2)))
kernel void k(global int *restrict out) { out[0] = 7; }
kernel void a(int unused) {}"""
CASES = {
    "an option that acts at a launch": case(
        writing("as_int(as_float(o[1] + 9) * (o[2] + 2.0f))"),
        "-cl-denorms-are-zero",
        pocl=0,
        only=NOT_MESA,
    ),
    "a header's name": case(WITH_V, "-I inc", NAME_SIZE, pocl=len("inc/v.h") + 1),
    "a header's absolute name": case(WITH_V, "-I {folder}/inc", NAME_SIZE),
    "the same in a guarded header that is included twice": case(
        writing("V + __LINE__", '#include "v.h"\n#include "v.h"'),
        "-I {folder}/inc",
        {"inc/v.h": "#ifndef G\n#define G\nenum { V = sizeof __FILE__ };\n#warning a/*\n#endif"},
    ),
    "a Latin-1 literal": case(writing("(uchar)s[1]", 'constant char s[] = "a\xe9";'), pocl=0xE9),
    "a byte order mark": case("\xef\xbb\xbf" + writing(3), pocl=3),
    "a UTF-16 header": case(WITH_V, "-I.", {"v.h": "#define V 1\n".encode("utf-16")}, pocl=FAILS),
    "a line feed in the options": case(B_OR_ZERO, "-DA=4\n-DB=2", pocl=42, mesa=40),
    "a line feed after a flag": case(V, "-w\n-DV=1", pocl=FAILS, only=["pocl"]),
    "a line feed before one": case(V, "-DV=1\n-cl-denorms-are-zero", only=["pocl"]),
    "a define that is repeated": case(V, "-DV=1 -DV=2", pocl=2),
    "the same with -Werror": case(V, "-Werror -DV=1 -DV=2", pocl=FAILS),
    "a quoted define": case(writing("sizeof(T)"), '-DT="long int"', pocl=8, only=["pocl"]),
    "a character as a define": case(V, "-DV='a'"),
    "backslashes in a define": case(writing("sizeof(S)"), r"-DS=\"abc\"", only=NOT_MESA),
    "-U": case(B_OR_ZERO, "-DA=1 -DB=5 -UB", pocl=FAILS, mesa=10),
    # PoCL 3.1 finds nothing in it, and 7.1 does.
    "a quoted folder": case(WITH_V, '-I"{folder}/my inc"', {"my inc/v.h": "#define V 6\n"}, mesa=6),
    "-include": case(V, "-include v.h", {"v.h": "#define V 8\n"}, pocl=FAILS, mesa=8),
    "an absolute include": case(
        writing("V", '#include "{folder}/v.h"'), "", {"v.h": "#define V 9\n"}, pocl=9
    ),
    "the working directory before -I": case(
        writing("V", "#include <v.h>"),
        "-Iinc",
        {"v.h": "#define V 1\n", "inc/v.h": "#define V 2\n"},
        pocl=1,
        mesa=2,
    ),
    "#include_next beside its includer": case(
        writing("V", "#include <top.h>"),
        "-Ia -Ib",
        {
            "a/top.h": '#include "v.h"\n',
            "a/v.h": '#ifndef SEEN\n#define SEEN\n#include_next "v.h"\n#endif\n',
            "b/v.h": "#define V 5\n",
        },
        pocl=5,
    ),
    "an alias of __has_include in the options": case(
        writing("V", "#if HAS(<v.h>)\n#define V 2\n#else\n#define V 1\n#endif"),
        "-DHAS=__has_include -Iinc -DQ='a'",
        {"inc/v.h": ""},
        pocl=2,
    ),
    "a probe with an option that the farm refuses": case(writing("?"), "-fplugin=x", pocl=FAILS),
    "attributes, arguments and the log": case(DESCRIBED, "-cl-kernel-arg-info", pocl=7),
    "a sub-device": case(writing(11), sub_device=True, pocl=11, only=["pocl", "intel"]),
    "a link with a header and a library": case(
        # Signed `+` needs a later SPIR-V than the library's, and Rusticl links no two versions.
        writing("V | half_of(16)", '#include "own.h"'),
        "-DV=16",
        headers=[["own.h", "int half_of(int);\n"]],
        library='#include "own.h"\nint half_of(int x) { return x / 2; }\n',
        link="",
        pocl=24,
    ),
    # From source, this crashes Intel's runtime and damages the heap of Rusticl 22.3.
    "a link that lacks a function": case(
        writing("f(1)", "int f(int);"), link="", pocl=FAILS, only=["pocl", "nvidia"]
    ),
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "driver", ["pocl", "mesa", "intel", pytest.param("nvidia", marks=pytest.mark.gpu)]
)
def test_each_call_is_served_and_behaves_as_from_source(user, driver):
    calls, wanted = {}, {}
    for number, (name, (call, files, values, only)) in enumerate(CASES.items()):
        folder = user.folder / str(number)
        user.write({f"{number}/{path}": text for path, text in {"_": "", **files}.items()})
        texts = {key: call[key].replace("{folder}", str(folder)) for key in ("source", "options")}
        # Mesa's cache goes by the source and options alone, whatever the headers hold.
        texts["source"] += f"// {number}\n"
        if driver in (only or [driver]):
            calls[name] = {**call, **texts, "folder": str(folder)}
            if values.get(driver, ...) is not ...:
                wanted[name] = values[driver]
    source, served, stats = replay(user.use(driver), calls)
    assert served == source
    assert misses(stats) == []
    assert source.keys() == calls.keys()
    assert {name: served[name].get("values", [FAILS])[0] for name in wanted} == wanted


def test_a_call_is_served_in_another_folder_and_an_edited_header_makes_a_miss(user):
    def call(folder):
        options = f'-I {user.folder}/{folder}/inc -DT="long int"'
        return {"source": WITH_V, "options": options, "folder": str(user.folder)}

    user.write({f"{name}/inc/v.h": "#define V 1\n" for name in ("here", "there")})
    edit = {"there/inc/v.h": "#define V 2\n"}
    calls = {folder: call(folder) for folder in ("here", "there")}
    source, served, stats = replay(user, calls, before_serving=lambda: user.write(edit))
    assert len(list(user.root.glob("recording/programs/*"))) == 1
    assert [one["values"][0] for one in (*source.values(), *served.values())] == [1, 1, 1, 2]
    assert [one["reason"] for one in misses(stats)] == [f"{user.folder}/there/inc/v.h changed"]
