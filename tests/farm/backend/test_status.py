import json
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.jobs import announce, card, serve, submit
from tests.support.kernels import writes
from tests.support.user import User

ODD = card(name='A "card" \\ [red]')


@pytest.fixture
def operator(empty_farm, tmp_path):
    """Of a farm with one build that was hit twice, one running, one queued and two nightly."""
    source = {"done": writes(1)}
    submit(empty_farm, source, [ODD])
    serve(empty_farm, ODD, seconds=30)
    submit(empty_farm, source, [ODD]), submit(empty_farm, source, [ODD])
    submit(empty_farm, {"now\x1b[2J": writes(2)}, [ODD])
    empty_farm.jobs.claim(ODD.queue, "here:1")
    submit(empty_farm, {"next": writes(3)}, [ODD])
    submit(empty_farm, {"a": writes(4), "b": writes(5)}, [ODD], nightly=True)
    announce(empty_farm, ODD)
    return User(tmp_path, empty_farm.address.variables())


def test_it_counts_queues_workers_running_builds_and_time_saved(operator):
    status = operator.json("status")
    (queue,) = status["queues"]
    assert (queue["running"], queue["interactive"], queue["nightly"]) == (1, 1, 2)
    assert [(w["name"], w["running"]) for w in status["workers"]] == [("here:1", 1)]
    assert [build["name"] for build in status["running"]] == ["now\x1b[2J"]
    assert (status["hits"], status["misses"], status["seconds_saved"]) == (2, 5, 60)


def test_its_tables_show_names_as_text(operator):
    printed = operator.clfarm("status").stdout
    assert "1 build indexed; 2 hits, 5 misses; 60.0 s of compile time saved." in printed
    assert ODD.title in printed
    assert "now\\x1b[2J" in printed


def test_prometheus_can_read_the_metrics(operator):
    families = text_string_to_metric_families(operator.clfarm("status", "--prometheus").stdout)
    samples = [sample for family in families for sample in family.samples]
    queued = [s for s in samples if s.name == "clfarm_queued_jobs"]
    assert {(s.labels["device"], s.labels["priority"], s.value) for s in queued} == {
        (ODD.title, "interactive", 1),
        (ODD.title, "nightly", 2),
    }
    assert [s.value for s in samples if s.name == "clfarm_saved_seconds_total"] == [60]
    operator.clfarm("status", "--prometheus", "--json", status=2)


def test_watching_follows_the_farm_until_ctrl_c(operator, empty_farm):
    with operator.start("status", "--watch", "--json") as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["indexed"] == 1
            serve(empty_farm, ODD)
            assert any(json.loads(line)["indexed"] == 2 for line in watcher.stdout)
        finally:
            watcher.send_signal(signal.SIGINT)
        assert (watcher.communicate()[1], watcher.returncode) == ("", 0)
