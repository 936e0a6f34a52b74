"""Kinds of device, as `require` and `--sign-for` name them."""

from clfarm.devices import drivers
from clfarm.devices.fingerprint import Fingerprint

EVERY = "all"


def is_of_kind(fingerprint: Fingerprint, kind: str) -> bool:
    """Stricter than `--device`: neither PoCL on an AMD CPU nor an offline compiler is `amd`."""
    kind = kind.lower()
    if fingerprint.offline:
        return kind == fingerprint.device
    if kind in drivers.NAMES:
        return kind in (fingerprint.driver.name, fingerprint.fields.get("module"))
    return kind == EVERY or fingerprint.matches(kind)
