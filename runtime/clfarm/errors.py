"""The one exception family. A message is one line: the cause, then the remedy."""


class ClfarmError(Exception):
    """Anything that clfarm raises on purpose."""

    exit_status = 1

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


class InputError(ClfarmError):
    """A file, flag or setting is wrong."""

    exit_status = 2


class FarmError(ClfarmError):
    """The farm cannot be reached or started, or has no such device."""

    exit_status = 3


class DownloadError(ClfarmError):
    """A release cannot be reached."""

    exit_status = 3


class DamagedError(ClfarmError):
    """Stored data is missing, or is not what its hash or its format promises."""


class AbsentError(DamagedError):
    """A release's server or folder says that it has no such file, or will not say."""


class NewerFormatError(ClfarmError):
    """Stored data comes from a later clfarm. It is not damaged, so it is never dropped."""


class NotPrebuiltError(ClfarmError):
    """A lookup missed while `CLFARM_REQUIRE_PREBUILT` was set."""


class OutageError(FarmError):
    """Redis, S3 or a server does not answer."""


class AccessError(FarmError):
    """A server does not know the token, or the token's scope is too narrow."""


class LimitError(FarmError):
    """A request is over one of a server's limits. Asking again later may work."""


class TooLargeError(LimitError):
    """A request is too large for a server. A smaller one may work."""
