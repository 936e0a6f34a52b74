"""A compile farm for OpenCL: start an application from finished binaries.

Only the names in `__all__` are public. Each is loaded on first use, so importing costs nothing.
"""

import importlib
from typing import TYPE_CHECKING

from clfarm.errors import ClfarmError, NotPrebuiltError

if TYPE_CHECKING:
    from clfarm.releases.installing import install
    from clfarm.run.enable import enable
    from clfarm.runtime.installation import Installation
    from clfarm.runtime.loader import build
    from clfarm.runtime.lookup import Lookup, lookups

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
    "build": "clfarm.runtime.loader",
    "enable": "clfarm.run.enable",
    "install": "clfarm.releases.installing",
    "Installation": "clfarm.runtime.installation",
    "Lookup": "clfarm.runtime.lookup",
    "lookups": "clfarm.runtime.lookup",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'clfarm' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
