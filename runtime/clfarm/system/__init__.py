"""What differs between operating systems. `host` is this one's module; both have the same names."""

import sys

if sys.platform == "win32":
    from clfarm.system import windows as host
else:
    from clfarm.system import posix as host

__all__ = ["host"]
