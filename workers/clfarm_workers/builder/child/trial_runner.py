"""Running declared trials. Runs in a child."""

import contextlib
import math
import re
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from clfarm.files import FileLock
from clfarm.records import Blob
from clfarm_farm.builds import trial as declared
from clfarm_farm.builds.trial import Output, Trial, TrialResult
from clfarm_workers.builder.child.report_file import ReportFile
from clfarm_workers.sandbox.messages import TRIALS_BEGAN
from clfarm_workers.sandbox.native import system

_TYPES = {
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "uchar": "uint8",
    "ushort": "uint16",
    "uint": "uint32",
    "ulong": "uint64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "FLOAT": "float32",
    "UNORM_INT8": "uint8",
    "UNSIGNED_INT8": "uint8",
    "UNSIGNED_INT32": "uint32",
    "SIGNED_INT32": "int32",
}
_MOST_LAUNCHES = 9
_ENOUGH_SECONDS = 2.0


class _Memory(NamedTuple):
    argument: int
    initial: np.ndarray[Any, Any]
    handle: cl.Buffer | cl.Image
    region: dict[str, Any]


class TrialRunner:
    def __init__(
        self,
        context: cl.Context,
        kernels: Mapping[str, cl.Kernel],
        device_lock: str | None,
        reporter: ReportFile,
    ) -> None:
        self._context, self._kernels = context, kernels
        self._device_lock, self._reporter = device_lock, reporter

    def run(self, trials: Sequence[Trial], *, timed: bool) -> None:
        if not trials:
            return
        (self._reporter.folder / TRIALS_BEGAN).touch()
        with self._reporter.phase("trial"):
            for trial in trials:
                self._reporter.report.trials.append(self.attempt(trial, timed=timed))
                self._reporter.save()

    def attempt(self, trial: Trial, *, timed: bool = False) -> TrialResult:
        kernel = self._kernels.get(trial.kernel)
        if kernel is None:
            known = ", ".join(self._kernels) or "none"
            return TrialResult(
                trial, f"there is no such kernel; the kernels are {known}", cause="declaration"
            )
        if kernel.num_args != len(trial.arguments):
            counts = f"{kernel.num_args} arguments, and the trial gives {len(trial.arguments)}"
            return TrialResult(trial, f"the kernel takes {counts}", cause="declaration")
        try:
            with self._device_alone(trial.timeout):
                return self._launch(trial, kernel, timed)
        except (cl.Error, ValueError, OverflowError, MemoryError) as error:
            problem = str(error).splitlines()[0] if str(error) else repr(error)
            # PyOpenCL's other errors are for what the device ran out of, or could not do just now.
            wrong = isinstance(error, cl.LogicError | ValueError | OverflowError)
            return TrialResult(trial, problem, cause="declaration" if wrong else "interrupted")

    @contextlib.contextmanager
    def _device_alone(self, timeout: float) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._device_lock:
                stack.enter_context(FileLock(self._device_lock, create=False))
            # Nothing but the end of the process stops a kernel.
            system.set_alarm(timeout)
            stack.callback(system.set_alarm, 0)
            yield

    def _launch(self, trial: Trial, kernel: cl.Kernel, timed: bool) -> TrialResult:
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        queue = cl.CommandQueue(self._context, properties=profiling)
        values = [self._value(index, argument) for index, argument in enumerate(trial.arguments)]
        memories = [value for value in values if isinstance(value, _Memory)]
        for index, value in enumerate(values):
            try:
                kernel.set_arg(index, value.handle if isinstance(value, _Memory) else value)
            except cl.Error as error:
                raise ValueError(
                    f"argument {index} is not what the kernel takes: {error}"
                ) from None
        local = trial.local_size and trial.local_size[: len(trial.global_size)]

        def once() -> tuple[float, float]:
            for memory in memories:
                cl.enqueue_copy(queue, memory.handle, memory.initial, **memory.region)
            queue.finish()
            start = time.perf_counter()
            event = cl.enqueue_nd_range_kernel(queue, kernel, trial.global_size, local)
            event.wait()
            return (event.profile.end - event.profile.start) / 1e9, time.perf_counter() - start

        # The first launch gives the outputs. It is not timed, as the driver may still compile.
        spent = once()[1]
        outputs = tuple(self._output(queue, memory) for memory in memories)
        if not timed:
            return TrialResult(trial, outputs=outputs)
        runs: list[tuple[float, float]] = []
        while not runs or (len(runs) < _MOST_LAUNCHES and spent < _ENOUGH_SECONDS):
            system.set_alarm(trial.timeout)
            runs.append(once())
            spent += runs[-1][1]
        # Rusticl 22.3 stamps every event with the same two numbers.
        real = any(by_events > 1e-9 for by_events, _ in runs)
        samples = tuple(round(run[0 if real else 1], 9) for run in runs)
        clock = "events" if real else "wall"
        return TrialResult(trial, None, statistics.median(samples), samples, clock, outputs)  # type: ignore[arg-type]

    def _value(self, index: int, argument: declared.Argument) -> Any:
        context, flags = self._context, cl.mem_flags.READ_WRITE
        match argument:
            case declared.Scalar():
                dtype, used, width = _element(argument.type)
                value = np.zeros(width, dtype)
                value[:used] = argument.value
                return value.tobytes()
            case declared.Buffer():
                dtype, _, width = _element(argument.type)
                data = _filled(dtype, argument.count * width, argument.seed, argument.range)
                return _Memory(index, data, cl.Buffer(context, flags, data.nbytes), {})
            case declared.Local():
                return cl.LocalMemory(argument.bytes)
            case declared.Image():
                count = math.prod(argument.size) * len(argument.order)
                data = _filled(_TYPES[argument.type], count, argument.seed, None)
                order = getattr(cl.channel_order, argument.order)
                layout = cl.ImageFormat(order, getattr(cl.channel_type, argument.type))
                image = cl.create_image(context, flags, layout, argument.size)
                return _Memory(index, data, image, {"origin": (0, 0, 0), "region": argument.size})
            case declared.Sampler():
                addressing = getattr(cl.addressing_mode, argument.addressing)
                filtering = getattr(cl.filter_mode, argument.filter)
                return cl.Sampler(context, argument.normalized, addressing, filtering)

    def _output(self, queue: cl.CommandQueue, memory: _Memory) -> Output:
        data = np.empty_like(memory.initial)
        cl.enqueue_copy(queue, data, memory.handle, **memory.region)
        output = Output(memory.argument, str(data.dtype), Blob.of(data.tobytes()))
        if output.stored:
            (self._reporter.folder / output.blob.sha256).write_bytes(data.data)
        return output


def _element(name: str) -> tuple[str, int, int]:
    """A type's NumPy name, its components, and the room that they take: three take four."""
    match = re.fullmatch(declared.TYPE, name)
    assert match, "checked when the trial was read"
    used = int(match[2] or 1)
    return _TYPES[match[1]], used, 4 if used == 3 else used


def _filled(
    dtype: str, count: int, seed: int | None, bounds: tuple[float, float] | None
) -> np.ndarray[Any, Any]:
    if seed is None:
        return np.zeros(count, dtype)
    whole = not dtype.startswith("float")
    low, high = bounds or (0, 100 if whole else 1)
    # Unlike NumPy's newer generators, this one gives the same numbers in every version.
    values = np.random.RandomState(seed).uniform(low, high, count)
    return (np.floor(values) if whole else values).astype(dtype)
