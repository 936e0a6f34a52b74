"""A program's id follows what the compiler can read, and nothing else."""

import random
import shutil
from pathlib import Path

import pytest

from clfarm.errors import InputError
from clfarm.programs import limits
from clfarm.programs.scan import scan

FOLDERS = ("src", "a", "b", "c")
OPTIONS = ["-I", "a", "-I", "b"]


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def identify(root, options=OPTIONS):
    return scan(Path("src/k.cl"), options, root).id


def random_tree(chance):
    """Each file's includes, as (name, quoted), by its path. Some find nothing, and some loop."""
    names = [f"h{number}.h" for number in range(6)]
    paths = ["src/k.cl", *(f"{f}/{n}" for f in FOLDERS for n in names if chance.random() < 0.4)]
    return {
        path: [(name, chance.random() < 0.6) for name in chance.sample(names, chance.randint(1, 2))]
        for path in paths
    }


def text_of(path, includes):
    lines = [f'#include "{name}"' if quoted else f"#include <{name}>" for name, quoted in includes]
    return "\n".join([f"// {path}", *lines, '/*\n#include "h0.h"\n*/', ""])


def reached(tree):
    """The search of the manual, written again without looking at any text."""
    found = ["src/k.cl"]
    for path in found:
        for name, quoted in tree[path]:
            folders = [path.split("/")[0]] * quoted + ["a", "b"]
            winner = next((f"{f}/{name}" for f in folders if f"{f}/{name}" in tree), None)
            if winner and winner not in found:
                found.append(winner)
    return set(found)


@pytest.mark.parametrize("seed", range(60))
def test_the_id_changes_exactly_when_a_reachable_file_does(tmp_path, seed):
    tree, root = random_tree(random.Random(seed)), tmp_path / "tree"
    texts = {path: text_of(path, includes) for path, includes in tree.items()}
    write(root, texts)
    first = identify(root)
    for path in ["src/k.cl", *(f"{f}/h{n}.h" for f in FOLDERS for n in range(6))]:
        # This edits the file where it exists, and makes it appear where it does not.
        write(root, {path: texts.get(path, "") + "#define EDITED\n"})
        assert (identify(root) != first) == (path in reached({path: [], **tree})), path
        write(root, {path: texts[path]}) if path in tree else (root / path).unlink()


@pytest.mark.parametrize("seed", range(20))
def test_the_id_ignores_where_and_how_the_files_are_saved(tmp_path, seed):
    chance = random.Random(seed)
    texts = {path: text_of(path, includes) for path, includes in random_tree(chance).items()}
    write(tmp_path / "here", texts)

    def saved(text):
        text = text.rstrip("\n") if chance.random() < 0.5 else text
        text = text.replace("\n", chance.choice(["\n", "\r\n", "\r"]))
        return text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))

    there = tmp_path / "the\u0301re too"
    write(there, {path: saved(text) for path, text in texts.items()})
    assert identify(there, [f"-I{there}/a", "-I", "./b/"]) == identify(tmp_path / "here")


def test_a_file_and_its_text_agree_wherever_the_header_is_found(tmp_path):
    write(tmp_path, {"src/k.cl": '#include "v.h"\n', "src/v.h": "#define V 1\n"})
    text = (tmp_path / "src/k.cl").read_text()
    assert scan(text, ["-I", "src"], tmp_path).id == identify(tmp_path, [])
    assert scan(text, [], tmp_path / "src").id == identify(tmp_path, [])


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (["-D", "X"], ["-DX"], True),
        ("-D X=1 -w", ["-DX", "-w"], True),
        (["-D A=1 -D B=2"], ["-DA=1", "-DB=2"], True),
        ('-D "T=unsigned int"', ["-DT=unsigned int"], True),
        (["-D", "A=1 -D B=2"], [b"-DA=1", "-DB=2"], True),
        (["-DA", "-DB"], ["-DB", "-DA"], False),
        (["-w", "-Werror"], ["-Werror", "-w"], False),
        (["-DX=1"], ["-DX=2"], False),
        (["-DX="], ["-DX"], False),
    ],
)
def test_options_count_by_their_meaning_and_order(one, other, same):
    assert (scan("x", one).id == scan("x", other).id) == same


@pytest.mark.parametrize(
    "line",
    [
        '  #  include  "v.h"',
        '/* a\nb */ #/**/include/**/"v.h"',
        '#inc\\\nlude "v\\\n.h"',
        '%:include "v.h"',
        '??=include "v.h"',
        '#import "v.h"',
        'char *s = "/*";\n#include "v.h"\n// */',
        '#if 0\nit\'s /*\n#endif\n#include "v.h"',
        '#if __has_include ( "v.h" )',
        '#warning see kernels/*.cl\n#include "v.h"',
    ],
)
def test_every_spelling_of_an_include_is_followed(tmp_path, line):
    write(tmp_path, {"v.h": ""})
    assert scan(line, [], tmp_path).paths[1:] == ("v.h",)


