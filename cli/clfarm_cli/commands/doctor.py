"""`doctor`: what is wrong here, and the remedy."""

import typer

from clfarm.errors import ClfarmError
from clfarm.text import count, one_line
from clfarm_cli.views.output import JsonFlag, print_json, print_table, say
from clfarm_farm.backend.address import Address
from clfarm_farm.backend.connection import Farm
from clfarm_workers.doctor.check import Check
from clfarm_workers.doctor.farm_checks import check_farm
from clfarm_workers.doctor.machine_checks import check_machine
from clfarm_workers.doctor.shown_settings import Shown, shown_settings
from clfarm_workers.local.connect import driver_variables, running_address

app = typer.Typer()
_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


@app.command()
def doctor(as_json: JsonFlag = False) -> None:
    """Check the settings, this machine's drivers and the farm. Exits with 1 if a check fails."""
    shown, checks = _examine()
    if as_json:
        print_json(
            {
                "settings": [setting._asdict() for setting in shown],
                "checks": [check._asdict() for check in checks],
            }
        )
    else:
        _print(shown, checks)
    if any(check.result == "failed" for check in checks):
        raise typer.Exit(1)


def _examine() -> tuple[list[Shown], list[Check]]:
    try:
        shown = shown_settings()
    except ClfarmError as error:
        return [], [Check.failure("settings", error)]
    checks, devices = check_machine(downloaded=bool(driver_variables()))
    try:
        address = Address.configured() or running_address()
    except ClfarmError as error:
        return shown, [*checks, Check.failure("settings", error)]
    if address is None:
        return shown, [
            *checks,
            Check("farm", "ok", "none is named; the local one starts on demand"),
        ]
    return shown, [*checks, *check_farm(Farm(address), devices)]


def _print(shown: list[Shown], checks: list[Check]) -> None:
    if shown:
        print_table(
            ("Setting", "From", "Value"), ((s.name, s.origin, s.value or "-") for s in shown)
        )
        say()
    rows = (
        (check.subject, (check.result, _STYLES[check.result]), check.finding) for check in checks
    )
    print_table(("Check", "Result", "Finding"), rows)
    say()
    for subject, remedy in dict.fromkeys((c.subject, c.remedy) for c in checks if c.remedy):
        say(one_line(f"Remedy ({subject}): {remedy}"))
    results = [check.result for check in checks]
    failed, warned = results.count("failed"), results.count("warning")
    say(f"{count(failed, 'check')} failed, {count(warned, 'warning')}.")
