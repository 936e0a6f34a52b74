import pytest

from clfarm_farm.reports.comparison import compare
from clfarm_farm.reports.history import History
from clfarm_farm.reports.readings import read_result
from clfarm_farm.reports.timings import Repeat
from tests.support.results import GPU, device, nights, result, row

UPGRADED = device(driver="590")
OTHER = device("A100")


def changes(*lists, **more):
    return [(change.kind, change.cause) for change in nights(*lists, **more).changes]


def repeat(new, control=None):
    reading, *controls = read_result(result(*filter(None, (new, control)))).readings
    return {reading.place: Repeat(reading, *controls)}


@pytest.mark.parametrize(
    ("source", "on", "cause"),
    [
        ("2", GPU, "source"),
        ("1", UPGRADED, "driver"),
        ("2", UPGRADED, "both"),
        ("1", GPU, "neither"),
    ],
)
def test_a_new_failure_is_put_down_to_what_changed(source, on, cause):
    report = nights(row(), row(on=on, source=source, status="crashed"))
    assert [(c.kind, c.cause) for c in report.changes] == [("newly-failing", cause)]
    assert report.verdict == "regressed"


@pytest.mark.parametrize(
    ("module", "old", "new", "same"),
    [
        ("pocl", "pthread-haswell-AMD EPYC", "cpu-haswell-AMD EPYC", True),
        ("pocl", "pthread-skylake-avx512-Intel(R) Xeon", "cpu-icelake-server-Intel(R) Xeon", True),
        ("pocl", "cpu-haswell-AMD EPYC", "cpu-haswell-Intel(R) Xeon", False),
        ("mesa", "llvmpipe (LLVM 15.0.6, 256 bits)", "llvmpipe (LLVM 19.1.7, 256 bits)", True),
        ("mesa", "AMD Radeon (navi21, LLVM 15.0.6)", "AMD Radeon (navi31, LLVM 15.0.6)", False),
    ],
)
def test_a_device_keeps_its_history_when_an_upgrade_renames_it(module, old, new, same):
    report = nights(row(on=device(old, "1", module)), row(on=device(new, "2", module)))
    expected = ["driver"] if same else ["joined", "gone"]
    assert [change.kind for change in report.comparison.devices] == expected


def test_two_drivers_of_one_card_side_by_side_keep_their_own_histories():
    both = [row(), row(on=UPGRADED, errors=["no"])]
    assert changes(row(), both) == [("newly-failing", "driver")]
    assert changes(row(), both, both) == [("still-failing", "neither")]
    third = [row(), row(on=device(driver="600"), errors=["no"])]
    assert changes(both, third) == [("still-failing", "driver")]


def test_a_failing_build_hides_neither_another_failure_nor_its_own_new_error():
    before = [row(errors=["a"]), row(on=OTHER), row("sum")]
    after = [
        row(source="2", errors=["a", "b"]),
        row(on=OTHER, source="2", errors=["a"]),
        row("sum"),
    ]
    assert changes(before, after) == [("newly-failing", "source"), ("new-error", "source")]


def test_an_error_that_only_moved_or_was_reworded_by_a_driver_is_still_failing():
    old = row(errors=["a"])
    report = nights(old, row(source="2", errors=["a"], line=9))
    assert (report.verdict, report.comparison.news) == ("failing", False)
    assert changes(old, row(on=UPGRADED, errors=["A!"])) == [("still-failing", "driver")]


def test_a_night_without_the_machine_hides_nothing_and_is_not_green():
    absent = [row(status="cancelled"), row(on=OTHER)]
    report = nights([row(), row(on=OTHER)], absent)
    assert (report.verdict, report.changes, report.comparison.devices) == ("incomplete", (), ())
    back = [row(source="2", spills=8), row(on=OTHER)]
    assert changes(row(), absent, back) == [("more-spills", "source")]


def test_a_fix_is_measured_against_the_last_build_that_compiled():
    mended = row(source="3", spills=64, registers=255, warnings=["w"])
    kinds = [kind for kind, _ in changes(row(), row(source="2", errors=["a"]), mended)]
    assert kinds == ["more-spills", "fixed", "new-warning", "registers"]


def test_only_a_warning_that_is_new_is_named_and_it_is_no_regression():
    report = nights(row(warnings=["old"]), row(source="2", warnings=["old", "new"], line=8))
    assert [change.detail for change in report.changes] == ["blur.cl: new"]
    assert (report.verdict, report.comparison.news) == ("green", True)


def test_programs_and_kernels_that_come_and_go():
    assert changes(row(), [row(), row("new", errors=["a"])]) == [("newly-failing", "source")]
    assert changes(row(), row(source="2", kernel="j", spills=4)) == [("more-spills", "source")]
    assert changes([row(), row("old")], row()) == [("removed", "source")]
    assert changes(row(spills=None), row(on=UPGRADED, spills=4)) == []


SLOW = row(source="2", seconds=3.0)


@pytest.mark.parametrize(
    ("again", "control", "expected"),
    [
        (2.9, 1.0, [("slower", "source")]),
        (2.9, None, [("slower", "source")]),
        pytest.param(1.1, 1.0, [], id="the repeat is quick"),
        pytest.param(2.9, 2.8, [], id="the old source is as slow tonight"),
    ],
)
def test_a_slower_compile_counts_only_if_a_repeat_confirms_it(again, control, expected):
    repeats = repeat(row(source="2", seconds=again), control and row("control", seconds=control))
    assert changes(row(), SLOW, repeats=repeats) == expected


def test_without_a_repeat_a_slower_compile_is_no_regression():
    report = nights(row(), SLOW)
    assert ([change.kind for change in report.changes], report.verdict) == (
        ["unconfirmed"],
        "green",
    )
    history = History([read_result(result(row()))], read_result(result(SLOW, repeat=3)))
    assert [change.kind for change in compare(history, 30).regressions] == ["slower"]


def test_a_timing_must_pass_the_threshold_the_clock_step_and_the_measured_noise():
    assert changes(row(), row(source="2", seconds=1.25)) == []
    assert changes(row(seconds=0.01), row(source="2", seconds=0.04)) == []
    tonight = row(source="2", seconds=1.6)
    steady = [row(seconds=s) for s in (1.0, 1.01, 0.99, 1.02, 0.98)]
    noisy = [row(seconds=s) for s in (1.0, 1.3, 0.8, 1.5, 0.7)]
    assert changes(*steady, tonight) == [("unconfirmed", "source")]
    assert changes(*noisy, tonight) == []


def test_one_cold_night_does_not_hide_a_slower_compile():
    assert changes(row(seconds=4.0), row(), SLOW) == [("unconfirmed", "source")]


def test_kernel_time_is_the_fastest_launch_and_its_scatter_is_noise():
    old, slow = row(launches=[0.010, 0.011, 0.05]), row(on=UPGRADED, launches=[0.03, 0.031, 0.03])
    [change] = nights(old, slow, repeats=repeat(slow)).changes
    assert (change.kind, change.cause, change.old, change.new) == ("slower", "driver", 0.01, 0.03)
    assert changes(old, row(on=UPGRADED, launches=[0.02, 0.06, 0.09])) == []