def test_a_macro_include_widens_to_folders_and_spelled_names_only(tmp_path):
    names = "src/spelled.h src/fast.h src/secret.txt src/lib/l.h src/lib/.l.h a/x/y.h a/.env c/c.h"
    write(tmp_path, dict.fromkeys(names.split(), "//\n") | {"a/photo.png": b"\x89PNG\0"})
    source = '#define H "spelled.h"\n#include H\n#include S(KIND.h) // secret.txt\n'
    write(tmp_path, {"src/k.cl": source, "a/photo.png": b"\x89\0PNG", "a/clfarm.lock": "{}"})
    snapshot = scan(Path("src/k.cl"), ["-Ia", "-DDIR=lib", "-DKIND=fast"], tmp_path)
    assert set(snapshot.paths[1:]) == {"src/spelled.h", "src/fast.h", "src/lib/l.h", "a/x/y.h"}
    assert "a macro names an include in src/k.cl" in snapshot.notes[0]


def test_a_file_with_pragma_once_stays_one_file_through_links_and_loops(tmp_path):
    main = '#pragma once\n#include "v.h"\n#include <v.h>\n'
    write(tmp_path, {"src/k.cl": main, "src/v.h": '#pragma once\n#include "k.cl"\n', "a/x": ""})
    (tmp_path / "a/v.h").symlink_to("../src/v.h")
    files = scan(Path("src/k.cl"), ["-Ia"], tmp_path).program.files
    assert [file.includes for file in files] == [(1, 1), (0,)]


def test_an_absolute_folder_in_a_define_leaves_no_trace(tmp_path):
    write(tmp_path, {"one/v.h": "#define V 1\n"})
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    ids = [scan("#include S(D/v.h)", [f"-DD={tmp_path / name}"]).id for name in ("one", "two")]
    write(tmp_path, {"two/v.h": "#define V 2\n"})
    assert ids[0] == ids[1] != scan("#include S(D/v.h)", [f"-DD={tmp_path}/two"]).id


def test_the_clock_macros_get_a_warning_unless_in_a_comment():
    assert "__DATE__" in scan("char *s = __DATE__;").notes[0]
    assert scan("// __TIME__").notes == ()


def test_the_recipe_of_an_id_is_stable(tmp_path):
    """Stored binaries are found by these, so a new recipe needs a new `ID_RECIPE`."""
    write(tmp_path, {"src/k.cl": '#include "v.h"\n#include H\n', "a/v.h": "#define V 1\n"})
    known = "e81a14cdeb068a1502889410d1312aa92a1786c6a6864ee27e85dc1c91f1e8e5"
    assert identify(tmp_path, ["-Ia", "-DX", "-w"]) == known


@pytest.mark.parametrize(
    ("source", "options", "said"),
    [
        ("a\n\0b", [], "the source:2 holds a NUL"),
        ("x" * (limits.FILE_BYTES + 1), [], "over the limit of 32 MiB"),
        ("#include </usr/include/stdio.h>", [], "by absolute path"),
        ('#include "C:\\inc\\v.h"', [], "by absolute path"),
        ("#include H", ['-DH="/opt/v.h"'], "macro H includes"),
        ("x", ["-D"], "has no value"),
        ("x", ["-D", "1X"], "does not name a macro"),
        ("x", ["-DX=a\nb"], "line break"),
        ("x", '-DX="a', "unclosed"),
        ("x", ["-include", "v.h"], "not one that the farm passes"),
        ("x", ["-fplugin=a.so"], "not one that the farm passes"),
        ("x", ["-Wp,-load,a.so"], "not one that the farm passes"),
        ("x", ["-cl-mad-enable -E"], "not one that the farm passes"),
        ("x", ["-cl-std=CL1.2 -include/etc/passwd"], "not one that the farm passes"),
        ("x", ["-cl-mad-enable file.cl"], "not one that the farm passes"),
        ("x", ["@flags"], "not one that the farm passes"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_a_program_is_refused_with_its_cause(source, options, said):
    with pytest.raises(InputError, match=said):
        scan(source, options)


def test_allowed_flags_that_are_given_as_one_item_are_still_allowed():
    joined = "-cl-mad-enable -fno-builtin"
    assert scan("x", [joined]).program.options == (joined,)


def test_too_deep_or_too_many_files_are_refused(tmp_path, monkeypatch):
    write(tmp_path, {f"{n}.h": f'#include "{n + 1}.h"' for n in range(limits.INCLUDE_DEPTH + 1)})
    with pytest.raises(InputError, match="nested past the limit of 100"):
        scan('#include "0.h"', [], tmp_path)
    monkeypatch.setattr(limits, "FILES", 50)
    with pytest.raises(InputError, match="holds over 50 files"):
        scan("#include H", ["-I."], tmp_path)
