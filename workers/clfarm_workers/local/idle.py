"""How long a farm that was started on demand outlives its last use."""

import math

from clfarm import settings
from clfarm.errors import InputError

_DEFAULT_SECONDS = 600.0


def idle_seconds() -> float:
    setting = settings.find("idle_seconds")
    if setting is None:
        return _DEFAULT_SECONDS
    try:
        seconds = float(setting.value)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise InputError(
            f"{setting.origin}: {setting.value!r} is not an idle time",
            "write a number of seconds, such as 600",
        )
    return seconds
