"""Running the command as if nothing stood between it and whoever started `clfarm run`."""

import sys

if sys.platform == "win32":
    from clfarm.intercept.windows_command import end_as, start
else:
    from clfarm.intercept.posix_command import end_as, start

__all__ = ["end_as", "start"]
