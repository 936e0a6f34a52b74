"""`prebuild.py RECORDING`: install its programs for every device here, with no farm.

They are built with -DPREBUILT=1, so a kernel can tell a test which code really ran.
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pyopencl as cl

from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.folder import Folder
from clfarm.binaries.from_source import compile_snapshot
from clfarm.binaries.loading import read_interface
from clfarm.binaries.manifest_folder import write_manifest
from clfarm.binaries.rules_files import write_rules
from clfarm.devices.fingerprint import Fingerprint, Identity
from clfarm.hashing import sha256
from clfarm.programs.call_layout import lay_out_call
from clfarm.programs.manifests.making import manifest_text
from clfarm.programs.summary import Summary
from clfarm_farm.projects.recorded_requests import recorded_requests
from clfarm_workers import drivers
from clfarm_workers.builder.child.replay import Replay

MARK = "-DPREBUILT=1"


def marked(given):
    if given.kind == "link":
        return replace(given, inputs=tuple(map(marked, given.inputs)))
    return replace(given, options=f"{MARK} ".encode() + given.options)


def make(snapshot, device, fingerprint):
    context, program = cl.Context([device]), snapshot.program
    if not program.call:
        program = program._replace(options=(*program.options, MARK))
        return compile_snapshot(context, [device], snapshot._replace(program=program))
    texts = dict(zip((file.sha256 for file in program.files), snapshot.texts, strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        given = marked(lay_out_call(program.call, texts, Path(scratch)))
        return Replay(context, device, drivers.of(fingerprint)).make(given).program


folder = Folder.default()
for device in cl.get_platforms()[0].get_devices():
    fingerprint = Fingerprint.of(Identity.of(device), os.environ)
    folder.describe(fingerprint)
    for request in recorded_requests(Path(sys.argv[1]))(fingerprint):
        snapshot, summary = request.snapshot, Summary.of(request.snapshot)
        write_manifest(folder, snapshot.id, manifest_text(snapshot))
        if request.expect_failure:
            failure = Label(request.name, summary, 0.0, failed=True)
            folder.write(fingerprint, snapshot.id, failure, Binary(b""))
            continue
        program = make(snapshot, device, fingerprint)
        code = bytes(program.get_info(cl.program_info.BINARIES)[0])
        label = Label(request.name, summary, 1.5, sha256(code))
        if not (call := snapshot.program.call) or call.executable:
            label = label._replace(interface=read_interface(program))
        folder.write(fingerprint, snapshot.id, label, Binary(code))
    write_rules(folder, fingerprint)
