"""`doctor`: what is wrong here, and the remedy."""

import typer

from clfarm.text import count, one_line
from clfarm_cli.views.output import JsonFlag, print_json, print_table, say
from clfarm_workers.doctor.check import Check
from clfarm_workers.doctor.examination import examine
from clfarm_workers.doctor.shown_settings import Shown

app = typer.Typer()
_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


@app.command()
def doctor(as_json: JsonFlag = False) -> None:
    """Check the settings, this machine's drivers and the farm. Exits with 1 if a check fails."""
    shown, checks = examine()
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
