"""Starting a check and judging what comes of it. Nothing that the child does can raise here."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from clfarm import settings
from clfarm.binaries.check.saved_checks import CheckResult, CheckResults, own_family, path_of
from clfarm.binaries.family_folder import FamilyFolder
from clfarm.devices.driver_process import ChildOutput, has_interpreter, run_main
from clfarm.devices.family import candidates
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import InputError
from clfarm.files import FileLock

# An application under `clfarm run` waits twice this long for its lookup.
_SECONDS = 15.0
# A child may hang or die because the machine is busy, or the card's memory is taken.
_RETRY_SECONDS = 86400.0
_POLL_SECONDS = 0.02


def check(
    here: Fingerprint,
    offered: Sequence[FamilyFolder],
    environ: Mapping[str, str],
    is_done: Callable[[CheckResults], bool],
) -> CheckResults:
    """Check the best of these, unless `is_done` says that another process has done so meanwhile."""
    try:
        if not has_interpreter():
            raise OSError("this application has no Python interpreter; run clfarm install")
        seconds = settings.seconds("check_seconds", _SECONDS)
        with _alone(here, seconds):
            if not is_done(results := CheckResults.read(here)):
                results = _with(results, here, offered, _run(here, offered, environ, seconds))
                results.write(here)
            return results
    except Exception as error:
        # It is this process's own trouble, so it is not kept for the others.
        failure = CheckResult(f"it cannot be started: {error}", {}, {})
        return CheckResults(own_family(here), {part.key: failure for part in offered})


def identify(here: Fingerprint, environ: Mapping[str, str]) -> str:
    """Learn the device's family before any binary of it is here. Empty if it has none."""
    from clfarm.devices.discovery import discover

    with _alone(here, _SECONDS):
        if (results := CheckResults.read(here)).family is None:
            found = discover(environ)
            if here not in found.fingerprints:
                return ""
            (results := results._replace(family=found.families.get(here.id, ""))).write(here)
    return results.family or ""


def _run(
    here: Fingerprint, offered: Sequence[FamilyFolder], environ: Mapping[str, str], seconds: float
) -> ChildOutput:
    places = [(str(part.folder.root), part.family.built_for.id) for part in offered]
    with tempfile.TemporaryDirectory(prefix="clfarm-", ignore_cleanup_errors=True) as scratch:
        caches = dict.fromkeys(offered[0].family.rules.cache_variables, scratch)
        order = {"fingerprint": here.id, "offered": places}
        return run_main("clfarm.binaries.check.child", {**environ, **caches}, seconds, order)


def _with(
    results: CheckResults, here: Fingerprint, offered: Sequence[FamilyFolder], heard: ChildOutput
) -> CheckResults:
    """A child that died before it named the device's family has failed for all of them."""
    said = {name: value for message in heard.messages for name, value in message.items()}
    own = said.get("family", results.family)
    if own is not None:
        best = candidates((part.family for part in offered), here, own)[:1]
        offered = [part for part in offered if part.family in best][:1]
    found = {p.key: _judge(p, heard, said).over(results.by_key.get(p.key)) for p in offered}
    return CheckResults(own, results.by_key | found)


def _judge(part: FamilyFolder, heard: ChildOutput, said: Mapping[str, Any]) -> CheckResult:
    later = time.time() + _RETRY_SECONDS
    if said.get("key") != part.key:
        return CheckResult(heard.problem or "its files changed during the check", {}, {}, later)
    if "refused" in said:
        return CheckResult(f"the driver refuses its self-test: {said['refused']}", {}, {})
    if said.get("wrong"):
        return CheckResult(
            f"its self-test gives wrong answers for {', '.join(said['wrong'])}", {}, {}
        )
    if heard.problem:
        how = "hangs" if heard.timed_out else "crashes"
        return CheckResult(f"its self-test {how}: {heard.problem}", {}, {}, later)
    if said["printed"] not in heard.printed.splitlines():
        return CheckResult("its self-test gives wrong answers for printf", {}, {})
    macros = {name[7:]: values for name, values in said.items() if name.startswith("macros ")}
    in_vain = {
        std: sorted(names) for std, names in part.macro_values().items() if std not in macros
    }
    return CheckResult(None, macros, in_vain)


@contextlib.contextmanager
def _alone(here: Fingerprint, seconds: float) -> Iterator[None]:
    """So that processes which start together share one check, unless one of them is stuck."""
    deadline = time.monotonic() + seconds + 1
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, InputError):
            (folder := path_of(here).parent).mkdir(parents=True, exist_ok=True)
            while time.monotonic() < deadline:
                with contextlib.suppress(BlockingIOError):
                    stack.enter_context(FileLock(folder, wait=False, create=False))
                    break
                time.sleep(_POLL_SECONDS)
        yield
