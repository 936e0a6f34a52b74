"""Getting at a release: folders, mirrors, proxies, certificates and servers that misbehave."""

import base64
import datetime as dt
import ipaddress
import ssl
import subprocess
import time
import tracemalloc

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

import clfarm
from clfarm.errors import ClfarmError, DownloadError
from tests.support.release import MadeRelease, serve


def installed(release, **options):
    return len(clfarm.install(release.lock_file, all_devices=True, **options)[0].installed)


def test_a_copy_is_read_by_path_or_file_url_and_the_server_is_not_asked(release, server, tmp_path):
    copy = release.site.rename(tmp_path / "offline copy é")
    assert installed(release, mirror=copy, dest=tmp_path / "a") == 3
    assert installed(release, mirror=copy.as_uri(), dest=tmp_path / "b") == 3
    assert not server.requests


def test_a_relative_url_starts_at_the_lock(release):
    replace(release.lock, url="site").write(release.lock_file)
    assert installed(release) == 3


def test_progress_counts_to_the_total(release):
    seen = []
    installed(release, progress=lambda *counts: seen.append(counts))
    assert sorted(seen) == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize("status", [403, 404])
def test_a_release_that_is_not_served_is_an_error_and_not_a_mere_miss(release, server, status):
    server.intercept = lambda request: request.refuse(status)
    with pytest.raises(DownloadError, match=f"the release is not there: .*answers {status}"):
        installed(release)


def test_a_forbidden_binary_is_named(release, server):
    server.intercept = lambda request: "files" in request.path and request.refuse(403)
    with pytest.raises(ClfarmError, match=r"p0 is not installed: .*403 Forbidden.*2 more"):
        installed(release)


def test_passing_failures_are_tried_again(release, server):
    def fail_once(request):
        if server.requests.count(request.path) > 1:
            return False
        request.close_connection = True
        if "files" in request.path:
            return request.refuse(200, **{"Content-Length": "100"})
        return request.refuse(503)

    server.intercept = fail_once
    assert installed(release) == 3


def drip(request):
    request.refuse(200, **{"Content-Length": "100000"})
    while not request.server.stopping.is_set():
        request.wfile.write(b"x")
        time.sleep(0.02)
    return True


@pytest.mark.parametrize("how", [lambda request: request.stall(), drip], ids=["silent", "drip"])
def test_a_stalled_server_is_given_up_after_three_tries(tmp_path, server, monkeypatch, how):
    release = MadeRelease(tmp_path, server.url, programs=60)
    monkeypatch.setenv("CLFARM_STALL_SECONDS", "0.3")
    server.intercept = lambda request: "files" in request.path and how(request)
    with pytest.raises(DownloadError, match=r"the server .*stalled"):
        installed(release)
    asked = [path for path in server.requests if "files" in path]
    assert max(map(asked.count, asked)) == 3
    assert len(set(asked)) < 60


def test_a_redirect_is_followed_without_the_password(release, server):
    logins = {}

    def noting(request):
        logins[request.server] = request.headers["Authorization"]

    with serve(release.site) as other:
        other.intercept = noting
        server.intercept = lambda r: noting(r) or r.refuse(302, Location=other.url + r.path)
        assert installed(release, mirror=server.url.replace("//", "//me:p%40ss@")) == 3
    assert logins == {server: f"Basic {base64.b64encode(b'me:p@ss').decode()}", other: None}


def test_the_proxy_variables_are_heeded(release, server, monkeypatch, tmp_path):
    with serve(release.site) as proxy:
        proxy.intercept = lambda r: setattr(r, "path", r.path.removeprefix(server.url))
        monkeypatch.setenv("http_proxy", proxy.url)
        assert installed(release, dest=tmp_path / "a") == 3
        assert not server.requests
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert installed(release, dest=tmp_path / "b") == 3
        assert len(server.requests) == len(proxy.requests) == 6


def test_https_needs_a_certificate_that_the_settings_trust(release, monkeypatch, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext"
    command += " subjectAltName=IP:127.0.0.1 -out"
    subprocess.run([*command.split(), certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serve(release.site, tls) as secure:
        with pytest.raises(DownloadError, match=r"secure connection.*SSL_CERT_FILE"):
            installed(release, mirror=secure.url)
        for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
            with monkeypatch.context() as patch:
                patch.setenv(variable, str(certificate))
                assert installed(release, mirror=secure.url, dest=tmp_path / variable) == 3


@pytest.mark.parametrize("days", [-400, 400])
def test_a_certificate_of_another_year_is_blamed_on_the_clock(release, monkeypatch, tmp_path, days):
    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test")
    start, pem = dt.datetime.now() + dt.timedelta(days), serialization.Encoding.PEM
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, start, start + dt.timedelta(9))
    site = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    made = made.add_extension(x509.SubjectAlternativeName([site]), critical=False)
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "both.pem").write_bytes(made.sign(key, None).public_bytes(pem) + secret)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "both.pem"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "both.pem")
    with serve(release.site, tls) as secure, pytest.raises(DownloadError, match="machine's clock"):
        installed(release, mirror=secure.url)


def test_large_binaries_are_not_all_in_memory_at_once(tmp_path, server):
    release, size = MadeRelease(tmp_path, server.url, programs=5, size=1), 17 * 2**20
    release.sign([release.put(entry.program, bytes(size)) for entry in release.entries])
    tracemalloc.start()
    try:
        assert installed(release) == 5
        assert tracemalloc.get_traced_memory()[1] < 5 * size
    finally:
        tracemalloc.stop()
