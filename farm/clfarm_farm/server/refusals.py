"""An error as a caller gets it, with its HTTP status."""

import logging

import msgspec
from fastapi import Response

from clfarm import errors
from clfarm.binaries.server import protocol
from clfarm.errors import AccessError, ClfarmError, InputError, LimitError, OutageError
from clfarm.text import without_secrets

LONGEST_TEXT = 1500
_STATUSES = (
    (OutageError, 503),
    (AccessError, 403),
    (LimitError, 429),
    (InputError, 400),
    (errors.AbsentError, 404),
)
_log = logging.getLogger("clfarm")


class RefusedError(Exception):
    def __init__(self, status: int, error: ClfarmError, headers: dict[str, str] | None = None):
        self.status, self.error, self.headers = status, error, headers or {}

    @classmethod
    def of(cls, error: "ClfarmError | RefusedError") -> "RefusedError":
        if isinstance(error, RefusedError):
            return error
        if isinstance(error, OutageError):
            # The cause names the farm's own hosts, which are for its owner to see.
            _log.warning("%s", error)
            error = OutageError(
                "the server cannot reach the farm's Redis or S3",
                "try again later; the server's log has the cause",
            )
        return cls(next((s for kind, s in _STATUSES if isinstance(error, kind)), 409), error)


def refusal(refused: RefusedError) -> Response:
    said = protocol.Refusal.of(refused.error)
    cause, remedy = without_secrets(said.cause)[:LONGEST_TEXT], said.remedy[:LONGEST_TEXT]
    body = msgspec.json.encode(protocol.Refusal(said.kind, cause, remedy))
    return Response(body, refused.status, refused.headers, "application/json")
