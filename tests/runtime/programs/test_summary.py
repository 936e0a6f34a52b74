import pytest

from clfarm.programs.summary import first_kernel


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
