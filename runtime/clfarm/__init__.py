"""A compile farm for OpenCL: start an application from finished binaries.

Only the names in `__all__` are public. Each is loaded on first use, so importing costs nothing.
"""

import importlib
from typing import TYPE_CHECKING

from clfarm.errors import ClfarmError, NotPrebuiltError

if TYPE_CHECKING:
    from clfarm.api.build import build
    from clfarm.api.enable import enable
    from clfarm.api.install import install
    from clfarm.binaries.installation import Installation
    from clfarm.binaries.lookup_log import Lookup, lookups

__all__ = [
    "ClfarmError",
    "Installation",
    "Lookup",
    "NotPrebuiltError",
    "build",
    "enable",
    "install",
    "lookups",
]

_MODULES = {
    "build": "clfarm.api.build",
    "enable": "clfarm.api.enable",
    "install": "clfarm.api.install",
    "Installation": "clfarm.binaries.installation",
    "Lookup": "clfarm.binaries.lookup_log",
    "lookups": "clfarm.binaries.lookup_log",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'clfarm' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
