"""A child that is a new process, as on Windows. Its argument is the file of its order."""

import sys
from pathlib import Path

import msgspec

assert sys.platform == "win32"

from clfarm_workers.builder.child import tasks  # noqa: E402
from clfarm_workers.sandbox.job_sandbox import leave  # noqa: E402
from clfarm_workers.sandbox.messages import Order  # noqa: E402

tasks.run(msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=Order))
leave(0)
