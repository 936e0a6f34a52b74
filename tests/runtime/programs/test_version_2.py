"""What the first release built wrongly reaches the driver as written, under another id."""

from pathlib import Path

import pytest

from clfarm.programs.portable_layout import lay_out
from clfarm.programs.scan import scan
from tests.support.clang import needs_clang, preprocess_laid_out


def test_a_byte_that_is_not_utf_8_is_kept_in_a_literal(tmp_path):
    source = 'constant char s[] = "größe";\n'
    snapshot = scan(source.encode("latin-1"))
    assert lay_out(snapshot, tmp_path).source == source.encode("latin-1")
    assert (snapshot.program.version, scan(source).program.version) == (2, 1)
    assert snapshot.id != scan(source).id


def test_such_a_byte_is_kept_in_a_header_too(tmp_path):
    (tmp_path / "a.h").write_bytes(b"#define LETTER '\xe9'\n")
    snapshot = scan('#include "a.h"', base=tmp_path)
    lay_out(snapshot, tmp_path / "out")
    assert b"#define LETTER '\xe9'\n" in [p.read_bytes() for p in (tmp_path / "out").iterdir()]
    assert snapshot.program.version == 2


def test_such_a_byte_in_a_comment_keeps_the_id_that_the_first_release_gave():
    source = "int x; // größe\n"
    first = "3c7046fda2b327666f7d40ea1d5029f83677457ba01744d837f62718c51ffe1f"
    assert scan(source.encode("latin-1")).id == scan(source).id == first


def named_tree(root, header="h.h"):
    (root / "inc").mkdir(parents=True)
    (root / "k.cl").write_text("__FILE__ __LINE__\n#include <link.h>\n")
    (root / "inc/link.h").write_text(f'#include "{header}"\n')
    (root / "inc" / header).write_text("\n__FILE__ __LINE__\n")
    return scan(root / "k.cl", [f"-I{root}/inc"])


def test_file_names_do_not_depend_on_where_the_tree_lies(tmp_path):
    here, there = named_tree(tmp_path / "here"), named_tree(tmp_path / "far/away")
    assert here.program.names == ("k.cl", "inc/link.h", "inc/h.h")
    assert (here.id, here.program.version) == (there.id, 2)


@needs_clang
def test_the_compiler_sees_each_files_own_name_and_lines(tmp_path):
    snapshot = named_tree(tmp_path / "tree")
    assert lay_out(snapshot, tmp_path / "given").source.startswith(b'\n#line 1 "k.cl"\n')
    assert preprocess_laid_out(snapshot, tmp_path / "out") == '"k.cl" 1 "inc/h.h" 2'


@pytest.mark.parametrize(("text", "counts"), [("__FILE__", True), ("// __FILE__", False)])
def test_a_files_name_counts_only_if_the_code_can_see_it(tmp_path, text, counts):
    for name in ("a.cl", "b.cl"):
        (tmp_path / name).write_text(text)
    one, other = (scan(Path(name), base=tmp_path) for name in ("a.cl", "b.cl"))
    assert (one.id != other.id) == counts


@pytest.mark.parametrize(
    ("options", "version"),
    [("-Werror -DA=1 -DA=2", 2), ("-DA=1 -DA=2", 1), ("-Werror -DA=1 -DA=1", 1)],
)
def test_a_macro_that_is_defined_twice_reaches_the_driver_twice(tmp_path, options, version):
    snapshot = scan("int x = A;", options)
    assert lay_out(snapshot, tmp_path).options == options.encode()
    assert snapshot.program.version == version
