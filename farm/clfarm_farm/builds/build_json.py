"""The JSON that scripts read. Keys may be added; none is ever removed or changes its meaning."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from clfarm.programs.sizes import Sizes, format_size
from clfarm_farm.builds.build import PHASES
from clfarm_farm.builds.kernel import Kernel
from clfarm_farm.builds.result import Disagreement, Result, Row
from clfarm_farm.builds.trial import TrialResult

Document = dict[str, Any]


def of_result(result: Result, disagreements: Iterable[Disagreement] = ()) -> Document:
    submission = result.submission
    return {
        "submission": submission.id,
        "project": submission.project,
        "created": submission.created,
        "notes": submission.notes,
        "builds": [of_row(row) for row in result.rows],
        "disagreements": [found._asdict() for found in disagreements],
    }


def of_row(row: Row) -> Document:
    (entry, device, build), unfinished = row, row.verdict.unfinished
    return {
        "id": build.id,
        "program": entry.name,
        "program_id": entry.program_id,
        "fingerprint": entry.fingerprint,
        "platform": device.fingerprint.platform,
        "device": device.fingerprint.device,
        "offline": device.fingerprint.offline,
        "family": device.family,
        "for_family": device.fingerprint.is_family,
        "assembler": device.fingerprint.fields.get("assembler"),
        "loaded": "load" in build.timings,
        "status": build.status,
        "phase": build.phase,
        "message": build.message,
        "expected_failure": entry.expect_failure,
        "cached": entry.cached or build.reused,
        "finished": build.binary is not None and not unfinished,
        "unfinished": unfinished,
        "local_sizes": build.sizes and [format_size(size) for size in build.sizes.program],
        "seconds": {phase: build.seconds(phase) for phase in PHASES},
        "cpu_seconds": {phase: timing.cpu for phase, timing in build.timings.items()},
        "peak_bytes": {phase: timing.peak_bytes for phase, timing in build.timings.items()},
        "repeats": build.repeats,
        "spread": _spread(build.repeats),
        "beside": build.beside,
        "attempt": build.attempt,
        "worker": build.worker or None,
        "binary": build.binary and {"sha256": build.binary.sha256, "size": build.binary.size},
        "kernels": [_kernel(kernel, build.sizes) for kernel in build.kernels],
        "diagnostics": [message._asdict() for message in row.messages()],
        "trials": [_trial(result) for result in row.trials()],
        "problems": row.problems(),
        "warnings": row.warnings(),
        "hints": row.hints(),
    }


def _spread(repeats: tuple[dict[str, float], ...]) -> Document | None:
    if not repeats:
        return None
    samples = {phase: [run[phase] for run in repeats if phase in run] for phase in repeats[0]}
    return {phase: {"min": min(values), "max": max(values)} for phase, values in samples.items()}


def _kernel(kernel: Kernel, sizes: Sizes | None) -> Document:
    arguments = kernel.arguments
    return asdict(kernel) | {
        "required_size": kernel.required_size and format_size(kernel.required_size),
        "local_sizes": sizes
        and list(map(format_size, sizes.of(kernel.name, kernel.required_size))),
        "arguments": arguments and [{"name": a.name, "type": a.type} for a in arguments],
    }


def _trial(result: TrialResult) -> Document:
    trial = result.trial
    return {
        "kernel": trial.kernel,
        "global_size": trial.global_size,
        "local_size": trial.local_size and format_size(trial.local_size),
        "seconds": result.seconds,
        "samples": result.samples,
        "clock": result.clock,
        "problem": result.problem,
        "outputs": [{"argument": o.argument, "sha256": o.blob.sha256} for o in result.outputs],
    }
