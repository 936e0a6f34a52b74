"""Why a program is not installed: how it differs from the nearest one that is."""

from collections.abc import Iterator, Sequence

from clfarm.binaries.check.saved_checks import own_family
from clfarm.binaries.family_folder import FamilyFolder
from clfarm.binaries.folder import Folder
from clfarm.binaries.lookup_log import Miss
from clfarm.devices.family import candidates as fitting
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs import options
from clfarm.programs.reading import TEXT_NAME
from clfarm.programs.snapshot import Snapshot
from clfarm.programs.summary import Summary, first_kernel
from clfarm.text import storable

_MOST_DIFFERENCES = 4
_LONGEST_LINE = 120


def explain(snapshot: Snapshot, fingerprint: Fingerprint, folders: Sequence[Folder]) -> Miss:
    """Of several differences, the first gives the kind."""
    kernel = first_kernel(snapshot.texts[0])
    installed = [(folder, built) for folder in folders for built in folder.fingerprints()]
    own = own_family(fingerprint)
    families = [part.family for part in FamilyFolder.find(folders)]
    serving = [family.built_for for family in fitting(families, fingerprint, own)] if own else []
    candidates = []
    for folder, built in installed:
        has_it = folder.path(built.id, snapshot.id).exists()
        # Where its family's binaries would serve, the device is not what has changed.
        changed = [] if built in serving and not has_it else _device_differences(fingerprint, built)
        other_platform = built.platform != fingerprint.platform
        if changed and has_it:
            candidates.append((other_platform, changed, 0))
            continue
        for summary in folder.relatives(built.id, kernel):
            if _split(summary.options)[1] != _split(snapshot.program.options)[1]:
                continue
            line = summary.first_difference(snapshot.texts[0]) or 0
            differences = changed + _program_differences(snapshot, summary, line)
            candidates.append((other_platform, differences, line))
    if candidates:
        found = min(candidates, key=lambda one: (one[0], len(one[1]), -one[2]))[1]
        texts, more = [miss.text for miss in found], len(found) - _MOST_DIFFERENCES
        shown = texts[:_MOST_DIFFERENCES] + [f"and {more} more"] * (more > 0)
        return Miss(found[0].kind, "; ".join(shown))
    if not installed:
        places = ", ".join(str(folder.root) for folder in folders)
        return Miss("not-installed", f"nothing is installed in {places}")
    if kernel:
        return Miss("not-installed", f"{kernel} is not installed")
    return Miss("not-installed", "it is not installed")


def _device_differences(fingerprint: Fingerprint, built: Fingerprint) -> list[Miss]:
    if built.platform != fingerprint.platform or built.is_family:
        return [Miss("other-device", f"it is installed for {built.device}, not for this device")]
    same = fingerprint.same_device_as_named(built.platform, built.device)
    changes = fingerprint.differences(built)
    return [Miss("driver-changed" if same else "other-device", text) for text in changes]


def _program_differences(snapshot: Snapshot, built: Summary, line: int) -> list[Miss]:
    if snapshot.program.version > 1 and not built.lines:
        return [Miss("not-installed", "an earlier clfarm built it, and may have got it wrong")]
    known = set(built.files)
    files = zip(snapshot.paths, snapshot.program.files, strict=True)
    edits = [f"{path} changed" for path, file in files if file.sha256[:10] not in known]
    if line and edits[:1] == [f"{TEXT_NAME} changed"]:
        # Generated text lies in no file that its user could compare.
        text = "".join(snapshot.texts[0].split("\n", line)[line - 1 : line]).strip()
        edits[0] += f" from line {line}: {storable(text[:_LONGEST_LINE]) or '(empty)'}"
    if len(snapshot.paths) < len(built.files) and not edits:
        edits.append("a header that it was built with is not found now")
    flags = list(_option_differences(_split(snapshot.program.options)[0], _split(built.options)[0]))
    if not edits and not flags and snapshot.program.call:
        flags.append("its options are spelled in another way, or its files have other names")
    elif not edits and not flags:
        edits.append("its includes find the same headers in another order")
    return [
        *(Miss("source-changed", text) for text in edits),
        *(Miss("options-changed", text) for text in flags),
    ]


def _split(words: Sequence[str]) -> tuple[Sequence[str], str]:
    """The options, and the kind of call that a call's options end with."""
    if words and words[-1] in ("(build)", "(compile)", "(link)"):
        return words[:-1], words[-1]
    return words, "(build)"


def _option_differences(now: Sequence[str], then: Sequence[str]) -> Iterator[str]:
    new, old = _by_name(now), _by_name(then)
    for name in {**new, **old}:
        if name not in new:
            yield f"built with {old[name]}, which is not given now"
        elif name not in old:
            yield f"{new[name]}, built without it"
        elif new[name] != old[name]:
            yield f"{new[name]}, built for {old[name].partition('=')[2] or old[name]}"
    if new == old and list(now) != list(then):
        yield f"its options are in another order, built with {' '.join(then)}"


def _by_name(arguments: Sequence[str]) -> dict[str, str]:
    shown = (argument[2:] if options.as_define(argument) else argument for argument in arguments)
    return {text.partition("=")[0]: text for text in shown}
