"""`prebuild.py RECORDING`: install its programs for every device here, with no farm.

They are built with -DPREBUILT=1, so a kernel can tell a test which code really ran.
"""

import os
import sys
from pathlib import Path

import pyopencl as cl

from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.folder import Folder
from clfarm.binaries.from_source import compile_snapshot
from clfarm.devices.fingerprint import Fingerprint, Identity
from clfarm.programs.program import sha256
from clfarm.programs.summary import Summary
from clfarm_farm.projects.recorded_requests import recorded_requests

folder = Folder.default()
for device in cl.get_platforms()[0].get_devices():
    fingerprint = Fingerprint.of(Identity.of(device), os.environ)
    folder.describe(fingerprint)
    for request in recorded_requests(Path(sys.argv[1]))(fingerprint):
        snapshot, summary = request.snapshot, Summary.of(request.snapshot)
        if request.expect_failure:
            failure = Label(request.name, summary, 0.0, failed=True)
            folder.write(fingerprint, snapshot.id, failure, Binary(b""))
            continue
        marked = snapshot.program._replace(options=(*snapshot.program.options, "-DPREBUILT=1"))
        context = cl.Context([device])
        program = compile_snapshot(context, [device], snapshot._replace(program=marked))
        code = bytes(program.get_info(cl.program_info.BINARIES)[0])
        label = Label(request.name, summary, 1.5, sha256(code))
        folder.write(fingerprint, snapshot.id, label, Binary(code))
