"""An application that makes the calls listed in a JSON file, and prints a line of JSON for each.

It goes below PyOpenCL's `Program`, so the driver gets exactly these bytes and the layer serves it.
In a call's texts, one character is one byte. Each call has a process of its own, since drivers
abort on some options.
"""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

Program = cl._cl._Program


def raw(text):
    return text.encode("latin-1")


def make(context, call):
    program, options = Program(context, raw(call["source"])), raw(call.get("options", ""))
    if "link" not in call:
        program._build(options=options)
        return program
    headers = [(name, Program(context, raw(text))) for name, text in call.get("headers", [])]
    program.compile(options, None, headers)
    parts = [program]
    if "library" in call:
        (part := Program(context, raw(call["library"]))).compile(options, None, headers)
        parts.append(Program.link(context, [part], b"-create-library"))
    return Program.link(context, parts, raw(call["link"]))


def describe(kernel):
    try:
        info = cl.kernel_arg_info
        queries = (info.NAME, info.TYPE_NAME, info.TYPE_QUALIFIER, info.ADDRESS_QUALIFIER)
        arguments = [kernel.get_arg_info(0, query) for query in queries]
    except cl.Error as error:
        arguments = error.code
    return [kernel.attributes, arguments]


def outcome(call):
    os.chdir(call["folder"])
    device = cl.get_platforms()[0].get_devices()[0]
    if call.get("sub_device"):
        device = device.create_sub_devices([cl.device_partition_property.EQUALLY, 1])[0]
    context = cl.Context([device])
    try:
        program = make(context, call)
    except cl.Error as error:
        return {"error": error.code}
    queue, out = cl.CommandQueue(context, device), np.zeros(4, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=out)
    (kernel := cl.Kernel(program, "k"))(queue, (1,), (1,), buffer)
    cl.enqueue_copy(queue, out, buffer)
    log = program.get_build_info(device, cl.program_build_info.LOG)
    return {
        "values": out.tolist(),
        "kernels": program.get_info(cl.program_info.KERNEL_NAMES),
        "kernel": describe(kernel),
        # Drivers name the source after a temporary file, or count the sources.
        "warnings": sorted(set(re.findall(r":(\d+):\d+(?: <[^>]*>)?: (?:warning: )?(\w.*)", log))),
    }


if __name__ == "__main__":
    for call in json.loads(Path(sys.argv[1]).read_text()):
        if (pid := os.fork()) == 0:
            try:
                print(json.dumps(outcome(call)), flush=True)
                os._exit(0)
            except BaseException as error:
                print(repr(error), file=sys.stderr, flush=True)
                os._exit(1)
        if status := os.waitpid(pid, 0)[1]:
            print(json.dumps({"died": status}), flush=True)
