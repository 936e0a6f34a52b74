"""One start of an application: ROUTE SOURCE KERNEL ITEMS OPTIONS... Prints seconds and a hash.

The clock starts once the context and the kernel's arguments exist, and stops when the first
launch's result is back. Nothing is imported before that but numpy, PyOpenCL and what they import.
The route `profile` also prints the seconds of each part of a hit.
"""

import builtins
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

route, source, name, count, *options = sys.argv[1:]
items = int(count)
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
FLAGS = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
plain = Path(f"{Path(source).name}.plain")
parts = {"library": 0.0, "imports": 0.0, "load": 0.0}


class Launch(NamedTuple):
    arguments: list[Any]
    output: Any
    initial: Any
    """What the output holds before the launch."""
    global_size: tuple[int, ...] = (items,)
    local_size: tuple[int, ...] = (64,)


def buffer(data: Any) -> cl.Buffer:
    return cl.Buffer(context, FLAGS, hostbuf=data)


def floats(*shape: int) -> Any:
    return (np.arange(np.prod(shape)) * 0.618034 % 1).astype(np.float32).reshape(shape)


def render() -> Launch:
    image = buffer(data := floats(items, 4))
    return Launch([image, buffer(floats(64, 4))], image, data)


def bitonic_sort() -> Launch:
    values = buffer(data := floats(items, 8))
    return Launch([values, cl.LocalMemory(64 * 32)], values, data)


def exposure() -> Launch:
    shape, data = (64, items // 64), floats(items // 64, 64, 4)
    rgba = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
    before, after = (cl.create_image(context, FLAGS, rgba, shape, hostbuf=data) for _ in range(2))
    numbers = [*map(np.int32, shape), np.float32(0.1), np.float32(1.7)]
    return Launch([before, after, *numbers], after, data, shape, (64, 1))


def md5_search() -> Launch:
    """Each work-item hashes a word of three letters. The one with `abc` writes its own number."""
    words = np.zeros((items, 65), np.uint32)
    words[:, 0], words[:, 64] = int.from_bytes(b"abc", "little") - 100 + np.arange(items), 3
    digest = np.frombuffer(bytes.fromhex("900150983cd24fb0d6963f7d28e17f72"), np.uint32)
    # hashcat's kernel_param_t, with one rule and one digest. A rule of zeros changes no word.
    counts = np.zeros(16, np.uint32)
    counts[[6, 7, 14]] = 1, 1, items
    zeros = np.zeros(64, np.uint32)
    given = {0: words, 15: digest, 24: counts}
    buffers = [buffer(given.get(place, zeros)) for place in range(25)]
    return Launch(buffers, buffers[14], zeros)


def timed(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds its time to `parts`, less the time that calls within it have added."""

    def call(*arguments: Any, **named: Any) -> Any:
        start, counted = time.perf_counter(), sum(parts.values())
        try:
            return function(*arguments, **named)
        finally:
            parts[part] += time.perf_counter() - start - (sum(parts.values()) - counted)

    return call


def served() -> cl.Program:
    import clfarm

    return clfarm.build(context, Path(source), options)


def profiled() -> cl.Program:
    usual = builtins.__import__
    # PyOpenCL's first launch imports platformdirs too, so a warm start also pays for that one.
    for module in ("hashlib", "json", "platformdirs"):
        timed("library", usual)(module)
    builtins.__import__ = timed("imports", usual)
    from clfarm import build, served_program

    served_program.serve = timed("load", served_program.serve)
    program = build(context, Path(source), options)
    builtins.__import__ = usual
    return program


def bare(binary: bytes | None = None) -> cl.Program:
    """Below PyOpenCL's own cache, which would defeat the driver's on some platforms."""
    given = (context.devices, [binary]) if binary else (Path(source).read_text(),)
    built = cl._cl._Program(context, *given)
    built._build(options=" ".join(options).encode(), devices=None)
    return cl.Program(built)


def installed_code() -> bytes:
    """What a hit hands the driver, with its files in the driver's cache."""
    from clfarm.binaries.binary import prepare
    from clfarm.binaries.lookup import look_up
    from clfarm.devices.fingerprint import Fingerprint
    from clfarm.programs.scan import scan

    fingerprint = Fingerprint.of_device(context.devices[0])
    answer = look_up(name, scan(Path(source), options), fingerprint, os.environ)
    assert answer.binary, answer.lookup.reason
    (code,) = prepare([answer.binary], fingerprint.driver)
    return (
        fingerprint.driver.unpacked(generic, os.environ)
        if (generic := answer.generic_code)
        else code
    )


def checksum(data: bytes) -> int:
    import zlib

    return zlib.crc32(data)


LAUNCHES = {
    "render": render,
    "bsort_all": bitonic_sort,
    "exposure": exposure,
    "m00000_sxx": md5_search,
}
ROUTES: dict[str, Callable[[], cl.Program]] = {
    "clfarm": served,
    "profile": profiled,
    "source": bare,
    "save": bare,
    "binary": lambda: bare(plain.read_bytes()),
    "floor": lambda: bare(code),
}
launch = LAUNCHES[name]()
result = launch.initial.copy()
region = {"origin": (0, 0), "region": launch.global_size} if name == "exposure" else {}
code = installed_code() if route == "floor" else b""

start = time.perf_counter()
program = ROUTES[route]()
built_at = time.perf_counter()
if route == "save":
    plain.write_bytes(program.binaries[0])
cl.Kernel(program, name)(queue, launch.global_size, launch.local_size, *launch.arguments)
cl.enqueue_copy(queue, result, launch.output, **region)
end = time.perf_counter()

if route in ("clfarm", "profile"):
    (made,) = sys.modules["clfarm"].lookups()
    if made.reason:
        sys.exit(f"no installed binary was served: {made.reason}")
if result.tobytes() == launch.initial.tobytes():
    sys.exit(f"{name} wrote nothing")
lookup = built_at - start - sum(parts.values())
seconds = (parts["library"], parts["imports"], lookup, parts["load"], end - built_at)
profile = seconds if route == "profile" else ()
print(end - start, checksum(result.tobytes()), *profile)
