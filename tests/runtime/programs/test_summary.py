import pytest

from clfarm.programs.scan import scan
from clfarm.programs.summary import Summary, first_kernel


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("kernel void blur(global int *x) {}", "blur"),
        ("__kernel __attribute__((reqd_work_group_size(8, 8, 1)))\nvoid blur() {}", "blur"),
        ("KERNEL REQD_WG_SIZE(64, 1, 1) void scan() {}\nkernel void second() {}", "scan"),
        ("WITHIN_KERNEL void helper() {}\nKERNEL void sort() {}", "sort"),
        ("void helper() {}", ""),
    ],
)
def test_text_is_named_after_its_first_kernel(source, name):
    assert first_kernel(source) == name


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a\nb\nc\n", None),
        ("A\nb\nc\n", 1),
        ("a\nB\nC\n", 2),
        ("a\nnew\nb\nc\n", 2),
        ("a\nb\n", 3),
        ("a\nb\nc\nd\n", 4),
        ("a\nb\n\udce9\n", 3),
    ],
)
def test_a_summary_finds_the_first_line_that_differs(text, line):
    assert Summary.of(scan("a\nb\nc\n")).first_difference(text) == line


def test_a_summary_from_the_first_release_names_no_line():
    assert Summary("k", [], []).first_difference("a\n") is None


def test_a_summary_of_a_long_source_knows_only_its_first_lines():
    summary = Summary.of(scan("a\n" * 10_001))
    assert summary.first_difference("a\n" * 9_999 + "b\na\n") == 10_000
    assert summary.first_difference("a\n" * 10_000 + "b\n") is None
