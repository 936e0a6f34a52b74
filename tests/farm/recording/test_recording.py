import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import InputError, NewerFormatError
from clfarm.intercept.recorded_program import Recorded, Use
from clfarm.intercept.recording import Recording
from clfarm.programs.scan import scan
from clfarm.programs.sizes import Sizes
from clfarm_farm.projects.recorded_requests import recorded_requests

CPU = Fingerprint({"platform": "P", "device": "cpu", "driver": "1"})
GPU = Fingerprint({"platform": "N", "device": "gpu"})
THIRD = Fingerprint({"platform": "A", "device": "other"})
SOURCE = '#include "v.h"\n#include NAME\nkernel void k() {}'


@pytest.fixture
def snapshot(tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "v.h").write_text("// é\n")
    return scan(SOURCE, ["-I", str(tmp_path / "inc"), "-DNAME=<v.h>"], tmp_path / "elsewhere")


@pytest.fixture
def recording(tmp_path):
    recording = Recording(tmp_path / "recording")
    recording.create()
    return recording


def used(snapshot, fingerprint, extent=None, *, failed=False, name="k"):
    recorded = Recorded(name, snapshot, (Use.on(fingerprint, failed=failed),))
    return recorded.with_sizes(Sizes(kernels={"k": ((extent, 1, 1),)})) if extent else recorded


def contents(recording):
    return {path: path.read_bytes() for path in recording.root.glob("*/*")}


def test_a_program_comes_back_whole_and_without_its_paths(recording, snapshot, tmp_path):
    recording.add(used(snapshot, CPU))
    [request] = recorded_requests(recording.root)(CPU)
    assert request.snapshot[:3] == snapshot[:3]
    assert request.snapshot.paths == ("k.cl", "v.h")
    assert not any(str(tmp_path).encode() in data for data in contents(recording).values())


def test_the_same_run_again_changes_no_byte(recording, snapshot):
    recording.add(used(snapshot, CPU, 64))
    before = contents(recording)
    recording.add(used(snapshot, CPU, 64))
    assert contents(recording) == before


def test_runs_at_the_same_time_lose_no_size(recording, snapshot):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda extent: recording.add(used(snapshot, CPU, extent)), range(1, 33)))
    assert len(recorded_requests(recording.root)(CPU)[0].sizes.of("k")) == 32


def test_a_device_gets_its_own_sizes_and_a_new_one_gets_all(recording, snapshot):
    recording.add(used(snapshot, CPU, 8))
    recording.add(used(snapshot, GPU, 256))
    requests = recorded_requests(recording.root)
    [upgraded], [new] = requests(Fingerprint(CPU.fields | {"driver": "2"})), requests(THIRD)
    assert (upgraded.sizes.of("k"), upgraded.may_fail) == (((8, 1, 1),), False)
    assert (new.sizes.of("k"), new.may_fail) == (((8, 1, 1), (256, 1, 1)), True)


def test_a_failure_is_expected_until_a_later_run_succeeds(recording, snapshot):
    def expected():
        requests = recorded_requests(recording.root)
        return [requests(device)[0].expect_failure for device in (CPU, GPU)]

    recording.add(used(snapshot, CPU, failed=True))
    assert expected() == [True, True]
    recording.add(used(snapshot, CPU), only_new=True)
    recording.add(used(snapshot, GPU))
    assert expected() == [True, False]
    recording.add(used(snapshot, CPU))
    assert expected() == [False, False]


def test_programs_of_one_name_are_told_apart(recording):
    for value in "12":
        recording.add(used(scan("kernel void k() {}", f"-DV={value}"), CPU))
    assert len({request.name for request in recorded_requests(recording.root)(CPU)}) == 2
    assert len(list(recording.root.glob("sources/*"))) == 1


def test_a_name_is_never_a_path(recording, snapshot):
    recording.add(used(snapshot, CPU, name="../../k"))
    assert len(contents(recording)) == 3


def test_a_checkout_with_windows_line_ends_is_the_same_recording(recording, snapshot):
    recording.add(used(snapshot, CPU))
    for path, data in contents(recording).items():
        path.write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))
    assert recording.programs()[0].snapshot.texts == snapshot.texts


@pytest.mark.parametrize(
    ("pattern", "spoil", "complaint"),
    [
        ("sources/v-*", lambda path: path.write_text("// other"), "was edited"),
        ("sources/v-*", lambda path: path.unlink(), "cannot read"),
        ("programs/*", lambda path: path.write_text("{"), "is damaged"),
        ("programs/*", lambda path: path.write_text(path.read_text().replace("-DN", "-DM")), "id"),
        ("programs/*", lambda path: path.unlink(), "holds no recorded program"),
    ],
)
def test_a_spoiled_recording_is_refused(recording, snapshot, pattern, spoil, complaint):
    recording.add(used(snapshot, CPU))
    spoil(next(recording.root.glob(pattern)))
    with pytest.raises(InputError, match=complaint):
        recorded_requests(recording.root)


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no folder"):
        recorded_requests(tmp_path / "absent")


def test_a_later_format_is_left_alone(recording, snapshot):
    recording.add(used(snapshot, CPU))
    [path] = recording.root.glob("programs/*")
    path.write_text(json.dumps({"format": 99}))
    with pytest.raises(NewerFormatError):
        recording.add(used(snapshot, GPU))
    assert json.loads(path.read_text()) == {"format": 99}
