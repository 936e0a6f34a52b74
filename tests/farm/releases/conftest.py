import os

import pytest

from tests.support.release import MadeRelease, serve


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    for name in list(os.environ):
        theirs = name.startswith("CLFARM_") and name != "CLFARM_TOOLS"
        if theirs or name.lower().endswith(("_proxy", "_ca_bundle")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CLFARM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CLFARM_CONFIG", os.devnull)


@pytest.fixture
def server(tmp_path):
    with serve(tmp_path / "site") as running:
        yield running


@pytest.fixture
def release(tmp_path, server):
    return MadeRelease(tmp_path, server.url)
