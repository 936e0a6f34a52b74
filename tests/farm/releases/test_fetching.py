"""`clfarm.build(..., lock=...)`, and the deadline of `clfarm.install`."""

import pytest

import clfarm
from tests.support.kernels import writes
from tests.support.release import MadeRelease, customer, serve
from tests.support.server import PATIENT
from tests.support.shim import shim
from tests.support.user import User

LOCKED = {"lock": "clfarm.lock"}
FILES = {"k.cl": writes(7), "other.cl": writes(8)}


@pytest.fixture(scope="module")
def author(farm, tmp_path_factory):
    user = User(tmp_path_factory.mktemp("author"), farm.variables).use("oclgrind")
    user.write(FILES)
    with serve(user.root / "site") as user.host:
        extend(user, "oclgrind")
        yield user


def extend(author, device):
    place = ("--to", author.root / "site", "--url", author.host.url)
    author.clfarm("publish", *FILES, *place, "--device", device)


@pytest.fixture
def buyer(author):
    author.host.requests.clear()
    author.host.intercept = lambda request: False
    user = customer(author, *FILES)
    user.variables |= PATIENT
    return user


def test_a_miss_fetches_that_program_alone_and_a_hit_asks_nothing(author, buyer):
    seen = buyer.application(**LOCKED)
    assert (seen["fetched_from"], seen["value"], len(author.host.requests)) == ("release", 7, 2)
    seen = buyer.application(**LOCKED)
    assert (seen["hit"], seen["fetched_from"], len(author.host.requests)) == (True, None, 2)
    buyer.write({"k.cl": writes(9)})
    seen = buyer.application(**LOCKED)
    assert (seen["hit"], seen["value"], len(author.host.requests)) == (False, 9, 2)


def test_a_release_that_is_extended_later_is_picked_up_and_serves_a_family(author, buyer):
    buyer.use("pocl").variables |= shim(buyer.root, "pocl", CPU="Another CPU")
    seen = buyer.application(**LOCKED)
    assert (seen["hit"], seen["value"]) == (False, 7)
    assert "release: nothing is built for platform Portable" in seen["reason"]
    extend(author, "pocl")
    seen = buyer.application(**LOCKED)
    assert (seen["fetched_from"], seen["family"][:5]) == ("release", "pocl:")
    assert (seen["value"], seen["compiled"]) == (7, 0)


def test_a_stalled_host_is_asked_once(author, buyer):
    author.host.intercept = lambda request: request.stall()
    buyer.variables |= {"CLFARM_FETCH_SECONDS": "", "CLFARM_KEPT_SIZE": "0"}
    reasons = [buyer.application(name, **LOCKED)["reason"] for name in FILES]
    assert "did not come within 0.7 s" in reasons[0]
    assert "left alone" in reasons[1]
    assert len(author.host.requests) == 1


def test_a_wrong_file_costs_only_its_own_program_and_is_asked_for_once(author, buyer):
    def spoil_the_first(request):
        return len(author.host.requests) == 2 and request.refuse(200)

    author.host.intercept = spoil_the_first
    buyer.variables["CLFARM_KEPT_SIZE"] = "0"
    assert "shorter than its declared" in buyer.application(**LOCKED)["reason"]
    seen = buyer.application(**LOCKED)
    assert ("left alone" in seen["reason"], seen["value"]) == (True, 7)
    assert buyer.application("other.cl", **LOCKED)["fetched_from"] == "release"


def test_a_lock_that_is_not_there_is_only_a_reason(buyer):
    seen = buyer.application(lock="absent.lock")
    assert ("release: cannot read absent.lock" in seen["reason"], seen["value"]) == (True, 7)


def test_install_ends_at_its_deadline_and_keeps_what_has_come(tmp_path, monkeypatch):
    monkeypatch.setenv("CLFARM_STALL_SECONDS", "3600")
    with serve(tmp_path / "site") as host:
        release = MadeRelease(tmp_path, host.url)
        stalled = release.entries[0].file.name
        host.intercept = lambda request: request.path.endswith(stalled) and request.stall()
        with pytest.raises(clfarm.ClfarmError, match="did not come within 3 s"):
            clfarm.install(release.lock_file, dest=tmp_path / "to", all_devices=True, deadline=3)
    assert len(list(tmp_path.glob("to/*/*.bin"))) == 2
    with pytest.raises(clfarm.ClfarmError, match="not a duration"):
        clfarm.install(release.lock_file, deadline=0)
