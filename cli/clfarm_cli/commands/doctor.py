"""`doctor`: what is wrong here, and the remedy."""

import typer

from clfarm.text import count, one_line
from clfarm_cli.commands import arguments
from clfarm_cli.views.output import print_json, print_table, say
from clfarm_workers.doctor.all_checks import run_checks
from clfarm_workers.doctor.finding import Check
from clfarm_workers.doctor.shown_settings import ShownSetting

app = typer.Typer()
_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


@app.command()
def doctor(as_json: arguments.JsonFlag = False) -> None:
    """Check the settings, this machine's drivers and the farm.

    Each problem comes with a remedy. Exits with status 1 if a check fails.
    """
    shown, checks = run_checks()
    if as_json:
        settings = [setting._asdict() for setting in shown]
        print_json({"settings": settings, "checks": [check._asdict() for check in checks]})
    else:
        _print(shown, checks)
    if any(check.result == "failed" for check in checks):
        raise typer.Exit(1)


def _print(shown: list[ShownSetting], checks: list[Check]) -> None:
    if shown:
        settings = ((s.name, s.origin, s.value or "-") for s in shown)
        print_table(("Setting", "From", "Value"), settings)
        say()
    rows = ((one.subject, (one.result, _STYLES[one.result]), one.finding) for one in checks)
    print_table(("Check", "Result", "Finding"), rows)
    say()
    for subject, remedy in dict.fromkeys((c.subject, c.remedy) for c in checks if c.remedy):
        say(one_line(f"Remedy ({subject}): {remedy}"))
    results = [check.result for check in checks]
    failed, warned = results.count("failed"), results.count("warning")
    say(f"{count(failed, 'check')} failed, {count(warned, 'warning')}.")
