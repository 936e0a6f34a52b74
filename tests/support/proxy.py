"""A proxy on loopback between an application and a server, which a test can make misbehave."""

import contextlib

import urllib3

from tests.support.release import serve


@contextlib.contextmanager
def proxy(server):
    """`change(request, status, headers, body)` gives the reply, or None if it has answered."""

    def forward(request):
        data = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        headers = {k: v for k, v in request.headers.items() if k.lower() != "content-length"}
        got = urllib3.request(
            request.command,
            server.url + request.path,
            body=front.ask(data) or None,
            headers=headers,
        )
        if reply := front.change(request, got.status, dict(got.headers), got.data):
            answer(request, *reply)
        return True

    with serve("/nowhere") as front:
        front.intercept, front.ask = forward, lambda data: data
        front.change = lambda request, *reply: reply
        yield front


def answer(request, status, headers, body, length=None):
    """With `length`, the body is only the start of one that long."""
    request.send_response(status)
    for name, value in (headers | {"content-length": length or len(body)}).items():
        request.send_header(name, str(value))
    request.end_headers()
    request.wfile.write(body)
