"""`system` is this operating system's module. linux.py and windows.py have the same names."""

import sys

if sys.platform == "win32":
    from clfarm_workers.sandbox import windows as system
else:
    from clfarm_workers.sandbox import linux as system

__all__ = ["system"]
