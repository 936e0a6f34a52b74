"""What differs between operating systems. `host` is this one's module; both have the same names."""

import sys

if sys.platform == "win32":
    from clfarm.system import windows as host
else:
    from clfarm.system import posix as host

IS_SUPPORTED = sys.platform in ("linux", "win32")
"""Whether workers and `clfarm run` work here. Elsewhere, only an application's lookups do."""

__all__ = ["IS_SUPPORTED", "host"]
