import hashlib
import io
import json
import os
import platform
import subprocess
import sys
import tarfile

import pytest

from clfarm.errors import FarmError
from clfarm_workers.builder.probe import find_devices
from clfarm_workers.local import download, pins, tools

INSTALL = """
import pathlib, sys
from clfarm_workers.local import download, tools
download.CHANNEL = sys.argv[1]
print(tools.Bundle("tiny", "Tiny", pathlib.Path(sys.argv[2])).install())
"""


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """A folder that is a channel of one package, and holds its pin."""
    index = {"name": "tiny", "version": "1.0", "build": "0", "build_number": 0}
    script = f"#!/bin/sh\ntouch {tmp_path}/script-ran\n"
    files = {
        "info/index.json": json.dumps(index),
        "info/files": "bin/tiny\nbin/.tiny-post-link.sh\n",
        "bin/tiny": "payload",
        "bin/.tiny-post-link.sh": script,
    }
    package = tmp_path / "channel/linux-64/tiny-1.0-0.tar.bz2"
    package.parent.mkdir(parents=True)
    with tarfile.open(package, "w:bz2") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    data = package.read_bytes()
    pin = f"linux-64 {package.name} {len(data)} {hashlib.sha256(data).hexdigest()}\n"
    (tmp_path / f"channel/tiny.linux-{platform.machine()}.txt").write_text(pin)
    monkeypatch.setattr(download, "CHANNEL", (tmp_path / "channel").as_uri())
    monkeypatch.setenv("CLFARM_TOOLS", str(tmp_path / "my tools"))
    return tmp_path / "channel"


def test_a_bundle_is_downloaded_once_and_runs_no_script(channel, capsys):
    prefix = tools.Bundle("tiny", "Tiny", channel).install()
    assert (prefix / "bin/tiny").read_text() == "payload"
    assert not (channel.parent / "script-ran").exists()
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("Downloading Tiny")) == ("", 1)

    (channel / "linux-64/tiny-1.0-0.tar.bz2").unlink()
    assert tools.Bundle("tiny", "Tiny", channel).install() == prefix
    assert capsys.readouterr().err == ""


def test_processes_that_install_at_once_share_one_download(channel):
    command = [sys.executable, "-c", INSTALL, channel.as_uri(), channel]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, **pipes) for _ in range(3)]
    printed, notes = zip(*(process.communicate() for process in processes), strict=True)
    assert set(printed) == {f"{tools.Bundle('tiny', 'Tiny', channel).prefix}\n"}
    assert "".join(notes).count("Downloading") == 1


def test_a_package_that_is_not_the_pinned_one_is_refused_and_can_be_tried_again(channel):
    package = channel / "linux-64/tiny-1.0-0.tar.bz2"
    genuine = package.read_bytes()
    with tarfile.open(package) as archive:
        members = [(member, archive.extractfile(member).read()) for member in archive]
    with tarfile.open(package, "w:bz2") as archive:
        for member, data in members:
            archive.addfile(member, io.BytesIO(data.replace(b"payload", b"another")))
    bundle = tools.Bundle("tiny", "Tiny", channel)
    with pytest.raises(FarmError, match="could not download Tiny"):
        bundle.install()
    assert not bundle.installed()

    package.write_bytes(genuine)
    assert (bundle.install() / "bin/tiny").read_text() == "payload"


def test_a_machine_without_packages_is_told_what_to_do(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(FarmError, match=r"linux-riscv64.*package manager"):
        tools.pocl_environment()


@pytest.mark.parametrize(("version", "taken"), [("v2.3.0", True), ("v1.1.0", False)])
def test_a_server_on_the_path_is_taken_unless_too_old(version, taken, tmp_path, monkeypatch):
    program = tmp_path / "garage"
    program.write_text(f"#!/bin/sh\necho garage {version} [features: sqlite]\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(tools.Bundle, "install", lambda _: tmp_path / "downloaded")
    expected = program if taken else tmp_path / "downloaded/bin/garage"
    assert tools.server_program("garage") == expected


@pytest.mark.parametrize("path", sorted(pins.FOLDER.iterdir()), ids=lambda path: path.name)
def test_pins_hold_hashes_and_no_address(path):
    assert "://" not in path.read_text()
    assert {len(bytes.fromhex(pin.sha256)) for pin in pins.read_pins(path)} == {32}


def test_the_downloaded_driver_runs_a_kernel_with_no_linker_on_the_path(tmp_path):
    if not tools.pocl_bundle().installed():
        pytest.skip("PoCL has not been downloaded; .ci/tools does that")
    variables = tools.pocl_environment()
    assert "PATH" not in variables
    survey = find_devices(os.environ | variables | {"PATH": str(tmp_path)})
    assert [device.fingerprint.fields["driver"] for device in survey.devices] == ["7.1"]
