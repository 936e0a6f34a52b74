"""Running a family's self-test. Runs in a child. clfarm_self_test.c does the same in C."""

from collections.abc import Iterator
from typing import Any

import pyopencl as cl

from clfarm.binaries.check.self_test_plan import Launch, launches
from clfarm.binaries.loading import kernel_names


def wrong_features(context: cl.Context, program: cl.Program) -> list[str]:
    """Those of the device's features that give a wrong answer, or that the binary lacks."""
    (device,) = context.devices
    has = {"doubles": "cl_khr_fp64" in device.extensions.split(), "images": device.image_support}

    def applies(part: dict[str, Any]) -> bool:
        return "needs" not in part or bool(has[part["needs"]])

    wrong = []
    for launch in filter(applies, launches()):
        lacking = launch["kernel"] not in kernel_names(program)
        results = [] if lacking else list(_run(cl.CommandQueue(context), program, launch))
        for answer in filter(applies, launch["answers"]):
            right = bytes.fromhex(answer["bytes"])
            if lacking or not results[answer["argument"]].startswith(right, answer["at"]):
                wrong.append(answer["feature"])
    return wrong


def _run(queue: cl.CommandQueue, program: cl.Program, launch: Launch) -> Iterator[bytearray]:
    """What each argument holds afterwards."""
    arguments = [_argument(queue.context, given) for given in launch["arguments"]]
    sizes = (launch["global"],), (launch["local"],)
    cl.Kernel(program, launch["kernel"])(
        queue, *sizes, *arguments, global_offset=(launch["offset"],)
    )
    queue.finish()
    for given, argument in zip(launch["arguments"], arguments, strict=True):
        data = bytearray.fromhex(given.get("buffer") or given.get("image", ""))
        if "image" in given:
            cl.enqueue_copy(queue, data, argument, origin=(0, 0), region=(len(data) // 4, 1))
        elif data:
            cl.enqueue_copy(queue, data, argument)
        yield data


def _argument(context: cl.Context, given: dict[str, Any]) -> Any:
    copied = cl.mem_flags.COPY_HOST_PTR
    if "buffer" in given:
        return cl.Buffer(context, copied, hostbuf=bytearray.fromhex(given["buffer"]))
    if "image" in given:
        data: Any = bytearray.fromhex(given["image"])
        layout = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT8)
        shape = (len(data) // 4, 1)
        return cl.create_image(context, given["access"] | copied, layout, shape, hostbuf=data)
    if "sampler" in given:
        return cl.Sampler(context, False, *given["sampler"])
    return cl.LocalMemory(given["local"]) if "local" in given else bytes.fromhex(given["value"])
