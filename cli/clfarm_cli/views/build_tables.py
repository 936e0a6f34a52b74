"""A submission as tables and notes."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from clfarm.programs.sizes import format_size
from clfarm.text import one_line, some
from clfarm.units import format_bytes, format_seconds
from clfarm_cli.views.output import Cell, print_table, say
from clfarm_farm.builds import wording
from clfarm_farm.builds.build import PHASES
from clfarm_farm.builds.result import Disagreement, Row

T = TypeVar("T")
_FEW_KERNELS = 24


def print_rows(
    rows: Sequence[Row], disagreements: Sequence[Disagreement] = (), *, detail: bool = False
) -> None:
    rows = sorted(rows, key=lambda row: row.entry.name)
    titles = wording.device_titles(rows)
    header = ("program", "device", "status", "compile", "finish", "load", "size", "build")
    print_table(header, (_build_cells(row, titles[row.entry.fingerprint]) for row in rows))
    if detail or sum(len(row.build.kernels) for row in rows) <= _FEW_KERNELS:
        _print_kernels(rows, titles, arguments=detail)
    if timed := [row for row in rows if detail or (row.build.repeats and not row.entry.cached)]:
        _print_phases(timed, titles)
    _print_trials(rows, titles)
    for message, where in _grouped(rows, titles, Row.messages):
        say(f"\n{wording.diagnostic(message)}\n  ({where})")
    notes = [
        f"{kind}: {one_line(text)} ({where})"
        for kind, texts in (
            ("error", _errors),
            ("warning", Row.warnings),
            ("unfinished", _unfinished),
            ("hint", Row.hints),
        )
        for text, where in _grouped(rows, titles, texts)
    ]
    notes += [f"warning: {wording.disagreement(found)}" for found in disagreements]
    notes += _family_notes(rows)
    if notes:
        say("\n" + "\n".join(notes))
    sys.stdout.flush()


def _build_cells(row: Row, title: str) -> list[Cell]:
    entry, device, build = row
    marks = [
        *["expected"] * (build.status == "failed" and row.acceptable),
        *["cached"] * (entry.cached or build.reused),
        *filter(None, [wording.evidence(device) if build.binary or not device.family else None]),
        *["unfinished"] * bool(_unfinished(row)),
    ]
    style = "dim" if build.pending else "green" if row.acceptable else "red"
    return [
        entry.name,
        title,
        (", ".join([build.status, *marks]), style),
        *(_shown(build.seconds(phase), format_seconds) for phase in ("compile", "finish", "load")),
        format_bytes(build.binary.size) if build.binary else "-",
        (build.id, "dim"),
    ]


def _print_kernels(rows: Sequence[Row], titles: dict[str, str], *, arguments: bool) -> None:
    pairs = [(kernel, row) for row in rows for kernel in row.build.kernels]
    pairs.sort(key=lambda pair: (pair[1].entry.name, pair[0].name))
    several = len({row.entry.name for row in rows}) > 1
    header = ("kernel", "device", "registers", "spills", "local", "private", "constant", "max size")
    cells = [
        [
            f"{row.entry.name}: {k.name}" if several else k.name,
            titles[row.entry.fingerprint],
            _shown(k.registers, str),
            *(
                _shown(amount, format_bytes)
                for amount in (k.spill_bytes, k.local_bytes, k.private_bytes, k.constant_bytes)
            ),
            f"={format_size(k.required_size)}"
            if k.required_size
            else _shown(k.max_local_size, str),
        ]
        for k, row in pairs
    ]
    if cells:
        say()
        print_table(header, cells)
    known = {(row.entry.name, k.name): k.arguments for k, row in pairs if k.arguments}
    if arguments and known:
        say()
        for (_, name), given in known.items():
            say(one_line(f"{name}({', '.join(f'{a.type} {a.name}' for a in given)})"))


def _print_phases(rows: Sequence[Row], titles: dict[str, str]) -> None:
    cells = []
    for entry, _, build in rows:
        for phase in filter(build.timings.__contains__, PHASES):
            timing = build.timings[phase]
            runs = [run[phase] for run in build.repeats if phase in run]
            spread = runs and f"{format_seconds(min(runs))} to {format_seconds(max(runs))}"
            cells.append(
                [
                    *(entry.name, titles[entry.fingerprint], phase, format_seconds(timing.wall)),
                    f"{spread} in {len(runs)}" if runs else "-",
                    *(format_seconds(timing.cpu), format_bytes(timing.peak_bytes)),
                    str(build.beside),
                ]
            )
    if cells:
        say()
        print_table(
            ("program", "device", "phase", "wall", "spread", "cpu", "peak", "beside"), cells
        )


def _print_trials(rows: Sequence[Row], titles: dict[str, str]) -> None:
    cells = [
        [
            *(row.entry.name, result.trial.kernel, titles[row.entry.fingerprint]),
            "x".join(map(str, result.trial.global_size)),
            _shown(result.seconds, format_seconds) + " (wall)" * (result.clock == "wall"),
            str(len(result.samples)),
        ]
        for row in rows
        for result in row.trials()
    ]
    if cells:
        say()
        print_table(("program", "trial", "device", "global size", "median", "launches"), cells)


def _grouped(
    rows: Sequence[Row], titles: dict[str, str], of: Callable[[Row], Iterable[T]]
) -> list[tuple[T, str]]:
    """Each distinct remark once, with the programs and the devices that it is about."""
    groups: dict[T, list[Row]] = defaultdict(list)
    for row in rows:
        for remark in of(row):
            groups[remark].append(row)
    found = []
    for remark, members in groups.items():
        names = list(dict.fromkeys(row.entry.name for row in members))
        devices = ", ".join(dict.fromkeys(titles[row.entry.fingerprint] for row in members))
        found.append((remark, one_line(f"{some(names)} on {devices}")))
    return found


def _family_notes(rows: Sequence[Row]) -> list[str]:
    by_device = defaultdict(list)
    for device in {row.entry.fingerprint: row.device for row in rows if row.build.binary}.values():
        if device.fingerprint.is_family:
            by_device[device.loaded_on].append(device.title)
    return [
        one_line(
            f"note: loaded on {name}, which also ran any trials: {', '.join(titles)}"
            if name
            else f"note: only assembled, and never run: {', '.join(titles)}"
        )
        for name, titles in by_device.items()
    ]


def _errors(row: Row) -> list[str]:
    build = row.build
    if build.status == "failed" and not row.acceptable and not build.diagnostics:
        return [row.verdict.reason]
    if build.message:
        phase = f" during {build.phase}" if build.phase else ""
        return [f"{build.status}{phase}: {build.message}"]
    return row.problems()


def _unfinished(row: Row) -> list[str]:
    reason = row.verdict.unfinished
    return [reason] if reason and not row.device.fingerprint.offline else []


def _shown(value: T | None, form: Callable[[T], str]) -> str:
    return "-" if value is None else form(value)
