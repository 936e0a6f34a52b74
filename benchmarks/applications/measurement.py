"""The steps for one application: cold, record, submit and install, then warm and served in turns.

Each slow step leaves a file when it has succeeded, and is skipped while that file is there.
"""

import functools
import json
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field

from benchmarks.applications import runs
from benchmarks.applications.runs import Run
from benchmarks.applications.workload import ApplicationError, Workload
from tests.support.user import User

_INSTALLED = "installed"


@dataclass
class Measurement:
    """Filled in step by step, so that a failure leaves what came before it."""

    name: str
    cold: Run | None = None
    warm: list[Run] = field(default_factory=list)
    served: list[Run] = field(default_factory=list)
    layer_alone: list[Run] = field(default_factory=list)
    programs: int | None = None
    failure: str = ""
    layer_failure: str = ""
    """It ends only the runs through the layer alone."""


def forget_recording(user: User) -> None:
    (user.root / _INSTALLED).unlink(missing_ok=True)


def from_source(into: Measurement, workload: Workload, user: User) -> None:
    """The cold run, which also fills the caches that the warm runs use."""
    saved = user.root / f"{_step('cold', workload)}.json"
    if not saved.exists():
        _say(into, "cold run")
        home = user.root / _step("caches", workload)
        shutil.rmtree(home, ignore_errors=True)
        cold = runs.run(workload, user, home, _step("cold", workload))
        if user.driver == "pocl" and not (cold.front_end and cold.machine_code):
            raise ApplicationError("PoCL logged no compile in the cold run, so its log is no use")
        saved.write_text(json.dumps(asdict(cold)))
    into.cold = Run(**json.loads(saved.read_text()))


def warm(into: Measurement, workload: Workload, user: User) -> None:
    home = user.root / _step("caches", workload)
    into.warm.append(runs.run(workload, user, home, _step("warm", workload)))
    _compare(into, into.warm[-1], "warm")


def install(
    into: Measurement, workload: Workload, user: User, farm: Callable[[], Mapping[str, str]]
) -> None:
    """Record, submit and install. `farm` starts the farm and gives its variables."""
    recording, installed = user.root / "recording", user.root / _INSTALLED
    if not (installed.exists() or workload.variant):
        for folder in (recording, user.home):
            shutil.rmtree(folder, ignore_errors=True)
        _say(into, "recording")
        # With its own binaries at hand, an application would build nothing to record.
        with runs.empty_home(user) as home:
            recorded = runs.run(workload, user, home, "record", clfarm=["--record", recording])
        _compare(into, recorded, "recorded")
        if not any(recording.glob("programs/*.json")):
            raise ApplicationError("nothing was recorded")
        _say(into, "submitting and installing")
        for command in (["submit", "--device", user.driver], ["install"]):
            ran = user.clfarm(*command, "--recording", recording, env=farm(), status=None)
            (user.root / f"{command[0]}.log").write_text(printed := ran.stdout + ran.stderr)
            if ran.returncode:
                raise ApplicationError(f"clfarm {command[0]} failed\n{printed[-2000:]}")
        installed.touch()
    if not installed.exists():
        raise ApplicationError("the recorded workload was not installed")
    into.programs = len(list(recording.glob("programs/*.json")))


def served(into: Measurement, workload: Workload, user: User) -> None:
    step = _step("served", workload)
    with runs.empty_home(user) as home:
        run = runs.run(workload, user, home, step, clfarm=[], variables=_required(user))
    into.served.append(run)
    _check_served(into, run, "served")


def layer_alone(into: Measurement, workload: Workload, user: User) -> None:
    step = _step("layer", workload)
    try:
        variables = {**_layer_variables(user), **_required(user), "CLFARM_LOG": "1"}
        with runs.empty_home(user) as home:
            run = runs.run(workload, user, home, step, variables=variables)
        into.layer_alone.append(run)
        _check_served(into, run, "layer's")
    except ApplicationError as error:
        into.layer_failure = str(error)


@functools.cache
def _layer_variables(user: User) -> dict[str, str]:
    ran = user.clfarm("env", "--layer", "--json", status=None)
    if ran.returncode:
        raise ApplicationError(ran.stderr.strip())
    return json.loads(ran.stdout)


def _required(user: User) -> dict[str, str]:
    # Mesa finishes no recorded kernel that takes an image, so only misses count there.
    return {} if user.driver == "mesa" else {"CLFARM_REQUIRE_PREBUILT": "1"}


def _check_served(measurement: Measurement, run: Run, step: str) -> None:
    _compare(measurement, run, step)
    if run.misses or not run.hits:
        raise ApplicationError(f"the {step} run had {run.hits} hits and {run.misses} misses")
    if run.front_end or run.machine_code:
        raise ApplicationError(f"PoCL compiled in the {step} run")


def _compare(measurement: Measurement, run: Run, step: str) -> None:
    if run.result != (expected := measurement.cold.result):
        raise ApplicationError(f"the {step} run gave\n{run.result}\nand the cold run\n{expected}")


def _step(name: str, workload: Workload) -> str:
    return "-".join([name, *workload.variant.split()])


def _say(measurement: Measurement, what: str) -> None:
    print(f"{measurement.name}: {what}", file=sys.stderr, flush=True)
