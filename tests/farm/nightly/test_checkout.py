"""A fetched repository is not trusted."""

import base64
import functools
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from clfarm.errors import InputError
from clfarm_farm.nightly.checkout import checked_out
from clfarm_farm.nightly.repository import FetchError, Repository
from tests.support.git import GitRepository
from tests.support.results import GPU

PROJECT = '[[program]]\nsource = "k.cl"\n'
KERNEL = "kernel void k() {}\n"
PRIVATE = "private words"


@pytest.fixture
def repository(tmp_path):
    made = GitRepository(tmp_path / "repository")
    made.commit({"clfarm.toml": PROJECT, "k.cl": KERNEL})
    return made


@pytest.fixture
def outside(tmp_path):
    """A folder of this machine's, with a file that no repository may have."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/v.h").write_text(f"// {PRIVATE}\n")
    return tmp_path / "outside"


def snapshots(url, file="clfarm.toml", ref="HEAD"):
    with checked_out(Repository(str(url), ref)) as checkout:
        requests = checkout.project(file, "demo").requests(GPU.fingerprint)
    return [request.snapshot for request in requests]


def test_a_branch_a_tag_or_a_commit_is_fetched(repository):
    first = repository.git("rev-parse", "HEAD")
    repository.git("tag", "--annotate", "v1", "--message", "v1")
    second = repository.commit({"k.cl": "// later\n"}, "Later")
    for ref, expected in (("HEAD", second), ("main", second), ("v1", first), (first, first)):
        with checked_out(Repository(str(repository.folder), ref)) as checkout:
            assert checkout.commit.id == expected
    assert not checkout.root.exists()
    with pytest.raises(FetchError, match="couldn't find remote ref nowhere"):
        snapshots(repository.folder, ref="nowhere")


@pytest.mark.parametrize(
    ("url", "ref"),
    [
        ("--upload-pack=true", "main"),
        ("ext::true", "main"),
        ("ftp://host.invalid/r", "main"),
        ("ssh://-option/r", "main"),
        ("/repository", "--all"),
        ("/repository", "main:other"),
    ],
)
def test_what_git_could_take_for_an_option_or_a_command_is_refused(url, ref):
    with pytest.raises(InputError):
        Repository(url, ref)


@pytest.mark.parametrize("url", ["me:s3cret@host.invalid/r", "https://me:s3c/ret@host.invalid/r"])
def test_a_mistyped_url_is_refused_without_showing_its_password(url):
    with pytest.raises(InputError, match=r"host\.invalid") as raised:
        Repository(url)
    assert "s3c" not in str(raised.value)


def test_no_hook_filter_or_submodule_is_run(repository, tmp_path, monkeypatch):
    mark, hooks = tmp_path / "ran", tmp_path / "hooks"
    hooks.mkdir()
    for name in ("post-checkout", "post-index-change", "reference-transaction"):
        (hooks / name).write_text(f"#!/bin/sh\ntouch {mark}\n")
        (hooks / name).chmod(0o755)
    config = tmp_path / "config"
    config.write_text(
        f'[core]\nhooksPath = {hooks}\n[filter "f"]\nsmudge = touch {mark}\n'
        "[submodule]\nrecurse = true\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    GitRepository(repository.folder / "inner").commit({"inner.cl": KERNEL})
    modules = '[submodule "inner"]\npath = inner\nurl = ./inner\n'
    repository.commit({".gitattributes": "* filter=f\n", ".gitmodules": modules})
    with checked_out(Repository(str(repository.folder))) as checkout:
        assert (checkout.root / "k.cl").read_text() == KERNEL
        assert list((checkout.root / "inner").iterdir()) == []
    assert not mark.exists()


@pytest.mark.parametrize(
    ("project", "source"),
    [
        ('[[program]]\nsource = "{outside}/v.h"', ""),
        ('[[program]]\nsource = "{climb}/*.h"', ""),
        ('recording = "{outside}"', ""),
        (PROJECT, '#include "{climb}/v.h"'),
        (PROJECT, "#include <{climb}/v.h>"),
        (PROJECT + 'include = "{outside}"', '#include "v.h"'),
        (PROJECT + 'options = "-I {outside}"', '#include "v.h"'),
    ],
)
def test_a_file_outside_the_checkout_is_refused(repository, outside, project, source):
    places = {"outside": outside, "climb": "../" * 20 + str(outside)[1:]}
    repository.commit({"clfarm.toml": project.format(**places), "k.cl": source.format(**places)})
    with pytest.raises(InputError, match="outside the repository") as raised:
        snapshots(repository.folder)
    assert "clfarm-night-" not in str(raised.value)


@pytest.mark.parametrize("setting", ['include = "{}"', "defines = {{ DIR = '{}' }}"])
def test_an_include_named_by_a_macro_takes_in_no_file_from_outside(repository, outside, setting):
    source = '#define NAME "v.h"\n#include NAME\n'
    repository.commit({"clfarm.toml": PROJECT + setting.format(outside), "k.cl": source})
    [snapshot] = snapshots(repository.folder)
    assert snapshot.texts == (source,)


def test_links_work_inside_the_repository_and_lead_nowhere_else(repository, outside):
    links = {"file.h": outside / "v.h", "folder": outside, "loop": ".", "inc": "headers"}
    for name, target in links.items():
        (repository.folder / name).symlink_to(target)
    source = "".join(f'#include "{name}"\n' for name in ("file.h", "folder/v.h", "inc/v.h"))
    project = '[[program]]\nsource = "**/*.cl"\n'
    repository.commit({"clfarm.toml": project, "k.cl": source, "headers/v.h": "// own\n"})
    [snapshot] = snapshots(repository.folder)
    assert snapshot.texts == (source, "// own\n")


def test_files_have_the_same_names_every_night(repository):
    source = '#include "../inc/v.h"\n#include <pyopencl-complex.h>\n'
    repository.commit({"gpu/clfarm.toml": PROJECT, "gpu/k.cl": source, "inc/v.h": "\n"})
    [snapshot] = snapshots(repository.folder, "gpu/clfarm.toml")
    assert snapshot.paths == ("k.cl", "../inc/v.h", "pyopencl-complex.h")


@pytest.mark.parametrize("setting", ["webhook = 'x'", "threshold = 0", "require = ''"])
def test_the_nightly_table_takes_only_its_own_settings(repository, setting):
    repository.commit({"clfarm.toml": f"{PROJECT}[nightly]\n{setting}\n"})
    with pytest.raises(InputError, match=r"^clfarm\.toml, nightly"):
        snapshots(repository.folder)


def test_credentials_in_the_url_reach_the_server_and_no_message(repository):
    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:s3cr/t').decode()}":
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            return self.end_headers()

    repository.git("update-server-info")
    handler = functools.partial(Handler, directory=repository.folder / ".git")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        place = f"127.0.0.1:{server.server_port}/"
        try:
            assert snapshots(f"http://me:s3cr%2Ft@{place}")[0].texts == (KERNEL,)
            with pytest.raises(FetchError, match="Authentication failed") as raised:
                snapshots(f"http://me:s3cond@{place}")
        finally:
            server.shutdown()
    assert "s3c" not in str(raised.value)
