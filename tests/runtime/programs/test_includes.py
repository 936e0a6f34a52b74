"""Unusual includes mean what they mean to Clang, or are refused."""

import os
from pathlib import Path

import pytest

from clfarm.errors import InputError
from clfarm.programs.scan import scan
from tests.support.clang import needs_clang, preprocess, preprocess_laid_out

pytestmark = needs_clang

OPTIONS = ["-Ione", "-Itwo"]
GUARDED = "#ifndef G\n#define G\n{}\n#endif"
# A file's text, or the target of a link.
TWO_FOLDERS = {"one/v.h": "v1", "two/v.h": "v2", "two/a.h": Path("../one/a.h")}
NEXT_BY_MACRO = {"one/a.h": "#define NAME <a.h>\n#include_next NAME", "two/a.h": "a2"}

# Each is the files, and the tokens that they give.
FOLLOWED = {
    "include_next in a header found beside its includer": (
        {"k.cl": "#include <a.h>", "one/a.h": '#include "b.h"'}
        | {"one/b.h": "b1\n#include_next <b.h>", "two/b.h": "b2"},
        "b1 b2",
    ),
    "an alias of __has_include": (
        {"k.cl": "#define HAS __has_include\n#if HAS(<v.h>)\nyes\n#endif", "two/v.h": ""},
        "yes",
    ),
    "any character in the name given to an alias": (
        {"k.cl": "#define HAS(x) __has_include(x)\n#if HAS(<../v~2.h>)\nyes\n#endif"}
        | {"v~2.h": "", "one/a.h": ""},
        "yes",
    ),
    "a glob in pragma mark": (
        {"k.cl": '#pragma mark helpers from util/*.h\n#include "a.h"', "a.h": "a"},
        "a",
    ),
    "a glob in a warning that a trigraph begins": (
        {"k.cl": '??=warning see util/*.h\n#include "a.h"', "a.h": "a"},
        "a",
    ),
    "a comment in an include that ends one from a skipped warning": (
        {"k.cl": '#if 0\n#warning util/*.h\n#include /**/ "a.h"\n#endif\nafter'},
        "after",
    ),
    "a form feed in a splice": ({"k.cl": '#inc\\\f\nlude "a.h"', "a.h": "a"}, "a"),
    "an angled name with a glob, outside any block": (
        {"k.cl": "#include <odd/*a.h>", "one/odd/*a.h": "a"},
        "a",
    ),
    "a source that includes __FILE__": (
        {"k.cl": "#ifndef AGAIN\n#define AGAIN\n#include __FILE__\n#else\nagain\n#endif"},
        "again",
    ),
    "a guarded header through a link": (
        {"k.cl": '#include "one/a.h"\n#include "two/a.h"'}
        | {"one/a.h": GUARDED.format('#include "v.h"'), **TWO_FOLDERS},
        "v1",
    ),
    "a link that no macro could name": (
        {"k.cl": "#define NAME <v.h>\n#include NAME\n#include <a.h>"}
        | {"one/a.h": '#include "v.h"', "one/v.h": "v1", "two/v.h": "v2"}
        | {"two/b.h": Path("../one/a.h")},
        "v1 v1",
    ),
    "include_next by macro in a header that no macro could name": (
        {"k.cl": "#define V <v.h>\n#include V", "one/v.h": "v", **NEXT_BY_MACRO},
        "v",
    ),
    "include_next by macro of a name that only later folders have": (
        {"k.cl": "#include <a.h>", "one/a.h": "#define V <v.h>\n#include_next V", "two/v.h": "v"},
        "v",
    ),
    "import by macro of a guarded header": (
        {"k.cl": "#define V <v.h>\n#include V\n#import V", "one/v.h": GUARDED.format("v")},
        "v",
    ),
}

# Each is the files, and part of the message.
REFUSED = {
    "an angled name with a glob, in a block": (
        {"k.cl": "#if 0\n#include <odd/*a.h>\n#else\nhidden /**/\n#endif"},
        "begins a comment",
    ),
    "an unguarded header through a link": (
        {"k.cl": '#include "one/a.h"\n#include "two/a.h"', "one/a.h": '#include "v.h"'}
        | TWO_FOLDERS,
        "are one file",
    ),
    "a header through a link, whose guard is undefined": (
        {"k.cl": '#include "one/a.h"\n#undef G\n#include "two/a.h"'}
        | {"one/a.h": GUARDED.format('#include "v.h"'), **TWO_FOLDERS},
        "are one file",
    ),
    "a guarded header that a probe meets through a link": (
        {"k.cl": '#if __has_include("one/a.h")\n#include "two/a.h"\n#endif'}
        | {"one/a.h": GUARDED.format('#include "v.h"'), **TWO_FOLDERS},
        "are one file",
    ),
    "pragma once with an include_next that depends on the first include": (
        {"k.cl": '#include "one/a.h"\n#include <a.h>'}
        | {"one/a.h": "#pragma once\n#include_next <v.h>", "one/v.h": "v1", "two/v.h": "v2"},
        "read only once",
    ),
    "the same with a guard, where a skipped copy would begin a comment": (
        {"k.cl": '#include "one/a.h"\n#include <a.h>', "one/v.h": "v1", "two/v.h": "v2"}
        | {"one/a.h": GUARDED.format("#warning see util/*.h\n#include_next <v.h>")},
        "read only once",
    ),
    "include_next by macro": ({"k.cl": "#include <a.h>", **NEXT_BY_MACRO}, "an include_next"),
    "import by macro": (
        {"k.cl": "#define V <v.h>\n#include <v.h>\n#import V", "one/v.h": "v"},
        "an import",
    ),
    "a macro's name that leaves a linked folder": (
        {"k.cl": '#define V "sub/../v.h"\n#include V', "v.h": "v", "one/v.h": "v1"}
        | {"one/deep/a.h": "", "sub": Path("one/deep")},
        "through its `..`",
    ),
    "a quoted probe in a macro that another folder uses": (
        {"k.cl": '#define HAS __has_include("v.h")\n#include "sub/a.h"'}
        | {"sub/a.h": "#if HAS\nyes\n#endif", "sub/v.h": ""},
        "depends on where the macro is used",
    ),
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            os.symlink(content, root / name)
        else:
            (root / name).write_text(content + "\n")
    return root


@pytest.mark.parametrize(("files", "tokens"), FOLLOWED.values(), ids=FOLLOWED)
def test_a_program_is_laid_out_as_clang_reads_it(tmp_path, files, tokens):
    root = write(tmp_path / "tree", files)
    assert preprocess(root, *OPTIONS, "k.cl") == tokens
    assert preprocess_laid_out(scan(Path("k.cl"), OPTIONS, root), tmp_path / "out") == tokens


@pytest.mark.parametrize(("files", "said"), REFUSED.values(), ids=REFUSED)
def test_a_program_that_one_layout_cannot_express_is_refused(tmp_path, files, said):
    root = write(tmp_path, files)
    assert preprocess(root, *OPTIONS, "k.cl") is not None
    with pytest.raises(InputError, match=said):
        scan(Path("k.cl"), OPTIONS, root)
