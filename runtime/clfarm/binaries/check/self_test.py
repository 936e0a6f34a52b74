"""Running a family's self-test, and its right answers. Runs in a child."""

from typing import Any

import numpy as np
import pyopencl as cl

from clfarm.binaries.loading import kernel_names

_ITEMS, _GROUP, _OFFSET, _FACTOR, _ROWS = 32, 16, 48, 3, 7
_TABLE = np.array([11, 13, 17, 19], np.int32)
PRINTED = f"self-test printed {_TABLE[1]} and {5 * _FACTOR}"
"""The process that started this one looks for it in our output."""


def wrong_features(context: cl.Context, program: cl.Program) -> list[str]:
    """Those of the device's features that give a wrong answer, or that the binary lacks."""
    (device,) = context.devices
    queue, flags = cl.CommandQueue(context), cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    out = np.zeros((_ROWS, _ITEMS), np.int32)
    buffer, table = (cl.Buffer(context, flags, hostbuf=data) for data in (out, _TABLE))
    arguments: list[Any] = [buffer, table, cl.LocalMemory(4 * _GROUP), np.int32(_FACTOR)]
    cl.Kernel(program, "memory")(queue, (_ITEMS,), (_GROUP,), *arguments, global_offset=(_OFFSET,))
    pixels = np.arange(4 * _ITEMS, dtype=np.uint8).reshape(_ITEMS, 4)
    written = np.zeros_like(pixels)
    if device.image_support and "images" in kernel_names(program):
        layout = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT8)
        source, target = (
            cl.create_image(
                context, access | cl.mem_flags.COPY_HOST_PTR, layout, (_ITEMS, 1), hostbuf=data
            )
            for access, data in (
                (cl.mem_flags.READ_ONLY, pixels),
                (cl.mem_flags.WRITE_ONLY, written),
            )
        )
        edged = cl.Sampler(context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
        cl.Kernel(program, "images")(queue, (_ITEMS,), (_GROUP,), buffer, source, target, edged)
        cl.enqueue_copy(queue, written, target, origin=(0, 0), region=(_ITEMS, 1))
    cl.enqueue_copy(queue, out, buffer)
    queue.finish()

    item = np.arange(_ITEMS)
    group, place = item // _GROUP, item % _GROUP
    first = group * _GROUP
    beyond = pixels[np.minimum(item + 4, _ITEMS - 1)].astype(int)
    totals = sum(item[group == number].sum() for number in np.unique(group)) * _GROUP // 2
    compared = {
        "offsets": (out[0], item + _OFFSET + 100 * group + 1000 * _ITEMS),
        "local memory": (
            out[1],
            first + _GROUP - 1 - place + 100 * _FACTOR * (first + (place + 1) % _GROUP),
        ),
        "constant memory": (out[2], _TABLE[item % 4] * np.array([2, 3, 5, 7])[item // 8]),
        "atomics": (out[3], np.where(item < 2, totals, 0)),
        "private memory": (out[4], _TABLE[item % 4] % _GROUP * item),
    }
    if "cl_khr_fp64" in device.extensions.split():
        compared["doubles"] = out[5], item
    if device.image_support:
        compared["samplers"] = out[6], beyond[:, 1] + 1000 * beyond[:, 2] * (item + 4 < _ITEMS)
        compared["images"] = written, pixels[::-1]
    return [name for name, (got, right) in compared.items() if not np.array_equal(got, right)]
